"""The map of one pixel: the CDF of a discretized logistic mixture (Salimans et al., 2017).

An integer level `k` is a bin on a learned axis, on which frequent levels can be wide. Its mass is
the mixture's between the bin's edges, and the first and the last bin also take the tails. The CDF
is linear from `k - 0.5` to `k + 0.5`, so the density is constant there and uniform dequantization
costs almost no likelihood.

Pixels are on the last axis of every tensor, so each operation runs along the long axis.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

COMPONENT_COUNT = 5

_MAX_SEGMENT_COUNT = 256
_RAMP_WIDTH = 0.002
"""The fraction of a level, at each end, over which its position moves to the next level's."""
_UNIFORM_MASS = 1e-4
"""Spread over all levels. It keeps every bin wide enough for a float32 latent to resolve."""
_INITIAL_LOG_PRECISIONS = np.linspace(-1.0, 2.0, COMPONENT_COUNT, dtype=np.float32)[:, None]
_MAX_LOG_PRECISION = 12.0
_MIN_DENSITY = 1e-6
_TAIL_MASS = 1e-6
"""On each side beyond the valid range, where the map continues with slope 1."""


class LevelBin(NamedTuple):
    """The bins of some values. All fields are float32.

    Attributes:
        level: The nearest integer.
        edge: The lower edge of its bin.
        width: The width of its bin.
        position: What the networks read: the bin's center, which is free of dequantization noise,
            with a ramp near the edges that keeps the flow continuous.
    """

    level: tf.Tensor
    edge: tf.Tensor
    width: tf.Tensor
    position: tf.Tensor


class LevelAxis(NamedTuple):
    """The bins of all levels. Consecutive levels form a segment of bins of one width.

    Attributes:
        table: `[segment_count, 2]`: each segment's lower edge, and the width of its bins.
        level_count: The levels are 0 to `level_count - 1`.
    """

    table: tf.Tensor
    level_count: int

    @classmethod
    def from_log_widths(cls, log_widths: tf.Tensor, level_count: int) -> LevelAxis:
        """Build an axis that is centered on 0, from the segments' `[segment_count]` log-widths."""
        lengths = tf.exp(log_widths)
        edges = tf.cumsum(lengths, exclusive=True) - tf.reduce_sum(lengths) / 2
        return cls(tf.stack([edges, lengths / _get_segment_size(level_count)], 1), level_count)

    def find_bins(self, x: tf.Tensor) -> LevelBin:
        """Return the bin of the level nearest each `x`. NaN gives level 0."""
        level = tf.where(x >= 0.5, tf.minimum(tf.floor(x + 0.5), self.level_count - 1.0), 0.0)
        level, segment_size = tf.stop_gradient(level), _get_segment_size(self.level_count)
        segment = tf.cast(level, tf.int32) // segment_size
        edge, width = tf.unstack(tf.gather(self.table, segment), axis=-1)
        edge += (level - tf.cast(segment * segment_size, tf.float32)) * width
        offset = tf.clip_by_value(x - level, -0.5, 0.5)
        ramp = offset - tf.clip_by_value(offset, _RAMP_WIDTH - 0.5, 0.5 - _RAMP_WIDTH)
        return LevelBin(level, edge, width, edge + (0.5 + 0.5 / _RAMP_WIDTH * ramp) * width)


def _get_segment_size(level_count: int) -> int:
    return -(-level_count // _MAX_SEGMENT_COUNT)


def count_segments(level_count: int) -> int:
    return -(-level_count // _get_segment_size(level_count))


def count_parameters(channel_count: int) -> int:
    """Return the number of weights, means, precisions and channel coefficients of one pixel."""
    return COMPONENT_COUNT * (1 + 2 * channel_count + channel_count * (channel_count - 1) // 2)


class Masses(NamedTuple):
    """The probability of the levels below a bin, of the bin, and of the levels above it."""

    below: tf.Tensor
    inside: tf.Tensor
    above: tf.Tensor


class Mixture(NamedTuple):
    """The distribution of one channel of `N` pixels. Every tensor is `[COMPONENT_COUNT, N]`."""

    weights: tf.Tensor
    means: tf.Tensor
    precisions: tf.Tensor
    level_count: int

    def compute_component_masses(self, bins: LevelBin) -> Masses:
        lower, width = (bins.edge - self.means) * self.precisions, bins.width * self.precisions
        has_below = tf.cast(bins.level > 0, tf.float32)
        has_above = tf.cast(bins.level < self.level_count - 1, tf.float32)
        below, above = has_below * tf.sigmoid(lower), has_above * tf.sigmoid(-lower - width)
        # This is 1 - below - above, without the cancellation that a narrow bin would suffer.
        is_inner = has_below * has_above
        factor = 1 - is_inner - is_inner * tf.math.expm1(-width)
        return Masses(below, (1 - below) * (1 - above) * factor, above)

    def compute_masses(self, bins: LevelBin) -> Masses:
        level_counts = (bins.level, 1.0, self.level_count - 1 - bins.level)
        return Masses(
            *(
                (1 - _UNIFORM_MASS) * tf.reduce_sum(self.weights * masses, 0)
                + _UNIFORM_MASS / self.level_count * count
                for masses, count in zip(
                    self.compute_component_masses(bins), level_counts, strict=True
                )
            )
        )

    def compute_quantile(self, tail: tf.Tensor, sign: tf.Tensor, axis: LevelAxis) -> tf.Tensor:
        """Return the `x` with the mass `tail` below it where `sign` is 1, or above it where -1."""
        weights, means, slopes, target = map(
            tf.stop_gradient,
            ((1 - _UNIFORM_MASS) * self.weights, self.means, sign * self.precisions, tail),
        )
        frozen_axis = axis._replace(table=tf.stop_gradient(axis.table))
        tail_start = tf.where(sign > 0, 0.0, float(self.level_count))

        def bisect(level: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            candidate = tf.minimum(level + step, self.level_count - 1.0)
            edge = frozen_axis.find_bins(candidate).edge
            mass = tf.reduce_sum(weights * tf.sigmoid((edge - means) * slopes), 0)
            mass += _UNIFORM_MASS / self.level_count * tf.abs(candidate - tail_start)
            return tf.where(sign * (target - mass) >= 0, candidate, level), step / 2

        bit_count = (self.level_count - 1).bit_length()
        level, _ = tf.while_loop(
            lambda *_: True,
            bisect,
            (tf.zeros_like(tail), 2.0 ** (bit_count - 1)),
            maximum_iterations=bit_count,
        )
        level = tf.stop_gradient(level)
        below, inside, above = self.compute_masses(axis.find_bins(level))
        excess = tf.where(sign > 0, tail - below, inside + above - tail)
        return level - 0.5 + tf.clip_by_value(excess / inside, 0.0, 1.0)


def _visit_channels(
    raw: tf.Tensor,
    channel_count: int,
    level_count: int,
    resolve_bins: Callable[[int, Mixture], LevelBin],
) -> None:
    """Call `resolve_bins` with each channel's index and its mixture given the earlier channels.

    Args:
        raw: As for `invert`.
        channel_count: The number of values in a pixel.
        level_count: The number of levels of a value.
        resolve_bins: Returns the `[N]` bins that the channel's values lie in.
    """
    offsets, raw = tf.split(tf.transpose(raw), [channel_count, -1])
    rows = iter(tf.split(raw, count_parameters(channel_count) // COMPONENT_COUNT))
    weights = tf.exp(tf.clip_by_value(next(rows), -30.0, 30.0))
    residuals: list[tf.Tensor] = []
    for channel in range(channel_count):
        means = offsets[channel] + next(rows)
        means += sum((1 + next(rows)) * residual for residual in residuals)
        log_precisions = tf.minimum(next(rows) + _INITIAL_LOG_PRECISIONS, _MAX_LOG_PRECISION)
        weights /= tf.reduce_sum(weights, 0)
        mixture = Mixture(weights, means, tf.exp(log_precisions), level_count)
        bins = resolve_bins(channel, mixture)
        if channel < channel_count - 1:
            residuals.append(bins.position - means)
            # Bayes' rule, with each component's density at the channel's value.
            cdf = tf.sigmoid(-tf.abs(residuals[-1]) * mixture.precisions)
            weights *= cdf * (1 - cdf) * mixture.precisions + _MIN_DENSITY


def invert(
    x: tf.Tensor, bins: LevelBin, raw: tf.Tensor, *, level_count: int, latent: tfd.Distribution
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return `z` and `log dz/dx` for `[N, channel_count]` values `x`, which lie in `bins`.

    Args:
        x: Pixel values.
        bins: From `LevelAxis.find_bins`.
        raw: `[N, channel_count + count_parameters(channel_count)]`: each channel's offset,
            which is added to all its means, and then the components' parameters.
        level_count: The number of levels of a value.
        latent: The scalar distribution of `z`, symmetric about 0.
    """
    channels, masses = list(zip(*(tf.unstack(part, axis=1) for part in bins), strict=True)), []

    def resolve_bins(channel: int, mixture: Mixture) -> LevelBin:
        channel_bins = LevelBin(*channels[channel])
        masses.append(mixture.compute_masses(channel_bins))
        return channel_bins

    _visit_channels(raw, len(channels), level_count, resolve_bins)
    below, inside, above = (tf.stack(part, 1) for part in zip(*masses, strict=True))
    clipped = tf.clip_by_value(x, -0.5, level_count - 0.5)
    fraction = clipped - bins.level + 0.5
    below, above = below + fraction * inside, above + (1 - fraction) * inside
    # The smaller tail keeps its relative precision, which 1 minus it would lose.
    is_lower = below < above
    z = latent.quantile(_TAIL_MASS + (1 - 2 * _TAIL_MASS) * tf.where(is_lower, below, above))
    log_slope = tf.math.log((1 - 2 * _TAIL_MASS) * inside) - latent.log_prob(z)
    return tf.where(is_lower, z, -z) + (x - clipped), tf.where(x == clipped, log_slope, 0.0)


def forward(
    z: tf.Tensor, raw: tf.Tensor, *, axis: LevelAxis, latent: tfd.Distribution
) -> tf.Tensor:
    """Return the `[N, channel_count]` values that `invert` maps to `z`."""
    bound = -latent.quantile(_TAIL_MASS)
    clipped, signs = tf.clip_by_value(z, -bound, bound), tf.where(z < 0, 1.0, -1.0)
    tails = (latent.cdf(signs * clipped) - _TAIL_MASS) / (1 - 2 * _TAIL_MASS)
    channels = []

    def resolve_bins(channel: int, mixture: Mixture) -> LevelBin:
        channels.append(mixture.compute_quantile(tails[:, channel], signs[:, channel], axis))
        return axis.find_bins(channels[-1])

    _visit_channels(raw, z.shape[1], axis.level_count, resolve_bins)
    return tf.stack(channels, 1) + (z - clipped)
