"""Converting between a table as the user has it and a model's float64 matrix of cells."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.core.options import ReadOptions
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


class TableReader:
    """Parses the rows of `source` as the cells of a trained model's `schema`.

    Attributes:
        parser: Holds the number and date formats of the chunks read so far.
        source_names: The source's name for each of `schema.columns`.
    """

    def __init__(self, schema: TableSchema, source: TableSource, read_options: ReadOptions) -> None:
        self.schema, self.source = schema, source
        self.parser = ColumnParser(source.name, source.separator, read_options)
        self.source_names = match_source_columns(schema, source)

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Batch]]:
        """Yield each raw chunk, with all its columns, and its cells. There must be a row."""
        row_count = 0
        for raw_frame in self.source.iter_chunks():
            frame = raw_frame[self.source_names]
            self.parser.numbers.detect_decimal_separators(frame)
            cells = np.empty(frame.shape)
            for index, column in enumerate(self.schema.columns):
                cells[:, index] = column.parse(frame.iloc[:, index], self.parser)
            validate_conditions(self.schema, frame, cells, self.parser)
            row_count += len(frame)
            yield raw_frame, self.schema.to_batch(cells)
        if not row_count:
            raise InputError(f"{self.source.name} has no rows.")


def to_frame(schema: TableSchema, cells: np.ndarray) -> pd.DataFrame:
    """Apply `Column.decode` to each column of float64 `[row_count, column_count]` cells."""
    return pd.DataFrame(
        {column.name: column.decode(cells[:, index]) for index, column in enumerate(schema.columns)}
    )


def format_date_columns(schema: TableSchema, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `to_frame` with the text formats of the training file."""
    return pd.DataFrame({c.name: c.format_values(frame[c.name]) for c in schema.columns})
