"""The client of a served model. Nothing here imports TensorFlow."""

from nice_tf.client.client import Client

__all__ = ["Client"]
