"""The state that the columns of one source share while they parse their raw values."""

from typing import NoReturn

import numpy as np
import pandas as pd

from nice_tf.core.errors import format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.cell_errors import raise_cell_error
from nice_tf.data.date_parser import DateParser
from nice_tf.data.number_parser import NumberParser
from nice_tf.data.raw_values import find_nested_values


class ColumnParser:
    """Holds the number and date formats that were detected in one source.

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
