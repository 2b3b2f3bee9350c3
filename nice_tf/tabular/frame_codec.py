"""Converting between a table as the user has it and a model's float64 matrix of cells."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.data.column_names import format_list, match_column_names
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.conditions import validate_condition
from nice_tf.data.date_formats import convert_to_local_times, convert_to_timestamps, format_times
from nice_tf.data.schema import Batch, Column, TableSchema
from nice_tf.data.source import TableSource


def match_source_columns(schema: TableSchema, source: TableSource) -> list[str]:
    """Return the source's name for each of `schema.columns`, matched by name or else by index."""
    if source.has_named_columns and (
        schema.has_named_columns or set(schema.names) <= set(source.header)
    ):
        return match_column_names(schema.names, source.header, source.name)
    header = [name for name in source.header if name not in source.index_names]
    if len(header) == len(schema.header):
        return [header[schema.header.index(name)] for name in schema.names]
    if len(header) == len(schema.columns):
        return header
    raise InputError(
        f"{source.name} has {len(header)} columns, but the model has "
        f"{len(schema.columns)}: {format_list(schema.names)}."
    )


def validate_conditions(
    schema: TableSchema, frame: pd.DataFrame, cells: np.ndarray, parser: ColumnParser
) -> None:
    """Apply `validate_condition` to each condition. `frame` and `cells` have `schema.columns`."""
    for index in schema.condition_indices:
        validate_condition(schema.columns[index], frame.iloc[:, index], cells[:, index], parser)


def iter_encoded_frames(
    schema: TableSchema, source: TableSource, parser: ColumnParser
) -> Iterator[tuple[pd.DataFrame, Batch]]:
    """Yield each raw chunk of `source`, with all its columns, and its cells for a trained model."""
    source_names = match_source_columns(schema, source)
    for raw_frame in source.iter_chunks():
        frame = raw_frame[source_names]
        parser.numbers.detect_decimal_separators(frame)
        cells = np.empty(frame.shape)
        for index, column in enumerate(schema.columns):
            cells[:, index] = parser.parse_column(frame.iloc[:, index], column)
        validate_conditions(schema, frame, cells, parser)
        yield raw_frame, schema.to_batch(cells)


def _decode_categories(column: Column, cells: np.ndarray) -> np.ndarray:
    categories = np.array(column.categories, object if column.is_text else float)
    if set(column.categories) <= {"True", "False"}:
        categories = categories == "True"
    elif not column.is_text and not np.any((categories % 1 > 0) | (abs(categories) >= 2**63)):
        categories = categories.astype(np.int64)
    return np.asarray(categories[np.clip(np.rint(cells), 0, column.maximum).astype(np.intp)])


def decode_cells(column: Column, cells: np.ndarray) -> np.ndarray:
    """Convert cells to the user's values: local times, categories, integers or floats.

    Args:
        column: The column that `cells` belong to.
        cells: float64 `[row_count]`, with no missing value.
    """
    if column.kind == "date":
        return convert_to_local_times(cells, column)
    if column.categories:
        return _decode_categories(column, cells)
    fits_int64 = column.kind == "whole" and max(-column.minimum, column.maximum) < 2**63
    return cells.astype(np.int64) if fits_int64 and not np.any(cells % 1) else cells


def decode_series(column: Column, cells: np.ndarray) -> pd.Series:
    """Like `decode_cells`, but dates carry their time zone."""
    if column.kind == "date":
        return convert_to_timestamps(cells, column)
    return pd.Series(decode_cells(column, cells))


def to_frame(schema: TableSchema, cells: np.ndarray) -> pd.DataFrame:
    """Apply `decode_series` to each column of float64 `[row_count, column_count]` cells."""
    return pd.DataFrame(
        {
            column.name: decode_series(column, cells[:, index])
            for index, column in enumerate(schema.columns)
        }
    )


def format_date_columns(schema: TableSchema, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with its timestamps as text, in the formats of the training file."""
    frame = frame.copy()
    for column in schema.columns:
        if column.date_template and column.name in frame:
            frame[column.name] = format_times(frame[column.name], column.date_template)
    return frame


def format_cells(column: Column, cells: np.ndarray) -> np.ndarray:
    """Return float64 `[row_count]` cells as strings, with "" for a missing value."""
    is_present, text = ~np.isnan(cells), np.full(len(cells), "", object)
    values = decode_series(column, cells[is_present])
    template = column.date_template
    text[is_present] = format_times(values, template) if template else values.astype("str")
    return text


def describe_column(column: Column) -> str:
    """Return a column's kind with its categories or range, such as `whole, 1 to 9`."""
    if column.categories:
        kind = "constant" if column.is_constant else "category"
        return f"{kind}, {format_list(column.categories, 6)}"
    minimum, maximum = decode_cells(column, np.array([column.minimum, column.maximum]))
    if column.is_constant:
        return f"constant, {minimum}"
    suffix = f" in steps of {column.resolution:g}" if column.kind == "continuous" else ""
    return f"{column.kind}, {minimum} to {maximum}{suffix} {column.time_zone}".rstrip()
