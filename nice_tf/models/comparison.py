"""Comparing a retrained model with the one that it started from, on the same rows."""

import numpy as np

from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.data.schema import Batch
from nice_tf.models import metrics
from nice_tf.models.batch_predictor import BatchPredictor
from nice_tf.models.scores import INVALID_LOG_PROB

_ALERT_QUANTILE = 0.01


def compare_models(
    old: BatchPredictor, new: BatchPredictor, batch: Batch, weights: np.ndarray | None
) -> metrics.Metrics:
    """Return both models' likelihood of `batch`, and the fraction of it that `old` flags.

    Args:
        old: The model that `new` started from.
        new: The retrained model.
        batch: Held-out rows, encoded for `new`.
        weights: Their `[row_count]` weights, or None.

    Returns:
        `rows` that both can score, `unscored_rows`, and `old_flagged_fraction`. Unless `rows` is 0,
        also `old`, `new`, and their difference in nats as `gain` with its `standard_error`. There
        are no such rows if the models cover different columns.
    """
    schema, (x, condition) = old.model.schema, batch
    weights = np.ones(len(x)) if weights is None else weights
    noisy = new.dequantize(x, make_row_seeds(metrics.EVALUATION_SEED, len(x)))
    new_log_prob = new.log_prob(noisy, condition).astype(np.float64)
    old_scores, noisy_scores = (
        old.score(*old.model.mark_unknown_categories(Batch(cells, condition)))
        for cells in (x, noisy)
    )
    is_flagged, old_log_prob = old_scores.quantile < _ALERT_QUANTILE, noisy_scores.log_prob
    is_common = np.isfinite(new_log_prob) & (old_log_prob > INVALID_LOG_PROB)
    is_common &= schema.event_size == new.model.schema.event_size
    result: metrics.Metrics = {
        "rows": int(is_common.sum()),
        "unscored_rows": int(np.sum(~is_common)),
        "old_flagged_fraction": float(np.average(is_flagged, weights=weights)),
    }
    if is_common.any():
        for name, values in (("old", old_log_prob), ("new", new_log_prob)):
            mean = float(np.average(values[is_common], weights=weights[is_common]))
            result[name] = metrics.convert_log_prob_units(schema, mean)
        gains = (new_log_prob - old_log_prob)[is_common]
        result["gain"], result["standard_error"] = metrics.compute_mean(gains, weights[is_common])
    return result


def format_comparison(comparison: metrics.Metrics) -> str:
    """Return the result of `compare_models` for validation rows as two lines of text."""
    flagged = f"The old model flags {comparison['old_flagged_fraction']:.1%} of the validation rows"
    flagged += f" at quantile {_ALERT_QUANTILE}"
    if not comparison["rows"]:
        return f"{flagged}.\nIts likelihood is not comparable, as the columns or categories differ."
    if comparison["unscored_rows"]:
        flagged += f", and cannot score {comparison['unscored_rows']:,}, as with a new category"
    old, new = (metrics.format_primary_metric(comparison[name]) for name in ("old", "new"))
    gain, error = comparison["gain"], comparison["standard_error"]
    return (
        f"On {comparison['rows']:,} validation rows, the old model has {old} and the new one "
        f"{new}: {'better' if gain >= 0 else 'worse'} by {abs(gain):.3f}"
        f"{'' if error is None else f' +/- {error:.3g}'} nats.\n{flagged}."
    )
