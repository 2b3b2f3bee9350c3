"""Arranging a model's computation so that its export answers sooner."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from nice_tf.bijectors import Coupling, PyramidFlow
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.core.runtime import ALIGNMENT
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import FlowModel
from nice_tf.models.tracing import Tracer

_MIN_MULTIPLICATIONS_TO_SPLIT, _MAX_MULTIPLICATIONS_TO_SPLIT = 5e5, 4e6
"""With fewer in a row, a second pass costs more than it gains. With more, one fills the cores."""


class OptimizingTracer(Tracer):
    """Traces functions that read a stacked copy of some weights.

    Args:
        weight_groups: Each is copied into one variable for each shape. A call into a SavedModel
            pays for every variable that it reads, which for one row is a third of the time. Only
            the copies of the first group are trainable.
        split_batch: Run the two halves of a batch side by side. One pass is a sequence of small
            operations, which leaves cores idle.
    """

    def __init__(self, weight_groups: Iterable[list[keras.Variable]], *, split_batch: bool) -> None:
        self._split_batch = split_batch
        groups: dict[tuple[int, ...], list[keras.Variable]] = defaultdict(list)
        for index, weights in enumerate(weight_groups):
            for weight in weights:
                if weight.ndim == 1 or weight.value.shape.num_elements() % ALIGNMENT == 0:
                    groups[index, *weight.shape].append(weight)
        self._stacks = [
            (group, tf.Variable(tf.stack([weight.value for weight in group]), trainable=not index))
            for (index, *_), group in groups.items()
        ]

    def read_weights(self) -> AbstractContextManager[Any]:
        return keras.StatelessScope(
            [
                pair
                for group, stack in self._stacks
                for pair in zip(group, tf.unstack(stack), strict=True)
            ]
        )

    def trace(self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
        def run_with_stacks(*batches: tf.Tensor) -> Any:
            with self.read_weights():
                return function(*batches)

        traced = super().trace(run_with_stacks, specs)

        def run_in_halves(*batches: tf.Tensor) -> tf.Tensor:
            row_count = tf.shape(batches[0])[0]
            # Eigen takes twice as long for one row as for two, so no half gets just one.
            repeat_count, sizes = tf.maximum(1, 3 - row_count), [row_count // 4 * 2, -1]
            padded = (tf.tile(b, [repeat_count, *[1] * (b.shape.rank - 1)]) for b in batches)
            halves = zip(*(tf.split(batch, sizes) for batch in padded), strict=True)
            return tf.concat([traced(*half) for half in halves], 0)[:row_count]

        return run_in_halves if self._split_batch else traced


def list_coupling_weights(distribution: FlowDistribution) -> list[keras.Variable]:
    """Return the weights of the Keras layers that are only called inside the traced functions."""
    steps = [m for m in distribution.bijector.submodules if isinstance(m, Coupling | PyramidFlow)]
    holders = [m for step in steps for m in step.submodules if isinstance(m, LayerHolder)]
    return [weight for holder in holders for weight in holder.get_layer().weights]


def optimize_for_inference(model: FlowModel) -> FlowModel:
    """Return a model with a copy of the current weights of `model`."""
    count = model.cost.multiplication_count
    is_mid_sized = _MIN_MULTIPLICATIONS_TO_SPLIT < count < _MAX_MULTIPLICATIONS_TO_SPLIT
    # A table's time goes into elementwise operations, and oneDNN threads a convolution itself.
    architecture = model.architecture
    split_batch = is_mid_sized and not (
        architecture.has_convolutions or architecture.masked_network_units
    )
    weights = map(list_coupling_weights, model.get_distributions())
    return replace(model, tracer=OptimizingTracer(weights, split_batch=split_batch))
