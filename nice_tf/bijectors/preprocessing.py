"""Fixed preprocessing of images. As bijectors, their log-determinants are always counted."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.bijectors.base import (
    CallOptions,
    FlowBijector,
    ValueAndLogDet,
    create_frozen_variable,
    sum_event_dims,
)


class Rescale(FlowBijector):
    """`z = (x - center) / scale`, where `center` has the event shape and `scale` is a scalar."""

    def __init__(self, center: np.ndarray, scale: float, *, name: str | None = None) -> None:
        super().__init__(center.shape, parameters={"center": center, "scale": scale, "name": name})
        self.center = create_frozen_variable(center, "center")
        self.scale = float(scale)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        log_det = -math.prod(self.data_shape) * math.log(self.scale)
        return (x - self.center) * (1 / self.scale), log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return z * self.scale + self.center


class Whitening(FlowBijector):
    """ZCA of centered values: `z = x V diag(variances)^(-1/2) V'`.

    Args:
        axes: V, `[size, size]`, with a principal axis in each column.
        variances: `[size]`, along those axes.
        shape: The event shape, of `size` values in all. By default a vector.
        name: The name of its operations.
    """

    def __init__(
        self,
        axes: np.ndarray,
        variances: np.ndarray,
        *,
        shape: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        parameters = {"axes": axes, "variances": variances, "shape": shape, "name": name}
        super().__init__(shape or len(axes), parameters=parameters)
        axes, stddevs = axes.astype(np.float64), np.sqrt(variances.astype(np.float64))
        self.whitening_matrix = create_frozen_variable((axes / stddevs) @ axes.T, "whitening")
        self.coloring_matrix = create_frozen_variable((axes * stddevs) @ axes.T, "coloring")
        self.log_det = -float(np.log(stddevs).sum())

    def _multiply(self, x: tf.Tensor, matrix: tf.Variable) -> tf.Tensor:
        return tf.reshape(tf.reshape(x, [-1, matrix.shape[0]]) @ matrix, [-1, *self.data_shape])

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        return self._multiply(x, self.whitening_matrix), self.log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return self._multiply(z, self.coloring_matrix)


class Logit(FlowBijector):
    """`z = log((x - low + m) / (high - x + m))`, where `m = margin * (high - low)`.

    Beyond `low` and `high` it continues linearly, so every `x` has a finite density.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        low: float,
        high: float,
        *,
        margin: float = 1e-6,
        name: str | None = None,
    ) -> None:
        parameters = {"shape": shape, "low": low, "high": high, "margin": margin, "name": name}
        super().__init__(shape, parameters=parameters)
        self.low, self.high = low, high
        self.padding = margin * (high - low)
        self.width = high - low + 2 * self.padding
        self.z_bound = math.log((self.width - self.padding) / self.padding)
        self.tail_slope = self.width / (self.padding * (self.width - self.padding))

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        clipped = tf.clip_by_value(x, self.low, self.high)
        # The relu keeps a graph optimizer from adding the tiny padding to the bounds first.
        log_numerator = tf.math.log(tf.nn.relu(clipped - self.low) + self.padding)
        log_denominator = tf.math.log(tf.nn.relu(self.high - clipped) + self.padding)
        z = log_numerator - log_denominator + (x - clipped) * self.tail_slope
        return z, sum_event_dims(math.log(self.width) - log_numerator - log_denominator)

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        clipped = tf.clip_by_value(z, -self.z_bound, self.z_bound)
        x = self.low + (self.width * tf.sigmoid(clipped) - self.padding)
        return x + (z - clipped) / self.tail_slope
