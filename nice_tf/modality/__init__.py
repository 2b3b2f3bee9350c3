"""Images and tables behind one interface. Nothing here imports TensorFlow until it is called."""

from nice_tf.modality.registry import MODALITIES
from nice_tf.modality.training_data import read_training_data

__all__ = ["MODALITIES", "read_training_data"]
