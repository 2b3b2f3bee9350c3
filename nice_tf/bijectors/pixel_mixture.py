"""The map of one pixel: the CDF of a discretized logistic mixture (Salimans et al., 2017).

An integer level `k` is a bin on a learned axis, on which frequent levels can be wide. Its mass is
the mixture's between the bin's edges, and the first and the last bin also take the tails. The CDF
is linear from `k - 0.5` to `k + 0.5`, so the density is constant there and uniform dequantization
costs almost no likelihood.

A pixel may also repeat the level of a neighbor exactly, as in drawings and scans. Each such copy is
one more component, with all its mass in one bin.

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

    @property
    def brightness_unit(self) -> tf.Tensor:
        """About a quarter of the axis' length."""
        return -self.table[0, 0] / 2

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


def rescale(parameters: tf.Tensor, unit: tf.Tensor, channel_count: int) -> tf.Tensor:
    """Convert `[..., count_parameters]` numbers from units of `[..., 1]` to the level axis'."""
    roles = ["weight"]
    for channel in range(channel_count):
        roles += ["mean", *["coefficient"] * channel, "log_precision"]
    is_mean, is_log_precision = (
        np.repeat(np.equal(roles, role), COMPONENT_COUNT).astype(np.float32)
        for role in ("mean", "log_precision")
    )
    return parameters * (1 + is_mean * (unit - 1)) - is_log_precision * tf.math.log(unit)


class BinProbabilities(NamedTuple):
    """The probability of the levels below a bin, of the bin, and of the levels above it."""

    below: tf.Tensor
    inside: tf.Tensor
    above: tf.Tensor


class Copies(NamedTuple):
    """The components that repeat a neighbor. Both tensors are `[copy_count, N]`."""

    weights: tf.Tensor
    levels: tf.Tensor

    def select_weights(self, compare: Callable[..., tf.Tensor], level: tf.Tensor) -> tf.Tensor:
        """Return the weights, with 0 for the copies whose level fails `compare` with `level`."""
        return self.weights * tf.cast(compare(self.levels, level), tf.float32)


class Mixture(NamedTuple):
    """The distribution of one channel of `N` pixels. Every tensor is `[COMPONENT_COUNT, N]`.

    `weights` and the weights of any `copies` sum to 1.
    """

    weights: tf.Tensor
    means: tf.Tensor
    precisions: tf.Tensor
    level_count: int
    copies: Copies | None

    def compute_component_probabilities(self, bins: LevelBin) -> BinProbabilities:
        lower, width = (bins.edge - self.means) * self.precisions, bins.width * self.precisions
        has_below = tf.cast(bins.level > 0, tf.float32)
        has_above = tf.cast(bins.level < self.level_count - 1, tf.float32)
        below, above = has_below * tf.sigmoid(lower), has_above * tf.sigmoid(-lower - width)
        # This is 1 - below - above, without the cancellation that a narrow bin would suffer.
        is_inner = has_below * has_above
        factor = 1 - is_inner - is_inner * tf.math.expm1(-width)
        return BinProbabilities(below, (1 - below) * (1 - above) * factor, above)

    def compute_probabilities(self, bins: LevelBin) -> BinProbabilities:
        components = self.compute_component_probabilities(bins)
        totals = [tf.reduce_sum(self.weights * part, 0) for part in components]
        if self.copies:
            for index, compare in enumerate((tf.less, tf.equal, tf.greater)):
                totals[index] += tf.reduce_sum(self.copies.select_weights(compare, bins.level), 0)
        level_counts = (bins.level, 1.0, self.level_count - 1 - bins.level)
        return BinProbabilities(
            *(
                (1 - _UNIFORM_MASS) * total + _UNIFORM_MASS / self.level_count * count
                for total, count in zip(totals, level_counts, strict=True)
            )
        )

    def compute_quantile(self, tail: tf.Tensor, sign: tf.Tensor, axis: LevelAxis) -> tf.Tensor:
        """Return the `x` with the mass `tail` below it where `sign` is 1, or above it where -1."""
        weights, means, slopes, target = map(
            tf.stop_gradient, (self.weights, self.means, sign * self.precisions, tail)
        )
        levels = tf.range(self.level_count, dtype=tf.float32)
        edges = tf.stop_gradient(axis.find_bins(levels).edge)
        tail_start = tf.where(sign > 0, 0.0, float(self.level_count))
        copies = self.copies and Copies(
            tf.stop_gradient(self.copies.weights), sign * (self.copies.levels + 0.5)
        )

        def bisect(level: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            candidate = tf.minimum(level + step, self.level_count - 1.0)
            edge = tf.gather(edges, tf.cast(candidate, tf.int32))
            mass = tf.reduce_sum(weights * tf.sigmoid((edge - means) * slopes), 0)
            if copies:
                mass += tf.reduce_sum(copies.select_weights(tf.less, sign * candidate), 0)
            mass *= 1 - _UNIFORM_MASS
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
        below, inside, above = self.compute_probabilities(axis.find_bins(level))
        excess = tf.where(sign > 0, tail - below, inside + above - tail)
        return level - 0.5 + tf.clip_by_value(excess / inside, 0.0, 1.0)


def _exponentiate(logits: tf.Tensor) -> tf.Tensor:
    return tf.exp(tf.clip_by_value(logits, -30.0, 30.0))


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
    parameter_count = count_parameters(channel_count)
    offsets, raw, copy_rows = tf.split(tf.transpose(raw), [channel_count, parameter_count, -1])
    rows = iter(tf.split(raw, parameter_count // COMPONENT_COUNT))
    weights, copy_weights = _exponentiate(next(rows)), None
    if copy_rows.shape[0]:
        logits, *copy_levels = tf.split(copy_rows, 1 + channel_count)
        weights, copy_weights = weights / tf.reduce_sum(weights, 0), _exponentiate(logits)
    residuals: list[tf.Tensor] = []
    for channel in range(channel_count):
        means = offsets[channel] + next(rows)
        means += sum((1 + next(rows)) * residual for residual in residuals)
        log_precisions = tf.minimum(next(rows) + _INITIAL_LOG_PRECISIONS, _MAX_LOG_PRECISION)
        total, copies = tf.reduce_sum(weights, 0), None
        if copy_weights is not None:
            total += tf.reduce_sum(copy_weights, 0)
            copies = Copies(copy_weights / total, tf.stop_gradient(copy_levels[channel]))
        mixture = Mixture(weights / total, means, tf.exp(log_precisions), level_count, copies)
        bins = resolve_bins(channel, mixture)
        if channel < channel_count - 1:
            residuals.append(bins.position - means)
            # Bayes' rule, with each component's density at the channel's value.
            cdf = tf.sigmoid(-tf.abs(residuals[-1]) * mixture.precisions)
            weights = mixture.weights * (cdf * (1 - cdf) * mixture.precisions + _MIN_DENSITY)
            if copies:
                copy_weights = copies.select_weights(tf.equal, bins.level) / bins.width


def invert(
    x: tf.Tensor, bins: LevelBin, raw: tf.Tensor, *, level_count: int, latent: tfd.Distribution
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return `z` and `log dz/dx` for `[N, channel_count]` values `x`, which lie in `bins`.

    Args:
        x: Pixel values.
        bins: From `LevelAxis.find_bins`.
        raw: `[N, size]`: each channel's offset, which is added to all its means,
            and then the components' parameters. Any further
            numbers are the copies' logits, and then their levels in each channel.
        level_count: The number of levels of a value.
        latent: The scalar distribution of `z`, symmetric about 0.
    """
    channels = list(zip(*(tf.unstack(part, axis=1) for part in bins), strict=True))
    probabilities = []

    def resolve_bins(channel: int, mixture: Mixture) -> LevelBin:
        channel_bins = LevelBin(*channels[channel])
        probabilities.append(mixture.compute_probabilities(channel_bins))
        return channel_bins

    _visit_channels(raw, len(channels), level_count, resolve_bins)
    below, inside, above = (tf.stack(part, 1) for part in zip(*probabilities, strict=True))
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
