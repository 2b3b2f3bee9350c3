"""A fixed monotonic map of each column of a table, from its own units to about N(0, 1).

Between its first and last knot a column follows a rational-quadratic spline. Beyond them it
continues as `asinh`, so that a value far in the tails still has a finite density. The data side is
float64, so a column near 1.7e9 with a standard deviation of 3 loses no precision.
"""

import numpy as np
import tensorflow as tf

from nice_tf.bijectors.base import (
    CallOptions,
    FlowBijector,
    ValueAndLogDet,
    create_frozen_variable,
    sum_event_dims,
)
from nice_tf.bijectors.rational_quadratic import Bin

_CLIP_BOUND = 1e150  # Its square is still a float64.


class MarginalGaussianization(FlowBijector):
    """An elementwise map from float64 `[batch_size, column_count]` to float32.

    Args:
        bins: float64 `[column_count, bin_count, 6]`, in the order of `Bin`'s fields. A column with
            fewer bins than the others repeats its last one.
        name: The name of its operations.
    """

    def __init__(self, bins: np.ndarray, *, name: str | None = None) -> None:
        super().__init__(len(bins), parameters={"bins": bins, "name": name}, data_dtype=tf.float64)
        self.bins = create_frozen_variable(bins.reshape(-1, 6), "bins", tf.float64)
        self.x_knots = create_frozen_variable(bins[:, 1:, 0], "x_knots", tf.float64)
        self.z_knots = create_frozen_variable(bins[:, 1:, 1], "z_knots", tf.float64)
        self.bin_offsets = np.arange(len(bins), dtype=np.int32) * bins.shape[1]

    def _find_bins(self, value: tf.Tensor, knots: tf.Variable) -> Bin:
        indices = tf.transpose(tf.searchsorted(knots, tf.transpose(value), side="right"))
        return Bin(*tf.unstack(tf.gather(self.bins, indices + self.bin_offsets), axis=-1))

    def invert_columns(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return `z` and each cell's `log dz/dx`, both float32 `[batch_size, column_count]`."""
        bins = self._find_bins(x, self.x_knots)
        clipped = tf.minimum(tf.maximum(x, bins.x), bins.x + bins.width)
        z, log_slope = bins.invert(clipped)
        excess = (x - clipped) * _get_tail_slope(bins, x < clipped)
        excess = tf.clip_by_value(excess, -_CLIP_BOUND, _CLIP_BOUND)
        z, log_slope = z + tf.asinh(excess), log_slope - 0.5 * tf.math.log1p(excess * excess)
        return tf.cast(z, tf.float32), tf.cast(log_slope, tf.float32)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        z, log_slope = self.invert_columns(x)
        return z, sum_event_dims(log_slope)

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        z = tf.cast(z, tf.float64)
        bins = self._find_bins(z, self.z_knots)
        clipped = tf.minimum(tf.maximum(z, bins.z), bins.z + bins.height)
        excess = tf.clip_by_value(tf.sinh(z - clipped), -_CLIP_BOUND, _CLIP_BOUND)
        return bins.forward(clipped) + excess / _get_tail_slope(bins, z < clipped)


def _get_tail_slope(bins: Bin, is_left_tail: tf.Tensor) -> tf.Tensor:
    return tf.where(is_left_tail, bins.left_slope, bins.right_slope)
