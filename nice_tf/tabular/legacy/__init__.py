"""Inference for the table models of formats 1 to 5, which have no masked network.

It gives their stored runs the numbers that they had. Nothing here trains.
"""

from nice_tf.models.architecture import Architecture


def find_training_obstacle(architecture: Architecture) -> str | None:
    """Return why a run of `architecture` cannot be trained further, or None if it can."""
    return "its table model is of format 5 or earlier" if architecture.is_legacy_table else None
