"""Encoding a model's condition cells as the features that its couplings read."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.data.columns import UNKNOWN_CATEGORY, Column


def count_one_hot_features(conditions: Sequence[Column]) -> int:
    """Return the number of features, with one for each category and for each numeric column."""
    return sum(len(column.categories) or 1 for column in conditions)


def encode_one_hot(cells: tf.Tensor, column: Column) -> tf.Tensor:
    """Map float64 `[batch_size, 1]` category indices to float32 `[batch_size, category_count]`."""
    return tf.cast(tf.equal(cells, np.arange(len(column.categories), dtype=float)), tf.float32)


def is_known_value(cells: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    """Return whether each of the float64 `[batch_size, columns]` cells is finite and not unseen."""
    lower_bounds = np.array([-0.5 if column.categories else -np.inf for column in columns])
    return tf.math.is_finite(cells) & (cells >= lower_bounds)


def mark_new_categories(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """A retrained model appends its new categories, so the other indices are the same."""
    limits = np.array([len(column.categories) or np.inf for column in columns]) - 0.5
    return np.where(cells > limits, UNKNOWN_CATEGORY, cells)
