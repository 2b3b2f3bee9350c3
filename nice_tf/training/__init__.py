"""The optimizer, the compiled step and the loop. They minimize any loss function."""
