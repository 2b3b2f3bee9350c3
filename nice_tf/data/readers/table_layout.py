"""Detecting where the table starts in a text file or a sheet, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.source import make_placeholder_names
from nice_tf.data.value_formats import MISSING_VALUE_TOKENS, is_number_or_date, normalize_name

SAMPLE_RECORD_COUNT = 200
"""How many leading records suffice to detect a layout."""

Record = tuple[int, list[str]]
"""The 1-based line on which a record ends, and its fields as written."""


@dataclass(frozen=True)
class TableLayout:
    """Where a table is among the records of a file.

    Attributes:
        column_names: The names in the header, with placeholders for absent ones.
        has_header: Whether the last record of `heading` is a header.
        heading: The records above the data, as written.
        first_data_line: Records that end before this 1-based line are not data.
    """

    column_names: list[str]
    has_header: bool
    heading: list[list[str]]
    first_data_line: int

    def list_notes(self, source_name: str) -> list[str]:
        """Return messages on what was skipped or assumed."""
        notes = []
        if skipped_count := len(self.heading) - self.has_header:
            notes.append(f"Skipped {skipped_count} lines above the table in {source_name}.")
        if not self.has_header:
            option = format_option("header")
            notes.append(f"{source_name} has no header, so its first row is data (see {option}).")
        return notes


def count_nonempty(fields: Sequence[str]) -> int:
    """Return the number of `fields` that hold more than whitespace."""
    return sum(bool(field.strip()) for field in fields)


def _drop_missing(fields: Sequence[str]) -> list[str]:
    return [field for field in fields if field.lower() not in MISSING_VALUE_TOKENS]


def _is_consecutive_integers(fields: list[str]) -> bool:
    """Return whether `fields` are indices or years, such as 0, 1, 2, 3 or 2019, 2020."""
    if not fields or not all(re.fullmatch("[0-9]{1,4}", field) for field in fields):
        return False
    numbers = list(map(int, fields))
    first, count = numbers[0], len(numbers)
    is_plausible = (first == 0 and count > 3) or (first > 1800 and count > 1)
    return is_plausible and numbers == list(range(first, first + count))


class _HeaderDetector:
    """Classifies a file's leading rows, which must be stripped and of equal width.

    Without `expects_header`, a row that could be either a header or data is data.
    """

    def __init__(self, rows: list[list[str]], *, expects_header: bool) -> None:
        self._expects_header = expects_header
        self._rows = rows
        self._width = len(rows[0])
        # The second half is assumed to be data.
        self._data_columns = list(map(_drop_missing, zip(*rows[len(rows) // 2 :], strict=True)))
        self._numeric_or_date_indices = [
            index
            for index, fields in enumerate(self._data_columns)
            if 2 * sum(map(is_number_or_date, fields)) > len(fields)
        ]

    def find_table_start(self, has_header: bool | None) -> tuple[int, bool]:
        """Return the index of the table's first row, and whether that row is a header."""
        field_counts = list(map(count_nonempty, self._rows))
        dense_rows = [index for index, count in enumerate(field_counts) if 2 * count > self._width]
        start = dense_rows[0] if dense_rows else 0
        if has_header is False or (has_header is None and not self._is_header(start)):
            # Rows with many missing values may come first, but a title is not one of them.
            return next(filter(self._is_data, range(start)), start), False
        # A row of group names or export details has fewer fields than the header below it.
        for index in dense_rows[1:3]:
            if self._is_header(index) and field_counts[index] > field_counts[start]:
                start = index
        return start, True

    def _select_numeric_or_date_fields(self, row_index: int) -> list[str]:
        return [self._rows[row_index][index] for index in self._numeric_or_date_indices]

    def _is_data(self, row_index: int) -> bool:
        has_value = any(self._select_numeric_or_date_fields(row_index))
        return has_value and not self._is_header(row_index)

    def _is_header(self, row_index: int) -> bool:
        if not self._numeric_or_date_indices:  # Among text, a name never recurs in its column.
            return self._expects_header and not any(
                name and name == field
                for later_row in self._rows[row_index + 1 :]
                for name, field in zip(self._rows[row_index], later_row, strict=True)
            )
        fields = _drop_missing(self._select_numeric_or_date_fields(row_index))
        values = list(filter(is_number_or_date, fields))
        if self._expects_header and _is_consecutive_integers(values):
            return True
        if self._expects_header and values == list(map(str, range(self._width))):  # pandas' names.
            return any(not field.isdigit() for column in self._data_columns for field in column)
        return 2 * len(values) <= len(fields) and len(values) < len(fields)


def find_known_header(rows: list[list[str]], known_names: Sequence[str]) -> int:
    """Return the index of the row with the most of `known_names` if over half, or else -1."""
    keys = set(map(normalize_name, known_names))
    match_counts = [len(keys.intersection(map(normalize_name, row))) for row in rows]
    return match_counts.index(max(match_counts)) if 2 * max(match_counts) > len(keys) else -1


def detect_layout(
    source_name: str,
    records: Sequence[Record],
    read_options: ReadOptions,
    known_names: Sequence[str],
    *,
    min_width: int = 1,
) -> TableLayout:
    """Detect a table's layout from its leading records.

    Args:
        source_name: What messages call the source.
        records: Up to `SAMPLE_RECORD_COUNT` records.
        read_options: Its `header` overrides detection.
        known_names: Column names that the header is expected to hold.
        min_width: The number of columns that are known to hold a value further down.

    Raises:
        InputError: If there is no value, or there are too many columns.
    """
    rows = [[field.strip() for field in fields] for _, fields in records]
    if not any(map(any, rows)):
        raise InputError(f"{source_name} is empty.")
    modal_width = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
    if modal_width > limits.MAX_COLUMN_COUNT + 1:
        raise InputError(
            f"{source_name} has {modal_width:,} columns; the limit is {limits.MAX_COLUMN_COUNT:,}."
        )
    rows = [[*row[:modal_width], *[""] * (modal_width - len(row))] for row in rows]
    widths = (index + 1 for row in rows for index, field in enumerate(row) if field)
    width = max([min_width, *widths])
    rows = [row[:width] for row in rows]

    has_header = None if read_options.header is None else read_options.header == "yes"
    if has_header is not False and (start := find_known_header(rows, known_names)) != -1:
        has_header = True
    else:
        detector = _HeaderDetector(rows, expects_header=read_options.get_fallbacks().header != "no")
        start, has_header = detector.find_table_start(has_header)

    if has_header:
        pairs = zip(rows[start], make_placeholder_names(width), strict=True)
        column_names = [name or placeholder for name, placeholder in pairs]
    else:  # One empty column at the end is a trailing separator.
        column_names = make_placeholder_names(max(width, modal_width - 1))
    heading = [fields for _, fields in records[: start + has_header]]
    return TableLayout(column_names, has_header, heading, records[start][0] + has_header)
