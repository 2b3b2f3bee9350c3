"""The queries on arrays, DataFrames and files. Nothing here imports TensorFlow."""
