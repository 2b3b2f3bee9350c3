"""From an architecture to its trainable bijectors, in order from the data to the latents."""

import math
from typing import Any

import numpy as np

from nice_tf import bijectors
from nice_tf.bijectors.base import Shape
from nice_tf.models.architecture import Architecture, assign_squeeze_levels

_COUPLING_CLASSES = {
    "additive": bijectors.AdditiveCoupling,
    "affine": bijectors.AffineCoupling,
    "spline": bijectors.SplineCoupling,
}


def draw_permutation_keys(architecture: Architecture, event_size: int, seed: int) -> np.ndarray:
    """Return float32 `[coupling_count, size]` keys, whose order gives each mixing's permutation.

    A run stores them, because NumPy does not promise the same draws in its later versions.
    """
    size = min(event_size, 1024) * architecture.use_mixing
    return np.random.default_rng(seed).random((architecture.coupling_count, size), np.float32)


def get_network_spec(architecture: Architecture) -> bijectors.NetworkSpec:
    return bijectors.NetworkSpec(
        units=architecture.hidden_units,
        hidden=architecture.hidden_layer_count,
        activation=architecture.activation,
        convolutional=architecture.is_convolutional,
        zero_output=architecture.data_dependent_init,
    )


def _build_coupling(architecture: Architecture, shape: Shape, **options: Any) -> bijectors.Coupling:
    spec = get_network_spec(architecture)
    if architecture.transform == "spline":
        options["bins"] = architecture.bin_count
    return _COUPLING_CLASSES[architecture.transform](shape, network=spec, **options)


def build_coupling_stack(
    architecture: Architecture,
    shape: Shape,
    *,
    permutation_keys: np.ndarray,
    cond_dim: int,
    seed: int,
    partition: bijectors.Partition | None = None,
) -> list[bijectors.FlowBijector]:
    """Return the couplings, with any squeezing and mixing between them, and the final scaling.

    Args:
        architecture: The number, kind and size of the couplings.
        shape: The event shape after preprocessing.
        permutation_keys: From `draw_permutation_keys`.
        cond_dim: The width of the couplings' condition.
        seed: For the initial weights.
        partition: The halves, where the architecture has no mixing. Even and odd by default.
    """
    partition = partition or bijectors.Partition.alternating(shape[-1])
    steps: list[bijectors.FlowBijector] = []
    squeeze_count = 0
    for index, level in enumerate(assign_squeeze_levels(architecture, shape)):
        while squeeze_count < level:
            squeeze_count += 1
            steps.append(bijectors.Squeeze(shape, name=f"squeeze_{squeeze_count}"))
            shape = steps[-1].latent_shape
        moves = (index + 1 - architecture.mask_config) % 2
        if architecture.use_mixing:
            # A new permutation and then a reversal, so that every value moves once in two steps.
            size = shape[-1]
            order = np.arange(size)[::-1] if index % 2 else permutation_keys[index, :size].argsort()
            steps.append(bijectors.InvertibleLinearLU(shape, order=order, name=f"mixing_{index}"))
            moves = 1 - architecture.mask_config
            partition = bijectors.Partition.contiguous((size + 1 - moves) // 2, (size + moves) // 2)
        steps.append(
            _build_coupling(
                architecture,
                shape,
                partition=partition,
                moves=moves if partition.sizes[moves] else 1 - moves,
                cond_dim=cond_dim,
                seed=seed * 1000 + index,
                name=f"coupling_{index}",
            )
        )
    if architecture.is_convolutional:
        steps.append(bijectors.FlattenPermute(shape, name="flatten"))
    return [*steps, bijectors.Scaling(math.prod(shape), name="scaling")]
