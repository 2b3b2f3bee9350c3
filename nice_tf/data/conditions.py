"""Parsing and validating the values that a conditional model is conditioned on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.data.column_names import format_list, match_column_names
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns import UNKNOWN_CATEGORY, Column
from nice_tf.data.source import Given


def validate_condition(
    column: Column, raw_values: pd.Series, cells: np.ndarray, parser: ColumnParser
) -> None:
    """Raise `InputError` if a condition has an unknown category.

    Args:
        column: The condition.
        raw_values: Its values as the user gave them, `[row_count]`, for the message.
        cells: Its parsed values, float64 `[row_count]`.
        parser: The parser that produced `cells`.
    """
    if column.categories and (is_unknown := cells == UNKNOWN_CATEGORY).any():
        problem = f"is unknown. Use one of {format_list(column.categories)}."
        parser.raise_cell_error(raw_values, is_unknown, problem)


def parse_given(
    conditions: Sequence[Column], given: Given, row_count: int, *, allow_missing: bool = False
) -> np.ndarray:
    """Parse the `given` option.

    Args:
        conditions: The model's condition columns.
        given: For each of `conditions` by name, one value or `row_count` values.
        row_count: The number of rows to return.
        allow_missing: Whether a value may be missing.

    Returns:
        float64 cells, `[row_count, len(conditions)]`.

    Raises:
        InputError: If `given` does not have valid values for exactly these conditions.
    """
    given = dict(given or {})
    names = [column.name for column in conditions]
    option = format_option("given")
    if given and not names:
        raise InputError(
            f"This model has no condition, so it takes no {option}; got {format_list(list(given))}."
        )
    if len(given) != len(names):
        expected = format_option("given", dict.fromkeys(names, "VALUE"))
        raise InputError(f"This model is conditional: pass {expected}.")
    parser = ColumnParser(option)
    cells = np.empty((row_count, len(names)))
    for index, name in enumerate(match_column_names(names, list(given), option)):
        raw_values = pd.Series(np.ravel(given[name]).tolist(), name=name)
        if len(raw_values) not in (1, row_count):
            raise InputError(
                f"{len(raw_values):,} values of {name!r} were given for {row_count:,} rows."
            )
        column_cells = conditions[index].parse(raw_values, parser)
        if not allow_missing and (is_missing := np.isnan(column_cells)).any():
            parser.raise_cell_error(raw_values, is_missing, "is a condition. Provide a value.")
        validate_condition(conditions[index], raw_values, column_cells, parser)
        cells[:, index] = column_cells
    return cells
