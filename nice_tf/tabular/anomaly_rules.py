"""What makes a cell unusual whatever the rest of its row: impossible values and new categories."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.data.schema import Column
from nice_tf.models.flow_model import Arrays

IMPOSSIBLE_VALUE_SCORE = 1e4
"""In nats."""

_MIN_LIMIT_ROW_COUNT, _MIN_LIMIT_FRACTION = 8, 0.002
_PAST_HORIZON_DAYS, _FUTURE_HORIZON_DAYS = 365.0, 3650.0


def _find_limits(column: Column, cells: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest cell that is possible."""
    if column.kind == "date":  # Time moves on, but not by a century.
        half_span = (column.maximum - column.minimum) / 2
        return (
            column.minimum - max(half_span, _PAST_HORIZON_DAYS),
            column.maximum + max(half_span, _FUTURE_HORIZON_DAYS),
        )
    if column.categories or not len(cells):
        return -np.inf, np.inf
    # An extreme that many rows hold is a floor or a cap.
    threshold = min(len(cells), max(_MIN_LIMIT_ROW_COUNT, _MIN_LIMIT_FRACTION * len(cells)))
    minimum, maximum = cells.min(), cells.max()
    has_floor, has_cap = (np.sum(cells == end) >= threshold for end in (minimum, maximum))
    lower = minimum if has_floor else 0.0 if minimum >= 0 else -np.inf
    upper = maximum if has_cap else 0.0 if maximum <= 0 else np.inf
    margin = 1e-9 * max(abs(minimum), abs(maximum)) if column.is_constant else column.resolution / 2
    return lower - margin, upper + margin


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
        "possible_ranges": np.array([_find_limits(*pair) for pair in pairs]),
        "novelty_scores": np.array([_compute_novelty_score(*pair) for pair in pairs], np.float32),
    }


def compute_rule_scores(columns: Sequence[Column], statistics: Arrays, x: tf.Tensor) -> tf.Tensor:
    """Return the float32 `[batch_size, column_count]` nats that each cell adds to a row's score.

    A cell that is infinite, or an invalid date, adds infinity. A missing one adds nothing.
    """
    lower, upper = statistics["possible_ranges"].T
    is_impossible = (x < lower) | (x > upper)
    if (is_integer := np.array([column.kind == "whole" for column in columns])).any():
        is_impossible |= is_integer & (tf.abs(x - tf.math.rint(x)) > 1e-6)
    scores = IMPOSSIBLE_VALUE_SCORE * tf.cast(is_impossible, tf.float32)
    if (is_category := np.array([bool(column.categories) for column in columns])).any():
        scores = tf.where(is_category & (x < -0.5), statistics["novelty_scores"], scores)
    return tf.where(tf.math.is_inf(x), np.inf, scores)
