"""Couplings: a partition, a conditioner and an elementwise map.

One half `a` of the last axis is kept. The conditioner reads it, with any condition, and gives the
parameters of an invertible map for each value of the other half `b`. The Jacobian is triangular,
so its determinant is the product of the map's slopes.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from nice_tf.bijectors import rational_quadratic
from nice_tf.bijectors.base import (
    CallOptions,
    FlowBijector,
    NamedWeights,
    ValueAndLogDet,
    sum_event_dims,
    to_shape,
)
from nice_tf.bijectors.conditioner import Conditioner, NetworkSpec, append_condition
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.bijectors.partition import Halves, Partition


class Coupling(FlowBijector):
    """The base class of the couplings. A subclass supplies the elementwise map.

    Args:
        shape: The size of a vector, or `(height, width, channels)` for a convolutional network.
        partition: How to split the last axis. Even and odd indices by default.
        moves: The half that is transformed, 0 or 1. Successive couplings should alternate.
        network: The conditioner's size, or any Keras layer from the kept half and the condition to
            `parameters_per_value` numbers for each transformed value.
        cond_dim: The width of the `condition` that every call must then pass.
        seed: For the initial weights.
        name: The name of its operations.
    """

    parameters_per_value: int

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        partition: Partition | None = None,
        moves: int = 0,
        network: NetworkSpec | keras.layers.Layer | None = None,
        cond_dim: int = 0,
        seed: int = 0,
        name: str | None = None,
    ) -> None:
        *grid_shape, size = to_shape(shape)
        partition = partition or Partition.alternating(size)
        if sum(partition.sizes) != size:
            raise ValueError(
                f"partition must cover the last axis of shape={shape}; "
                f"got partition.sizes={partition.sizes}."
            )
        if moves not in (0, 1) or not partition.sizes[moves]:
            raise ValueError(
                "moves must be 0 or 1 and select a non-empty half; "
                f"got moves={moves}, partition.sizes={partition.sizes}."
            )
        input_size = max(1, partition.sizes[1 - moves] + cond_dim)
        output_size = partition.sizes[moves] * self.parameters_per_value
        if not isinstance(network, keras.layers.Layer):
            network = Conditioner(input_size, output_size, network or NetworkSpec(), seed)
        elif (actual := network(tf.zeros([1, *grid_shape, input_size])).shape[-1]) != output_size:
            raise ValueError(f"network must have {output_size} outputs; got {actual}.")
        parameters = {
            "shape": shape,
            "partition": partition,
            "moves": moves,
            "network": network,
            "cond_dim": cond_dim,
            "name": name,
        }
        super().__init__(shape, parameters=parameters)
        self.partition, self.transformed_half, self.cond_dim = partition, moves, cond_dim
        self.conditioner = LayerHolder(network)

    def get_named_weights(self) -> NamedWeights:
        return self.conditioner.get_named_weights()

    def _invert_values(self, b: tf.Tensor, raw: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        raise NotImplementedError

    def _forward_values(self, b: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _run_conditioner(self, halves: Halves, options: CallOptions) -> tf.Tensor:
        inputs = halves[1 - self.transformed_half]
        inputs = append_condition(inputs, options, self.cond_dim, self.name)
        if not inputs.shape[-1]:
            inputs = tf.ones(tf.concat([tf.shape(inputs)[:-1], [1]], 0))
        return self.conditioner(inputs, options)

    def _replace_transformed_half(self, halves: Halves, values: tf.Tensor) -> Halves:
        return (halves[0], values) if self.transformed_half else (values, halves[1])

    def inverse_halves(
        self, halves: Halves, options: CallOptions
    ) -> tuple[Halves, tf.Tensor | float]:
        """`inverse_and_log_det` of a value that is already split."""
        raw = self._run_conditioner(halves, options)
        values, log_det = self._invert_values(halves[self.transformed_half], raw, options)
        return self._replace_transformed_half(halves, values), log_det

    def forward_halves(self, halves: Halves, options: CallOptions) -> Halves:
        """`forward_batch` of a value that is already split."""
        raw = self._run_conditioner(halves, options)
        values = self._forward_values(halves[self.transformed_half], raw)
        return self._replace_transformed_half(halves, values)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        halves, log_det = self.inverse_halves(self.partition.split(x), options)
        return self.partition.merge(halves), log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return self.partition.merge(self.forward_halves(self.partition.split(z), options))


class AdditiveCoupling(Coupling):
    """`b + m(a)`, which preserves volume (NICE: Dinh, Krueger and Bengio, 2014)."""

    parameters_per_value = 1

    def _invert_values(self, b: tf.Tensor, raw: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        return b + raw, 0.0

    def _forward_values(self, b: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
        return b - raw


class AffineCoupling(Coupling):
    """`(b + m(a)) exp(s(a))`, with `|s| < 2` (Real NVP: Dinh, Sohl-Dickstein and Bengio, 2016)."""

    parameters_per_value = 2

    @staticmethod
    def _split_shift_and_log_scale(raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shift, unbounded = tf.split(raw, 2, axis=-1)
        return shift, 2 * tf.tanh(unbounded * 0.5)

    def _invert_values(self, b: tf.Tensor, raw: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        shift, log_scale = self._split_shift_and_log_scale(raw)
        return (b + shift) * tf.exp(log_scale), sum_event_dims(log_scale)

    def _forward_values(self, b: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
        shift, log_scale = self._split_shift_and_log_scale(raw)
        return b * tf.exp(-log_scale) - shift


class SplineCoupling(Coupling):
    """A monotonic rational-quadratic spline of each value (Durkan et al., 2019).

    Args:
        shape: As for `Coupling`.
        bins: The number of bins in each spline, from 2 to 256.
        **options: The other arguments of `Coupling`.
    """

    def __init__(self, shape: int | Sequence[int], *, bins: int = 8, **options: Any) -> None:
        if not 2 <= bins <= 256:
            raise ValueError(f"bins must be from 2 to 256; got {bins}.")
        self.parameters_per_value = rational_quadratic.count_parameters(bins)
        super().__init__(shape, **options)
        self._parameters["bins"] = bins

    def _invert_values(self, b: tf.Tensor, raw: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        invert = rational_quadratic.invert_fused if options.use_xla else rational_quadratic.invert
        z, log_slope = invert(b, raw)
        return z, sum_event_dims(log_slope)

    def _forward_values(self, b: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
        return rational_quadratic.forward(b, raw)
