"""Parsing raw values as numbers. An ambiguous decimal separator is an error."""

import contextlib
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from nice_tf.core import limits
from nice_tf.core.errors import format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.cell_errors import raise_cell_error
from nice_tf.data.raw_values import (
    coerce_dtype,
    estimate_numeric_fraction,
    is_numeric,
    subsample_rows,
)
from nice_tf.data.value_formats import NUMBER_PATTERNS, convert_to_numbers, normalize_text

_DECIMAL_SEPARATORS = {"point": ".", "comma": ",", None: None}


def _detect_decimal_separator(text: pd.Series) -> str | None:
    """Return the decimal separator under which more of `text` is numeric, or None for a tie."""
    point_count, comma_count = (text.str.fullmatch(NUMBER_PATTERNS[key]).sum() for key in ".,")
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def _find_typed_numbers(values: pd.Series) -> np.ndarray:
    """Return which of `values` are Python numbers, as among the text of a workbook's column."""
    if values.dtype != object:
        return np.zeros(len(values), bool)
    return np.array([type(value) in (int, float, Decimal) for value in values], bool)


class NumberParser:
    """Parses the chunks of one source. A format detected in one chunk applies to the later ones.

    Args:
        source_name: What messages call the source.
        field_separator: The field separator, if the source is a text file.
        read_options: Settings that the data does not determine.
    """

    def __init__(
        self, source_name: str, field_separator: str | None, read_options: ReadOptions
    ) -> None:
        self._source_name = source_name
        self._field_separator = field_separator
        self._explicit_separator = _DECIMAL_SEPARATORS[read_options.decimal]
        self._training_separator = _DECIMAL_SEPARATORS[read_options.get_fallbacks().decimal]
        self._detected_separators: dict[str, str] = {}
        self._assumed_separators: dict[str, str] = {}
        self._has_scanned_frame = False

    def detect_decimal_separators(self, frame: pd.DataFrame) -> None:
        """Record the decimal separator of each unambiguous column. Only the first call counts.

        These decide the columns that are ambiguous by themselves, such as one that holds `1,200`.
        """
        if self._has_scanned_frame:
            return
        self._has_scanned_frame = True
        for name, values in frame.items():
            sample = subsample_rows(values)
            sample = coerce_dtype(sample[~_find_typed_numbers(sample)])
            is_numeric_text = not is_numeric(sample) and estimate_numeric_fraction(sample) > 0.5
            if is_numeric_text and (separator := _detect_decimal_separator(normalize_text(sample))):
                self._detected_separators[name] = separator

    def get_decimal_separator(self, column_name: str) -> str | None:
        """Return the explicit separator, the column's own, or the one all other columns use."""
        detected_separators = set(self._detected_separators.values())
        return (
            self._explicit_separator
            or self._detected_separators.get(column_name)
            or self._assumed_separators.get(column_name)
            or (detected_separators.pop() if len(detected_separators) == 1 else None)
        )

    def parse_numbers(self, values: pd.Series) -> np.ndarray:
        """Return float64 numbers of magnitude up to `limits.MAX_MAGNITUDE`; NaN where missing."""
        coerced_values = coerce_dtype(values)
        if is_numeric(coerced_values):
            numbers = coerced_values.to_numpy(np.float64, na_value=np.nan)
        elif (is_typed := _find_typed_numbers(values)).any():
            numbers = np.empty(len(values))
            numbers[is_typed] = list(map(float, coerced_values[is_typed]))
            numbers[~is_typed] = self._parse_strings(coerced_values[~is_typed])
        else:
            numbers = self._parse_strings(coerced_values.astype("str"))
        if (is_too_large := np.abs(numbers) > limits.MAX_MAGNITUDE).any():
            problem = f"is infinite or beyond {limits.MAX_MAGNITUDE:g}. Correct or clear the cell."
            raise_cell_error(self._source_name, values, is_too_large, problem)
        return np.asarray(numbers)

    def _parse_strings(self, values: pd.Series) -> np.ndarray:
        separator = self.get_decimal_separator(values.name)
        if separator == "." or not values.str.contains(".", regex=False).any():
            with contextlib.suppress(pa.ArrowInvalid):  # The fast path, for plain numbers.
                array = pa.array(values.mask(values == "")).cast(pa.float64())
                return np.asarray(array.to_numpy(zero_copy_only=False))
        text = normalize_text(values)
        numbers = convert_to_numbers(text, self._resolve_decimal_separator(text))
        if (is_invalid := np.isnan(numbers) & text.notna().to_numpy()).any():
            problem = (
                "is not a number. Correct or clear the cell, or remove the row if it is not data, "
                "such as a row of units. For a text column, train with "
                f"{format_option('kind', {values.name: 'category'})}."
            )
            raise_cell_error(self._source_name, values, is_invalid, problem)
        return numbers

    def _resolve_decimal_separator(self, text: pd.Series) -> str:
        is_known = self._explicit_separator or text.name in self._detected_separators
        if not is_known and (separator := _detect_decimal_separator(text)):
            self._detected_separators[text.name] = separator
        if separator := self.get_decimal_separator(text.name):
            return separator
        is_ambiguous = text.str.contains("[.,]") & text.str.fullmatch(NUMBER_PATTERNS["."])
        if not is_ambiguous.any():
            return "."
        if not (separator := self._assume_decimal_separator(text)):
            problem = (
                "may have a decimal separator or a thousands separator. Pass "
                f"{format_option('decimal', 'point')} or {format_option('decimal', 'comma')}."
            )
            raise_cell_error(self._source_name, text, is_ambiguous, problem)
        return self._assumed_separators.setdefault(text.name, separator)

    def _assume_decimal_separator(self, text: pd.Series) -> str | None:
        """Return the separator of a column of values such as `1.234`, or None if it is in doubt."""
        has_comma = text.str.contains(",", regex=False).any()
        if has_comma or self._field_separator == ";" or self._detected_separators:
            return self._training_separator
        if self._training_separator:  # After a decimal comma, the file may be the run's own output.
            return "." if self._training_separator == "." else None
        # Commas between fields go with decimal points. But 950 beside 1.020 shows grouping, since a
        # fixed format would give 950.000.
        is_grouped = text.str.fullmatch("[0-9]{3}").any()
        return "." if self._field_separator in (",", None) and not is_grouped else None
