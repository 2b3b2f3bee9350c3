"""The queries that a model can answer, each declared once. Nothing here imports TensorFlow."""
