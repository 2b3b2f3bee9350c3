"""Parsing a column's raw values as numbers, dates or categories."""

from typing import NoReturn, Self

import numpy as np
import pandas as pd

from nice_tf.core.errors import format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.categories import encode_categories
from nice_tf.data.cell_errors import raise_cell_error
from nice_tf.data.date_parser import DateParser
from nice_tf.data.number_parser import NumberParser
from nice_tf.data.raw_values import find_nested_values, to_category_strings
from nice_tf.data.schema import Column
from nice_tf.data.source import TableSource


class ColumnParser:
    """Parses the chunks of one source.

    Args:
        source_name: What messages call the source.
        field_separator: The field separator, if the source is a text file.
        read_options: Settings that the data does not determine.
    """

    def __init__(
        self,
        source_name: str,
        field_separator: str | None = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        self._source_name = source_name
        self.numbers = NumberParser(source_name, field_separator, read_options or ReadOptions())
        self.dates = DateParser(source_name, read_options or ReadOptions())

    @classmethod
    def from_source(cls, source: TableSource, read_options: ReadOptions) -> Self:
        """Return a parser for `source` that applies the formats in `read_options`."""
        return cls(source.name, source.separator, read_options)

    def raise_cell_error(self, values: pd.Series, is_invalid: np.ndarray, problem: str) -> NoReturn:
        """Call `cell_errors.raise_cell_error` for this source."""
        raise_cell_error(self._source_name, values, is_invalid, problem)

    def validate_scalars(self, values: pd.Series) -> None:
        """Raise `InputError` if one of `values` is a list, a struct or binary data."""
        if (is_nested := find_nested_values(values)).any():
            problem = (
                "is a list, a struct or binary data. Split it into columns of numbers or text, or "
                f"train with {format_option('drop', values.name)}."
            )
            self.raise_cell_error(values, is_nested, problem)

    def parse_column(
        self, values: pd.Series, column: Column, *, is_trained: bool = True
    ) -> np.ndarray:
        """Parse `values` as cells of `column`, or raise `InputError` at the first invalid one.

        Args:
            values: Raw values, named for their column.
            column: The column that they belong to.
            is_trained: Whether the range of `column` is final.

        Returns:
            float64 `[row_count]`: NaN for a missing value, `UNKNOWN_CATEGORY` for a new category.
        """
        self.validate_scalars(values)
        if column.kind == "date":
            return self.dates.parse_dates(values, column)
        if column.is_text:
            return encode_categories(to_category_strings(values), column)
        if column.categories:
            return encode_categories(pd.Series(self.numbers.parse_numbers(values)), column)
        return self.numbers.parse_numbers(values, column if is_trained else None)
