"""Finding a column's atoms: the values that get a probability of their own instead of a density."""

from collections.abc import Callable

import numpy as np

from nice_tf.data.columns import Column

type AtomFinder = Callable[[Column, np.ndarray], np.ndarray]
"""A function like `find_atoms`."""

_MAX_GRID_SIZE = 32
_MIN_ROWS_PER_GRID_POINT = 10
_MAX_POINT_MASS_COUNT = 64
_MIN_ROW_COUNT, _MIN_ROW_FRACTION = 6, 0.001
_MIN_COUNT_RATIO = 3.0
_MIN_TOP_FRACTION, _MIN_TOTAL_FRACTION = 0.01, 0.1
"""A column whose point masses hold fewer rows gains more from the couplings than from atoms."""
_NEIGHBORHOOD_RADIUS = 3


def _find_point_masses(column: Column, cells: np.ndarray) -> np.ndarray:
    """Return the values that are much more frequent than the grid points around them."""
    values, counts = np.unique(cells, return_counts=True)
    radius = (_NEIGHBORHOOD_RADIUS + 0.5) * column.resolution
    cumulative = np.concatenate([[0], counts.cumsum()])
    start, stop = np.searchsorted(values, [values - radius, values + radius])
    expected = (cumulative[stop] - cumulative[start] - counts) / (2 * _NEIGHBORHOOD_RADIUS)
    is_frequent = counts >= max(_MIN_ROW_COUNT, _MIN_ROW_FRACTION * len(cells))
    is_frequent &= counts > _MIN_COUNT_RATIO * (expected + np.sqrt(expected))
    fractions = counts[is_frequent] / max(1, len(cells))
    if fractions.max(initial=0) < _MIN_TOP_FRACTION and fractions.sum() < _MIN_TOTAL_FRACTION:
        return np.empty(0)
    point_masses: list[float] = []
    for value in values[is_frequent][np.argsort(-counts[is_frequent], kind="stable")]:
        # Off the grid, two values' intervals can overlap. The more frequent one is kept.
        if all(abs(value - other) > 0.999 * column.resolution for other in point_masses):
            point_masses.append(value)
    return np.sort(point_masses[:_MAX_POINT_MASS_COUNT])


def find_atoms(column: Column, cells: np.ndarray) -> np.ndarray:
    """Return a column's atoms in ascending order.

    They are all categories; or every point of a small grid, such as the integers 0 to 9; or else
    the frequent exact values, such as zeros, caps and round prices. A date has none.

    Args:
        column: The column.
        cells: Its float64 training cells that are not missing.
    """
    if column.is_time:
        return np.empty(0)
    grid_size = round((column.maximum - column.minimum) / column.resolution) + 1
    has_enough_rows = column.is_discrete or len(cells) >= _MIN_ROWS_PER_GRID_POINT * grid_size
    if column.categories or (grid_size <= _MAX_GRID_SIZE and has_enough_rows):
        return column.minimum + column.resolution * np.arange(grid_size)
    return _find_point_masses(column, cells)
