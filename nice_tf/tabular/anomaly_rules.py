"""What makes a cell unusual whatever the rest of its row: impossible values and new categories."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.data.columns import Column
from nice_tf.models.flow_model import Arrays

IMPOSSIBLE_VALUE_SCORE = 1e4
"""In nats."""


def _compute_novelty_score(column: Column, cells: np.ndarray) -> float:
    """Return how much more surprising a new category is than an average one, in nats.

    The probability of a new category is the fraction of rows whose category occurs once
    (Good and Turing).
    """
    counts = np.unique(cells, return_counts=True)[1]
    if not column.categories or not np.any(counts == 1):
        return IMPOSSIBLE_VALUE_SCORE
    frequencies = counts / len(cells)
    entropy = -frequencies @ np.log(frequencies)
    return max(0.0, -np.log(np.sum(counts == 1) / len(cells)) - entropy)


def fit_rule_statistics(columns: Sequence[Column], cells: np.ndarray) -> Arrays:
    """Return each column's limits and novelty score, from `[row_count, column_count]` cells."""
    pairs = [
        (column, values[~np.isnan(values)]) for column, values in zip(columns, cells.T, strict=True)
    ]
    return {
        "possible_ranges": np.array(
            [column.find_possible_range(values) for column, values in pairs]
        ),
        "novelty_scores": np.array([_compute_novelty_score(*pair) for pair in pairs], np.float32),
    }


def compute_rule_scores(columns: Sequence[Column], statistics: Arrays, x: tf.Tensor) -> tf.Tensor:
    """Return the float32 `[batch_size, column_count]` nats that each cell adds to a row's score.

    A cell that is infinite, or an invalid date, adds infinity. A missing one adds nothing.
    """
    lower, upper = statistics["possible_ranges"].T
    is_impossible = (x < lower) | (x > upper)
    if (is_integer := np.array([c.is_discrete and not c.categories for c in columns])).any():
        is_impossible |= is_integer & (tf.abs(x - tf.math.rint(x)) > 1e-6)
    scores = IMPOSSIBLE_VALUE_SCORE * tf.cast(is_impossible, tf.float32)
    if (is_category := np.array([bool(column.categories) for column in columns])).any():
        scores = tf.where(is_category & (x < -0.5), statistics["novelty_scores"], scores)
    return tf.where(tf.math.is_inf(x), np.inf, scores)
