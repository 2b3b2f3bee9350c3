"""The outputs of the `score` query."""

from typing import NamedTuple

import tensorflow as tf

INVALID_LOG_PROB = -1e30
"""The `log_prob` that `score` gives where there is no finite one."""
MAX_ANOMALY_SCORE = 1e30

_TIE_TOLERANCE = 1e-5
"""Relative. Matrix products round differently in batches of different sizes."""


class Scores(NamedTuple):
    """The outputs of `score`, each `[batch_size]`."""

    log_prob: tf.Tensor
    quantile: tf.Tensor
    valid: tf.Tensor
    estimated: tf.Tensor
    anomaly_score: tf.Tensor


def compute_quantile(anomaly_score: tf.Tensor, reference_scores: tf.Tensor) -> tf.Tensor:
    """Return the fraction of `reference_scores` that are at least `anomaly_score`.

    Args:
        anomaly_score: float32 `[batch_size]`.
        reference_scores: float32 `[reference_count]`, sorted ascending.
    """
    threshold = anomaly_score - _TIE_TOLERANCE * (1 + tf.abs(anomaly_score))
    reference_count = tf.size(reference_scores)
    return tf.cast(reference_count - tf.searchsorted(reference_scores, threshold), tf.float32) / (
        tf.cast(reference_count, tf.float32)
    )


def make_finite(scores: Scores) -> Scores:
    """Replace NaN and infinities, which strict JSON cannot hold."""
    log_prob, quantile, valid, estimated, anomaly_score = scores
    has_log_prob = valid & (log_prob > INVALID_LOG_PROB) & tf.math.is_finite(log_prob)
    has_score = anomaly_score < MAX_ANOMALY_SCORE  # False for NaN.
    return Scores(
        tf.where(has_log_prob, log_prob, INVALID_LOG_PROB),
        tf.where(has_score, quantile, 0.0),
        valid,
        estimated,
        tf.where(has_score, anomaly_score, MAX_ANOMALY_SCORE),
    )
