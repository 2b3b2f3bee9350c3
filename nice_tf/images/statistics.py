"""What a model of images computes from the training rows before it trains."""

import numpy as np
from scipy import linalg

from nice_tf.data.source import iter_chunk_slices
from nice_tf.data.splits import DataSplits
from nice_tf.images.gaussian_prior import DEQUANTIZATION_VARIANCE, fit_gaussian_prior
from nice_tf.models.architecture import Architecture
from nice_tf.models.build_bijectors import draw_permutation_keys
from nice_tf.models.flow_model import Arrays

_MAX_ROW_COUNT = 200_000


def compute_covariance(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the covariance of `[row_count, size]` pixels with their dequantization noise."""
    total = np.zeros((len(mean), len(mean)))
    for chunk in iter_chunk_slices(len(rows), len(mean), 2**23):
        centered = rows[chunk].astype(np.float32) - mean
        total += centered.T @ centered
    return total / len(rows) + DEQUANTIZATION_VARIANCE * np.eye(len(mean))


def _fit_whitening(rows: np.ndarray, mean: np.ndarray) -> Arrays:
    # A sample's smallest variances are too small along its own axes, so other rows give them.
    held_out, rows = np.split(rows, [min(2000, len(rows) // 5 + 1)])
    axes = linalg.eigh(compute_covariance(rows, mean).astype(np.float32), driver="evd")[1]
    variances = np.mean(((held_out - mean) @ axes) ** 2, axis=0) + DEQUANTIZATION_VARIANCE
    return {"axes": axes, "variances": variances}


def fit_statistics(splits: DataSplits, architecture: Architecture, seed: int) -> Arrays:
    """Return the pixels' mean, any whitening, the Gaussian prior and the mixing permutations."""
    size = splits.schema.event_size
    rows = splits.train.sample(_MAX_ROW_COUNT).x.reshape(-1, size)
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = rows[: 2**23 // size + 1].astype(np.float32) - mean
    return {
        "mean": mean,
        "permutation_keys": draw_permutation_keys(architecture, size, seed),
        **(_fit_whitening(rows, mean) if architecture.preprocessing == "zca" else {}),
        **fit_gaussian_prior(centered, splits.schema.shape),
    }
