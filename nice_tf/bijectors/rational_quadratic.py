"""Monotonic rational-quadratic splines (Durkan, Bekasov, Murray and Papamakarios, 2019).

Within a bin of width w and height h, with s = h / w, slopes d0 and d1 at its ends and the
position t = (x - x0) / w:

    z = z0 + h (s t^2 + d0 t (1 - t)) / (s + (d0 + d1 - 2 s) t (1 - t))
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

BOUND = 4.0
"""A learned spline transforms the interval from -BOUND to BOUND, and is the identity outside."""

_MIN_BIN_FRACTION = 1e-3
_MIN_SLOPE = 1e-3


class Bin(NamedTuple):
    """The bin that each value lies in: its left corner, its size and the slopes at its ends."""

    x: tf.Tensor
    z: tf.Tensor
    width: tf.Tensor
    height: tf.Tensor
    left_slope: tf.Tensor
    right_slope: tf.Tensor

    def invert(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return `z` and `log dz/dx`."""
        slope = self.height / self.width
        t = _clip((x - self.x) / self.width, 0.0, 1.0)
        rest = 1 - t
        left, right, middle = self.left_slope * rest, self.right_slope * t, slope * t
        ratio = slope / (slope * (t * t + rest * rest) + t * left + rest * right)
        z = self.z + self.width * t * (middle + left) * ratio
        return z, tf.math.log(ratio * ratio * (right * t + rest * (2 * middle + left)))

    def forward(self, z: tf.Tensor) -> tf.Tensor:
        """Return the `x` that maps to `z`."""
        slope = self.height / self.width
        t = _clip((z - self.z) / self.height, 0.0, 1.0)
        rest = 1 - t
        # The odds r of the position solve  s rest r^2 + b r - s t = 0. Written so, the
        # discriminant is a sum of squares, and each branch adds terms of one sign.
        b = self.left_slope * rest - self.right_slope * t
        q = (tf.abs(b) + tf.sqrt(b * b + 4 * slope * slope * t * rest)) / 2
        position = tf.where(b >= 0, slope * t / (slope * t + q), q / (q + slope * rest))
        return self.x + self.width * position


def _clip(x: tf.Tensor, low: float, high: float) -> tf.Tensor:
    return tf.minimum(tf.maximum(x, low), high)


def count_parameters(bin_count: int) -> int:
    """Return the number of widths, heights and inner slopes of one spline."""
    return 3 * bin_count - 1


def _constrain_slope(raw: tf.Tensor) -> tf.Tensor:
    return tf.nn.softplus(raw + math.log(math.expm1(1 - _MIN_SLOPE))) + _MIN_SLOPE


def _find_bins(value: tf.Tensor, raw: tf.Tensor, axis: int) -> Bin:
    """Find the bins of `[N]` values along x (`axis` 0) or z (1). `raw` is `[parameters, N]`.

    Bins lead and values trail, so every operation runs along the long axis. All zeros give the
    identity.
    """
    bin_count = (raw.shape[0] + 1) // 3
    sizes, slopes = tf.split(raw, [2 * bin_count, bin_count - 1])
    sizes = tf.reshape(tf.exp(tf.minimum(sizes, 30.0)) + 1e-6, [2, bin_count, -1])
    normalizer = (
        2 * BOUND * (1 - bin_count * _MIN_BIN_FRACTION) / tf.reduce_sum(sizes, 1, keepdims=True)
    )
    sizes = sizes * normalizer + 2 * BOUND * _MIN_BIN_FRACTION

    # The last edge is beyond every value, so rounding can never leave a value without a bin.
    cumulative_sum = np.tri(bin_count + 1, bin_count, -1, dtype=np.float32)
    cumulative_sum[-1] *= 2
    edges = tf.constant(cumulative_sum) @ tf.stop_gradient(sizes[axis])
    is_after_edge = tf.cast(edges <= value + BOUND, tf.float32)
    is_after_bin = is_after_edge[1:]
    is_in_bin = is_after_edge[:-1] - is_after_bin

    start = tf.reduce_sum(sizes * is_after_bin, 1) - BOUND
    size = tf.reduce_sum(sizes * is_in_bin, 1)
    end_slopes = [
        _constrain_slope(tf.reduce_sum(slopes * side, 0))
        for side in (is_in_bin[1:], is_in_bin[:-1])
    ]
    return Bin(*tf.unstack(start), *tf.unstack(size), *end_slopes)


def _flatten_values(value: tf.Tensor, raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return `[N]` values and their `[parameters, N]` raw numbers."""
    parameter_count = raw.shape[-1] // value.shape[-1]
    return tf.reshape(value, [-1]), tf.transpose(tf.reshape(raw, [-1, parameter_count]))


def _invert(x: tf.Tensor, raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return `z` and `log dz/dx` for `[..., n]` values and `[..., n * parameters]` raw numbers."""
    flat, raw = _flatten_values(x, raw)
    clipped = _clip(flat, -BOUND, BOUND)
    z, log_slope = _find_bins(clipped, raw, 0).invert(clipped)
    return tf.reshape(z + (flat - clipped), tf.shape(x)), tf.reshape(log_slope, tf.shape(x))


def _forward(z: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
    flat, raw = _flatten_values(z, raw)
    clipped = _clip(flat, -BOUND, BOUND)
    return tf.reshape(_find_bins(clipped, raw, 1).forward(clipped) + (flat - clipped), tf.shape(z))


def _compute_gradient(x: tf.Tensor, raw: tf.Tensor, *upstream: tf.Tensor) -> list[tf.Tensor]:
    return list(tf.gradients(_invert(x, raw), [x, raw], upstream))


# As functions, these are traced once for all couplings of one shape.
invert = tf.function(_invert, autograph=False)
forward = tf.function(_forward, autograph=False)
_compiled_invert = tf.function(_invert, jit_compile=True, autograph=False)
_compiled_gradient = tf.function(_compute_gradient, jit_compile=True, autograph=False)


@tf.custom_gradient
def invert_fused(x: tf.Tensor, raw: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], object]:
    """`invert` for training: compiled with XLA, and keeping only its inputs for the gradient."""
    return _compiled_invert(x, raw), lambda *upstream: _compiled_gradient(x, raw, *upstream)
