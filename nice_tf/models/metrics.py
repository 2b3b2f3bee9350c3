"""Held-out likelihood, and the units that it is reported in."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nice_tf.core.errors import InputError
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.data.schema import Batch, Schema
from nice_tf.models.batch_predictor import BatchPredictor

type Metrics = dict[str, Any]
"""The keys are public: `evaluate --json` prints them."""

EVALUATION_SEED = 2**31


class _PaperResult(NamedTuple):
    shape: tuple[int, ...]
    test_image_count: int
    nats: float
    range_length: int


_SVHN_RESULT = _PaperResult((32, 32, 3), 26_032, 11496.55, 1)
_PAPER_RESULTS = {
    "mnist": _PaperResult((28, 28, 1), 10_000, 1980.50, 1),
    "svhn_cropped": _SVHN_RESULT,
    "svhn": _SVHN_RESULT,
    "cifar10": _PaperResult((32, 32, 3), 10_000, 5371.78, 2),
}


def convert_log_prob_units(schema: Schema, log_prob: float) -> Metrics:
    """Return a mean `log_prob`; for images also as bits/dim and as nats on the unit interval."""
    if schema.level_count is None:
        return {"log_prob": log_prob}
    return {
        "log_prob": log_prob,
        "bits_per_dim": -log_prob / (schema.event_size * math.log(2)),
        "nats": log_prob + schema.event_size * math.log(schema.level_count),
    }


def compare_with_paper(
    dataset_name: str, schema: Schema, row_count: int, log_prob: float
) -> Metrics | None:
    """Return the paper's result and ours in its units, if the rows are one of its test sets."""
    result = _PAPER_RESULTS.get(dataset_name)
    if result is None or (result.shape, result.test_image_count) != (schema.shape, row_count):
        return None
    return {
        "nats": result.nats,
        "our_nats": log_prob + schema.event_size * math.log(256 / result.range_length),
        "range": [1 - result.range_length, 1],
    }


def compute_mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, float | None]:
    """Return the weighted mean of `[row_count]` values, and its standard error if there are two."""
    mean = float(np.average(values, weights=weights))
    deviations = (values - mean) * weights / weights.mean()
    return mean, float(deviations.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None


def evaluate(
    predictor: BatchPredictor,
    batches: Iterable[Batch],
    dataset_name: str = "",
    weights: np.ndarray | None = None,
) -> Metrics:
    """Return the mean `log_prob` with dequantization noise, and its standard error.

    A row's noise depends only on its index. Rows without a finite `log_prob`, such as those with
    an unseen category, are counted and not averaged. `weights` has one value for each row.
    """
    values = np.empty(0)
    for x, condition in batches:
        x = predictor.dequantize(x, make_row_seeds(EVALUATION_SEED, len(x), len(values)))
        values = np.concatenate([values, predictor.log_prob(x, condition)])
    finite = values[np.isfinite(values)]
    if not len(finite):
        raise InputError(f"The model can score none of the {len(values):,} rows to evaluate.")
    schema = predictor.model.schema
    weights = np.ones(len(finite)) if weights is None else weights[np.isfinite(values)]
    mean, error = compute_mean(finite, weights)
    metrics = convert_log_prob_units(schema, mean)
    metrics |= {
        "standard_error": error,
        "rows": len(finite),
        "unscored_rows": len(values) - len(finite),
    }
    if paper := compare_with_paper(dataset_name, schema, len(values), metrics["log_prob"]):
        metrics["paper"] = paper
    return metrics


def format_primary_metric(metrics: Metrics) -> str:
    """Return bits/dim for images, and nats a row for a table."""
    if "bits_per_dim" in metrics:
        return f"{metrics['bits_per_dim']:.3f} bits/dim"
    return f"{metrics['log_prob']:.3f} nats a row"


def format_metrics(metrics: Metrics) -> str:
    """Return the result of `evaluate` as one or two lines of text."""
    error = "" if metrics["standard_error"] is None else f" +/- {metrics['standard_error']:.3g}"
    text = format_primary_metric(metrics)
    text += (
        f", {metrics['nats']:.1f}{error} nats on the unit interval" if "nats" in metrics else error
    )
    text += f" ({metrics['rows']:,} rows)"
    if metrics["unscored_rows"]:
        text += f"; {metrics['unscored_rows']:,} more could not be scored, as with a new category"
    if paper := metrics.get("paper"):
        low, high = paper["range"]
        text += f"\nOn the paper's range of {low}..{high}: {paper['our_nats']:.1f} nats"
        text += f"; the paper has {paper['nats']}"
    return text
