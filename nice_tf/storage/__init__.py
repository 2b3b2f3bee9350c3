"""The stored formats of runs, checkpoints and export metadata."""
