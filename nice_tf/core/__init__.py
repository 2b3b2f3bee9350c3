"""What every other package may use: errors, limits, options, logging, files, runtime and seeds."""
