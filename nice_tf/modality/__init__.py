"""Training a model of images or of a table, behind one interface."""

from nice_tf.modality.registry import MODALITIES
from nice_tf.modality.training_data import read_training_data

__all__ = ["MODALITIES", "read_training_data"]
