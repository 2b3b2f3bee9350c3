"""Fitting the bins of `MarginalGaussianization` to a column's values."""

from collections.abc import Sequence

import numpy as np
from scipy import special

_MAX_KNOT_COUNT = 24
_TAIL_ROW_COUNT = 10
"""About this many rows lie beyond each outer knot, where the map turns into asinh."""
_LINEAR_RANGE = 1e6
"""In standard deviations."""


def fit_gaussianizing_bins(values: np.ndarray, resolution: float) -> np.ndarray:
    """Return `[bin_count, 6]` bins that map `values`, dequantized by `resolution`, to N(0, 1)."""
    values, counts = np.unique(values, return_counts=True)
    row_count = counts.sum()

    # The distribution function of the values, each of which is uniform over its interval.
    midpoints = (values[1:] + values[:-1]) / 2
    lower = np.maximum(values - resolution / 2, [-np.inf, *midpoints])
    upper = np.minimum(values + resolution / 2, [*midpoints, np.inf])
    edges = np.stack([lower, upper], axis=1).ravel()
    probabilities = (
        np.stack([counts.cumsum() - counts, counts.cumsum()], axis=1).ravel() / row_count
    )

    z_bound = -special.ndtri(min(0.1, _TAIL_ROW_COUNT / row_count))
    knot_count = int(np.clip(np.sqrt(row_count) / 3, 3, _MAX_KNOT_COUNT))
    x = np.interp(special.ndtr(np.linspace(-z_bound, z_bound, knot_count)), probabilities, edges)
    x = x[np.concatenate([[True], np.diff(x) > 1e-3 * resolution])]
    if len(x) < 2:
        x = edges[[0, -1]]
    # Each bin gets half a row's probability more, so that the map increases everywhere.
    row_counts = np.interp(x, edges, probabilities) * row_count + 0.5 * np.arange(1, len(x) + 1)
    z = special.ndtri(row_counts / (row_count + 0.5 * (len(x) + 1)))

    width, height = np.diff(x), np.diff(z)
    slope = height / width
    inner_slopes = np.sqrt(slope[1:] * slope[:-1])
    end_slopes = np.stack([[slope[0], *inner_slopes], [*inner_slopes, slope[-1]]])
    left_slope, right_slope = np.clip(end_slopes, slope / 4, slope * 4)
    return np.stack([x[:-1], z[:-1], width, height, left_slope, right_slope], axis=1)


def fit_standardizing_bins(values: np.ndarray, resolution: float) -> np.ndarray:
    """Return one linear bin, `[1, 6]`, that gives the dequantized `values` unit variance."""
    stddev = float(np.hypot(values.std(), resolution / np.sqrt(12)))
    corner = [values.mean() - _LINEAR_RANGE * stddev, -_LINEAR_RANGE]
    return np.array(
        [[*corner, 2 * _LINEAR_RANGE * stddev, 2 * _LINEAR_RANGE, 1 / stddev, 1 / stddev]]
    )


def stack_bins(bins_by_column: Sequence[np.ndarray]) -> np.ndarray:
    """Return `[column_count, bin_count, 6]`, in which a shorter column repeats its last bin."""
    bin_count = max([2, *map(len, bins_by_column)])
    padded = [np.pad(bins, [(0, bin_count - len(bins)), (0, 0)], "edge") for bins in bins_by_column]
    return np.reshape(padded, (-1, bin_count, 6))
