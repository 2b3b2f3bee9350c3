"""Inspecting a column's raw values, in whichever dtype the source provides them."""

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.data.value_formats import NUMBER_PATTERNS, normalize_text

MAX_EXACT_INTEGER = 2**53
_NESTED_TYPES = (list, tuple, set, dict, bytes, bytearray, np.ndarray)
_MAX_SUBSAMPLE_SIZE = 5000


def is_numeric(values: pd.Series) -> bool:
    """Return whether the dtype of `values` is a real number type other than boolean."""
    return bool(types.is_any_real_numeric_dtype(values) and not types.is_bool_dtype(values))


def has_long_integers(values: pd.Series) -> bool:
    """Return whether integer `values` exceed those that float64 holds exactly."""
    if not types.is_integer_dtype(values) or values.isna().all():
        return False
    return max(int(values.max()), -int(values.min())) > MAX_EXACT_INTEGER


def find_nested_values(values: pd.Series) -> np.ndarray:
    """Return which of `values` are collections or binary data."""
    if values.dtype.kind not in "OSV" or isinstance(values.dtype, pd.StringDtype):
        return np.zeros(len(values), bool)
    if isinstance(values.dtype, pd.CategoricalDtype):
        is_nested = find_nested_values(values.cat.categories.to_series())
        return np.asarray(np.append(is_nested, False)[values.cat.codes])
    if types.infer_dtype(values) == "string":
        return np.zeros(len(values), bool)
    return np.array([isinstance(value, _NESTED_TYPES) for value in values], bool)


def coerce_dtype(values: pd.Series) -> pd.Series:
    """Return `values` with a numeric, datetime or string dtype. Integers stay exact."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = coerce_dtype(values.cat.categories.to_series())
        levels = levels.convert_dtypes() if types.is_integer_dtype(levels) else levels
        array = levels.array.take(values.cat.codes.to_numpy(), allow_fill=True)
        return pd.Series(array, values.index, name=values.name)
    if values.dtype == object and types.infer_dtype(values) == "integer":
        try:
            return values.astype("Int64")
        except OverflowError, TypeError:
            return values.astype("str")
    values = values.infer_objects()
    if is_numeric(values) or types.is_datetime64_any_dtype(values):
        return values
    return values.astype("str")


def to_category_strings(values: pd.Series) -> pd.Series:
    """Return `values` as strings, with NaN for empty ones. All but a Categorical are stripped."""
    text = coerce_dtype(values).astype("str")
    if not isinstance(values.dtype, pd.CategoricalDtype):
        text = text.str.strip()
    return text.mask(text == "")


def subsample_rows(values: pd.Series, max_count: int = _MAX_SUBSAMPLE_SIZE) -> pd.Series:
    """Return evenly spaced rows of `values`: enough to detect a format, and cheap to match."""
    return values.iloc[:: len(values) // max_count + 1]


def estimate_numeric_fraction(values: pd.Series) -> float:
    """Return the fraction of non-missing `values` with a number's syntax; 1 if all are missing."""
    text = normalize_text(subsample_rows(values.dropna())).dropna()
    pattern = "|".join(NUMBER_PATTERNS.values())
    return float(text.str.fullmatch(pattern).mean()) if len(text) else 1.0
