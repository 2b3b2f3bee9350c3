"""The kinds of columns, and telling numbers, dates, codes and identifiers apart."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns.base import Column
from nice_tf.data.columns.category import CategoryColumn
from nice_tf.data.columns.date import DateColumn
from nice_tf.data.columns.number import ContinuousColumn, WholeColumn
from nice_tf.data.date_formats import ANY_DATE_PATTERN, COMPACT_DATE_PATTERN
from nice_tf.data.date_parser import to_date_strings
from nice_tf.data.raw_values import (
    MAX_EXACT_INTEGER,
    coerce_dtype,
    estimate_numeric_fraction,
    has_long_integers,
    is_numeric,
    subsample_rows,
    to_category_strings,
)
from nice_tf.data.value_formats import normalize_text

COLUMN_CLASSES: dict[str, type[Column]] = {
    cls.kind: cls for cls in (ContinuousColumn, WholeColumn, CategoryColumn, DateColumn)
}

_IDENTIFIER_NAME_PATTERN = re.compile(
    r"(^|[\W_])(?i:id|uuid|key|index)$|[a-z](Id|ID)$|^Unnamed: 0$"
)
_DATE_NAME_PATTERN = re.compile(r"(^|[\W_])(?i:date|datum|day|when|born)($|[\W_])|[a-z]Date$")
_NUMBER_WITH_UNIT_PATTERN = r"[-+(]?[$€£¥] ?[-+]?[0-9][0-9.,]*\)?|[-+]?[0-9][0-9.,]* ?[^0-9]{1,8}"
_MAX_LOW_CARDINALITY = 20
"""A column with up to this many unique values is never taken for an identifier."""

_SERIAL_DATE_RANGE = (18_264, 54_789)  # A spreadsheet's numbers for the years 1950 and 2050.


def _make_identifier_error(name: str, reason: str, kind: str) -> InputError:
    return InputError(
        f"Column {name!r} looks like an identifier or free text: {reason}. Exclude it with "
        f"{format_option('drop', name)}, or keep it with {format_option('kind', {name: kind})}."
    )


def _has_too_many_categories(text: pd.Series) -> bool:
    return bool(
        text.nunique() > min(limits.MAX_CATEGORY_COUNT, max(_MAX_LOW_CARDINALITY, len(text) / 2))
    )


def _find_code_evidence(values: pd.Series, numbers: np.ndarray) -> str | None:
    """Return what `values` would lose as `numbers`, or None if they lose nothing."""
    if is_numeric(values):
        return "integers that are too long for float64" if has_long_integers(values) else None
    if not np.any(numbers % 1 > 0):
        text = to_category_strings(values)
        if (has_zero := text.str.fullmatch("0[0-9]+")).any():
            return f"leading zeros, as in {text[has_zero].iloc[0]!r}"
        is_long = np.abs(numbers) >= MAX_EXACT_INTEGER
        if is_long.any() and text[is_long].str.fullmatch("[-+]?[0-9]+").all():
            return "integers that are too long for float64"
    elif len(pd.unique(numbers)) <= _MAX_LOW_CARDINALITY:
        counts = to_category_strings(values).value_counts()
        versions = counts[counts > 1].index
        for text in versions[versions.str.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+")]:
            if text.rstrip("0") in versions:
                return f"both {text.rstrip('0')!r} and {text!r}"
    return None


def _reject_non_measurements(name: str, integers: np.ndarray) -> None:
    """Raise `InputError` if `integers` look like row numbers, keys or serial dates."""
    if _MAX_LOW_CARDINALITY < len(integers) == len(np.unique(integers)):
        is_row_number = np.ptp(integers) == len(integers) - 1 and integers.min() in (0, 1)
        if is_row_number or _IDENTIFIER_NAME_PATTERN.search(name):
            raise _make_identifier_error(name, "every row has a different integer", "whole")
    first, last = _SERIAL_DATE_RANGE
    is_serial = len(integers) and first <= integers.min() and integers.max() <= last
    if is_serial and _DATE_NAME_PATTERN.search(name):
        raise InputError(
            f"Column {name!r} looks like a spreadsheet's serial dates, such as {integers[0]:.0f}. "
            f"Format them as dates, or keep them with {format_option('kind', {name: 'whole'})}."
        )


def _infer_numeric_class(
    values: pd.Series, numbers: np.ndarray, *, has_named_columns: bool
) -> tuple[type[Column], list[str]]:
    name, present_numbers = values.name, numbers[~np.isnan(numbers)]
    cls = ContinuousColumn if np.any(present_numbers % 1) else WholeColumn
    if evidence := _find_code_evidence(values, numbers):
        if _has_too_many_categories(to_category_strings(values).dropna()):
            raise _make_identifier_error(name, f"it has many values, with {evidence}", cls.kind)
        return CategoryColumn, [
            f"Column {name!r} has {evidence}, so its values are codes "
            f"(see {format_option('kind', {name: cls.kind})})."
        ]
    if cls.is_discrete and has_named_columns:
        _reject_non_measurements(name, present_numbers)
    return cls, []


def _infer_text_class(text: pd.Series, parser: ColumnParser) -> type[Column]:
    if normalize_text(text).dropna().str.fullmatch(ANY_DATE_PATTERN).mean() > 0.5:
        return DateColumn
    unique_count = text.nunique()
    if unique_count > _MAX_LOW_CARDINALITY / 2:
        has_unit = text.str.fullmatch(_NUMBER_WITH_UNIT_PATTERN)
        if has_unit.mean() > 0.9:
            problem = "is a number with a unit. Keep only the number in the cells."
            parser.raise_cell_error(text, has_unit, problem)
    if _has_too_many_categories(text):
        reason = f"{unique_count:,} different values in {len(text):,} rows"
        raise _make_identifier_error(text.name, reason, "category")
    return CategoryColumn


def _has_compact_dates(values: pd.Series) -> bool:
    text = to_date_strings(subsample_rows(values.dropna(), 200)).dropna()
    return bool(len(text)) and text.str.fullmatch(COMPACT_DATE_PATTERN).mean() > 0.9


def infer_column_class(
    sample: pd.Series, parser: ColumnParser, *, has_named_columns: bool
) -> tuple[type[Column], list[str]]:
    """Return the class for a `sample` of raw values, and a note if its numbers are codes."""
    values = coerce_dtype(sample)
    if types.is_datetime64_any_dtype(values):
        return DateColumn, []
    if isinstance(sample.dtype, pd.CategoricalDtype):
        return CategoryColumn, []
    if has_named_columns and _has_compact_dates(values):
        return DateColumn, []
    if is_numeric(values) or estimate_numeric_fraction(values) > 0.5:
        numbers = parser.numbers.parse_numbers(sample)
        return _infer_numeric_class(values, numbers, has_named_columns=has_named_columns)
    return _infer_text_class(to_category_strings(values).dropna(), parser), []
