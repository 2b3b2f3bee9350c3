"""Simple density models to compare a flow with, on the same training and held-out rows."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.data.schema import Batch, ImageSchema, TableSchema
from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.images.statistics import compute_covariance
from nice_tf.report.row_selection import select_held_out_rows

_TEST_ROW_COUNT = 2000
_DEQUANTIZATION_SEED = 1
_MAX_GAUSSIAN_EVENT_SIZE = 4096
_MAX_GAUSSIAN_ROW_COUNT = 60_000
_MIN_MIXTURE_ROW_COUNT = 3
_MAX_MIXTURE_VALUE_COUNT = 150_000
_MAX_MIXTURE_COVARIANCE_ENTRY_COUNT = 10_000
_MIXTURE_COMPONENT_COUNTS = (1, 6, 36)


class Baseline(NamedTuple):
    """A fitted model. `log_prob` maps a `Batch.x` to `[row_count]` log-densities in nats."""

    name: str
    log_prob: Callable[[np.ndarray], np.ndarray]


class BaselineComparison(NamedTuple):
    """The mean log-densities, in nats, of a baseline and a flow on `row_count` held-out rows."""

    baseline_name: str
    baseline_log_prob: float
    flow_log_prob: float
    row_count: int


def _dequantize_complete_rows(flow: Flow, batch: Batch) -> Batch:
    is_complete = ~np.isnan(batch.x).any(axis=tuple(range(1, batch.x.ndim)))
    x, condition = batch.take(is_complete)
    seeds = make_row_seeds(_DEQUANTIZATION_SEED, len(x))
    return Batch(flow.predictor.dequantize(x, seeds), condition)


def fit_gaussian_baseline(flow: Flow, schema: ImageSchema, splits: DataSplits) -> Baseline | None:
    if schema.event_size > _MAX_GAUSSIAN_EVENT_SIZE:
        return None
    pixels = splits.train.sample(_MAX_GAUSSIAN_ROW_COUNT).x.reshape(-1, schema.event_size)
    mean = pixels.mean(axis=0, dtype=np.float32)
    cholesky = linalg.cholesky(compute_covariance(pixels, mean), lower=True)
    gaussian = stats.multivariate_normal(mean, stats.Covariance.from_cholesky(cholesky))
    return Baseline("A full-covariance Gaussian", lambda x: gaussian.logpdf(x.reshape(len(x), -1)))


def _select_mixture(train: np.ndarray, validation: np.ndarray) -> GaussianMixture:
    """Fit mixtures to `[row_count, size]` values, and return the best one on `validation`."""
    row_count, size = train.shape
    max_count = max(
        1, min(row_count / (2 * size + 2), _MAX_MIXTURE_COVARIANCE_ENTRY_COUNT / size**2)
    )
    mixtures = [
        GaussianMixture(count, max_iter=25, init_params="k-means++", random_state=0)
        for count in _MIXTURE_COMPONENT_COUNTS
        if count <= max_count
    ]
    # EM need not converge, and its thin matrices are faster on one thread.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return max(mixtures, key=lambda mixture: mixture.fit(train).score(validation))


def fit_mixture_baseline(flow: Flow, schema: TableSchema, splits: DataSplits) -> Baseline | None:
    train_batch = splits.train.sample(_MAX_MIXTURE_VALUE_COUNT // schema.event_size)
    train, validation = (
        _dequantize_complete_rows(flow, batch).x[:, schema.modeled_indices]
        for batch in (train_batch, splits.validation)
    )
    if len(train) < _MIN_MIXTURE_ROW_COUNT or not len(validation):
        return None
    mean, stddev = train.mean(axis=0), train.std(axis=0)
    mixture = _select_mixture((train - mean) / stddev, (validation - mean) / stddev)

    def compute_log_prob(x: np.ndarray) -> np.ndarray:
        standardized = (x[:, schema.modeled_indices] - mean) / stddev
        return mixture.score_samples(standardized) - np.log(stddev).sum()

    return Baseline(f"A Gaussian mixture of {mixture.n_components}", compute_log_prob)


BASELINE_FITTERS: dict[str, Callable[..., Baseline | None]] = {
    "images": fit_gaussian_baseline,
    "table": fit_mixture_baseline,
}


def compare_with_baseline(flow: Flow, splits: DataSplits) -> BaselineComparison | None:
    """Score `flow` and a baseline on the same dequantized held-out rows.

    The baseline is a full-covariance Gaussian for images and a Gaussian mixture for a table. It
    ignores any condition.

    Returns:
        None if the images are too large for a full covariance, or if too few rows are complete.
    """
    test = _dequantize_complete_rows(flow, select_held_out_rows(splits, _TEST_ROW_COUNT))
    if not len(test.x):
        return None
    baseline = BASELINE_FITTERS[flow.schema.kind](flow, flow.schema, splits)
    if baseline is None:
        return None
    return BaselineComparison(
        baseline_name=baseline.name,
        baseline_log_prob=float(baseline.log_prob(test.x).mean(dtype=float)),
        flow_log_prob=float(flow.predictor.log_prob(*test).mean(dtype=float)),
        row_count=len(test.x),
    )
