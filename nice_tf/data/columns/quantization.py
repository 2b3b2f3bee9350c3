"""Inferring the interval that each recorded value stands for.

Training dequantizes each value over its interval, which bounds the density at repeated values.
"""

import numpy as np

from nice_tf.data.time_zones import MICROSECONDS_PER_DAY

_TIME_UNITS = (MICROSECONDS_PER_DAY, 3600 * 10**6, 60 * 10**6, *(10**n for n in range(6, -1, -1)))
_MAX_GRID_ERROR = 0.05
"""The largest distance from a grid point, in grid steps, that counts as rounding error."""
_MAX_OFF_GRID_FRACTION = 0.05


def _compute_grid_error(values: np.ndarray, step: float, origin: float) -> np.ndarray:
    """Return each value's distance from the nearest grid point, in steps."""
    positions = (values - origin) / step
    return np.abs(positions - np.rint(positions))


def is_off_grid(values: np.ndarray, step: float, origin: float) -> bool:
    """Return whether more than a few of the finite `values` lie between the points of a grid."""
    is_between = _compute_grid_error(values, step, origin) > _MAX_GRID_ERROR
    return bool(np.mean(is_between) > _MAX_OFF_GRID_FRACTION)


def infer_quantization_grid(values: np.ndarray) -> tuple[float, float]:
    """Return the step and the origin of the coarsest grid that nearly all values lie on.

    Args:
        values: Finite float64 `[row_count]`.

    Returns:
        `(step, origin)` in the unit of `values`. For values on no grid, the step is about a
        millionth of their interdecile range.
    """
    unique_values = np.unique(values)
    if len(unique_values) < 2:
        return 1.0, 0.0
    value_range, max_magnitude = np.ptp(unique_values), float(np.abs(values).max())
    first_decile, last_decile = np.quantile(unique_values, [0.1, 0.9])
    min_step = max((last_decile - first_decile) * 1e-6, max_magnitude * 1e-14, 1e-100)
    # Values that were stored as float32 lie slightly off their grid.
    is_float32 = max_magnitude < 1e38 and np.all(values.astype(np.float32) == values)
    rounding_error = np.abs(values) * (1.2e-7 if is_float32 else 1e-15)

    def compute_on_grid_fraction(step: float, origin: float) -> float:
        tolerance = np.minimum(_MAX_GRID_ERROR, 1e-4 + 2 * rounding_error / step)
        return float(np.mean(_compute_grid_error(values, step, origin) <= tolerance))

    min_difference = float(np.diff(unique_values).min())
    step_count = round(min(value_range / min_difference, 1e15))
    has_repeats = len(unique_values) < len(values)
    for step in (float(f"{min_difference:.3g}"), value_range / step_count):
        for origin in (0.0, float(unique_values[0])):
            if step >= min_step and has_repeats and compute_on_grid_fraction(step, origin) == 1:
                return float(step), origin
    min_exponent = np.floor(np.log10(min_step))
    for exponent in range(int(np.log10(value_range)), int(min_exponent), -1):
        step = 10.0**exponent
        # Without the test on unique values, a column of mostly zeros would lie on every grid.
        unique_fraction = np.mean(_compute_grid_error(unique_values, step, 0.0) < _MAX_GRID_ERROR)
        if compute_on_grid_fraction(step, 0.0) >= 0.95 and unique_fraction > 0.5:
            return step, 0.0
    return float(10.0**min_exponent), 0.0


def infer_date_grid(days: np.ndarray, local_times: np.ndarray) -> tuple[float, float]:
    """Return the longest unit that divides all local times, and the grid's origin, in days.

    Args:
        days: float64 `[row_count]` cells.
        local_times: The same times as `datetime64[us]`, in their own zone.
    """
    times = local_times.view(np.int64)
    unit = next(unit for unit in _TIME_UNITS if not np.any(times % unit))
    utc_time = round(days[0] * MICROSECONDS_PER_DAY)
    return unit / MICROSECONDS_PER_DAY, (utc_time - int(times[0])) % unit / MICROSECONDS_PER_DAY
