"""Parsing raw values as dates. An ambiguous order of day and month is an error."""

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.core.errors import format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.cell_errors import raise_cell_error
from nice_tf.data.date_formats import (
    ANY_DATE_PATTERN,
    DATE_FORMATS,
    ISO_DATE_FORMAT,
    NOT_A_TIME,
    convert_to_microseconds,
    derive_date_template,
    find_zoned,
    move_to_century,
)
from nice_tf.data.raw_values import coerce_dtype, is_numeric, subsample_rows
from nice_tf.data.time_zones import get_offset_table
from nice_tf.data.value_formats import normalize_text

_PROBE_SIZE = 20
"""A date format that parses none of this many distinct values is not tried on the rest."""


def to_date_strings(values: pd.Series) -> pd.Series:
    """Return the text to parse. A number such as 20230623.0 loses its fraction."""
    values = coerce_dtype(values)
    text = normalize_text(values)
    return text.str.removesuffix(".0") if is_numeric(values) else text


class DateParser:
    """Parses the chunks of one source. A format detected in one chunk applies to the later ones."""

    def __init__(self, source_name: str, read_options: ReadOptions) -> None:
        self._source_name = source_name
        self._options = read_options
        self._formats: dict[str, str] = {}

    def get_format(self, column_name: str) -> str:
        """Return the format detected for a column, or else `ISO_DATE_FORMAT`."""
        return self._formats.get(column_name, ISO_DATE_FORMAT)

    def derive_template(self, values: pd.Series) -> tuple[str, str]:
        """Apply `derive_date_template` to values that have been parsed; ("", "") without text."""
        if types.is_datetime64_any_dtype(coerce_dtype(values)):
            return "", ""
        text = to_date_strings(subsample_rows(values.dropna())).dropna()
        date_format = self.get_format(values.name)
        text = text[convert_to_microseconds(text, date_format) != NOT_A_TIME]
        return derive_date_template(text, date_format) if len(text) else ("", "")

    def parse_times(
        self, values: pd.Series, training_format: str, time_zone: str, min_year: int
    ) -> np.ndarray:
        """Return int64 microseconds in UTC, or `NOT_A_TIME`, given these fields of a column."""
        values = coerce_dtype(values)
        if types.is_datetime64_any_dtype(values):
            times, is_zoned = convert_to_microseconds(values), np.array(values.dt.tz is not None)
            is_missing = times == NOT_A_TIME
        else:
            text = to_date_strings(values)
            date_format = self._resolve_format(text, training_format)
            times = convert_to_microseconds(text, date_format)
            is_missing = times == NOT_A_TIME
            if (is_invalid := is_missing & text.notna().to_numpy()).any():
                problem = (
                    "is not a date, or not in the format of the other rows. "
                    f"Write dates as 2024-01-31, or pass {format_option('date_format')}."
                )
                raise_cell_error(self._source_name, values, is_invalid, problem)
            if "%y" in date_format:
                min_year = self._options.min_year or min_year
                times[~is_missing] = move_to_century(times[~is_missing], min_year)
            is_zoned = find_zoned(text) if time_zone else np.array(True)
        times[is_missing] = 0
        if time_zone:
            utc_times = get_offset_table(time_zone).convert_to_utc(times)
            times = np.where(is_zoned, times, utc_times)
        return np.where(is_missing, NOT_A_TIME, times)

    def _resolve_format(self, text: pd.Series, training_format: str) -> str:
        if date_format := self._formats.get(text.name):
            return date_format
        training_format = training_format or self._options.get_fallbacks().date_format or ""
        if training_format and not self._options.date_format:
            unique_text = text.dropna().drop_duplicates()
            is_parsed = convert_to_microseconds(unique_text, training_format) != NOT_A_TIME
            if len(unique_text) and is_parsed.all():
                return self._formats.setdefault(text.name, training_format)
        is_candidate = text.str.fullmatch(ANY_DATE_PATTERN) | bool(self._options.date_format)
        unique_text = text[is_candidate].dropna().drop_duplicates()
        times_by_format = self._try_formats(unique_text)
        if not times_by_format:
            return ISO_DATE_FORMAT
        failure_counts = {key: np.sum(item == NOT_A_TIME) for key, item in times_by_format.items()}
        best_format, *tied_formats = (
            key for key, count in failure_counts.items() if count == min(failure_counts.values())
        )
        for tied_format in tied_formats:
            best_times, tied_times = times_by_format[best_format], times_by_format[tied_format]
            is_ambiguous = (best_times != tied_times) & (best_times != NOT_A_TIME)
            if (is_ambiguous := is_ambiguous & (tied_times != NOT_A_TIME)).any():
                problem = (
                    "may have the day or the month first. Pass "
                    f"{format_option('date_format', best_format)} or "
                    f"{format_option('date_format', tied_format)}."
                )
                raise_cell_error(self._source_name, unique_text, is_ambiguous, problem)
        if tied_formats:  # A later chunk may tell them apart.
            return best_format
        return self._formats.setdefault(text.name, best_format)

    def _try_formats(self, text: pd.Series) -> dict[str, np.ndarray]:
        """Return `text` as microseconds under each format that parses some of it.

        The explicit format and ISO 8601 are unambiguous, so either ends the search.
        """
        explicit_format = self._options.date_format
        times_by_format = {}
        for date_format in (explicit_format, ISO_DATE_FORMAT) if explicit_format else DATE_FORMATS:
            if np.any(convert_to_microseconds(text.head(_PROBE_SIZE), date_format) != NOT_A_TIME):
                times_by_format[date_format] = convert_to_microseconds(text, date_format)
                if date_format in (ISO_DATE_FORMAT, explicit_format):
                    break
        return times_by_format
