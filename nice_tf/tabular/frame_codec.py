"""Converting between a table as the user has it and a model's float64 matrix of cells."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.data.column_names import format_list, match_column_names
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.conditions import validate_condition
from nice_tf.data.schema import Batch, TableSchema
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
            cells[:, index] = column.parse(frame.iloc[:, index], parser)
        validate_conditions(schema, frame, cells, parser)
        yield raw_frame, schema.to_batch(cells)


def to_frame(schema: TableSchema, cells: np.ndarray) -> pd.DataFrame:
    """Apply `Column.decode` to each column of float64 `[row_count, column_count]` cells."""
    return pd.DataFrame(
        {column.name: column.decode(cells[:, index]) for index, column in enumerate(schema.columns)}
    )


def format_date_columns(schema: TableSchema, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `to_frame` with the text formats of the training file."""
    return pd.DataFrame({c.name: c.format_values(frame[c.name]) for c in schema.columns})
