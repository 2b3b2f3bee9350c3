"""Choosing the rows that the report shows, and the conditions that it samples under."""

import numpy as np

from nice_tf.data.schema import Batch, Schema
from nice_tf.data.splits import DataSplits

_SWEEP_POINT_COUNT = 16


def select_held_out_rows(splits: DataSplits, count: int) -> Batch:
    """Return up to about `count` test rows, or validation rows if there is no test split."""
    return splits.test.sample(count) if len(splits.test) else splits.validation.take(slice(count))


def select_conditions(schema: Schema, splits: DataSplits | None) -> np.ndarray:
    """Return float64 `[row_count, condition_count]` cells to sample under.

    They are those of the validation rows, or without `splits` a sweep over each column's range.
    """
    if splits is not None:
        return splits.validation.condition
    cells = np.empty((_SWEEP_POINT_COUNT, len(schema.conditions)))
    for index, column in enumerate(schema.conditions):
        sweep = np.linspace(column.minimum, column.maximum, _SWEEP_POINT_COUNT)
        cells[:, index] = np.rint(sweep / column.resolution) * column.resolution
    return cells
