"""`fit`: resolve the run, initialize the model, train it and finalize it."""
