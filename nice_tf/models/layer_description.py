"""Naming the layers that a bijector holds."""

from collections import Counter

import tensorflow as tf

from nice_tf.bijectors import Coupling


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_couplings(bijector: tf.Module) -> str:
    """Return text such as `4 additive couplings of 2 x 256`, or "" if there is no coupling."""
    counts = Counter(
        (type(step).__name__.removesuffix("Coupling").lower(), step.conditioner.get_layer().spec)
        for step in bijector.submodules
        if isinstance(step, Coupling)
    )
    return ", then ".join(
        format_count(count, f"{'convolutional ' * spec.convolutional}{transform} coupling")
        + f" of {spec.hidden} x {spec.units}"
        for (transform, spec), count in counts.items()
    )
