"""Reading tables for training and for inference. `images.inputs` has the same functions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions, TrainOptions
from nice_tf.data.column_names import match_column_names
from nice_tf.data.conditions import parse_given
from nice_tf.data.readers.arrays import convert_to_array, is_array_like
from nice_tf.data.readers.frames import make_frame
from nice_tf.data.schema import TableSchema
from nice_tf.data.shuffled_store import shuffle_rows
from nice_tf.data.source import Given, ImageSource, InputChunk, TableSource
from nice_tf.data.source_dispatch import open_source
from nice_tf.data.splits import DataSplits, ValidationReader, split_rows, validate_row_count
from nice_tf.queries.layout import COMMON_FIELDS, Field, TensorLayout, make_condition_field
from nice_tf.queries.tensor_names import make_tensor_names
from nice_tf.tabular.frame_codec import TableReader, to_frame
from nice_tf.tabular.schema_builder import TableSchemaBuilder
from nice_tf.tabular.schema_extension import TableSchemaExtender

_MAX_DESCRIBED_COLUMN_COUNT = 40
_MAX_VALIDATION_ROW_COUNT = 10_000
"""Enough to resolve a quantile of 1%."""


def read_splits(
    source: TableSource,
    options: TrainOptions,
    read_validation: ValidationReader | None = None,
    base: TableSchema | None = None,
) -> DataSplits:
    """Infer the schema of `source`, and shuffle and split its rows.

    Args:
        source: The training data.
        options: The user's options.
        read_validation: Replaces the validation split, if given.
        base: The schema of a trained model, which the result's schema extends.

    Raises:
        InputError: If the rows are invalid or too few, or an option applies only to images.
    """
    if options.resize_shape:
        raise InputError(
            f"{source.name} is a table, so {format_option('image_size', options.image_size)} "
            "does not apply."
        )
    builder = (
        TableSchemaExtender(source, options, base) if base else TableSchemaBuilder(source, options)
    )
    seed = options.seed or 0
    store = shuffle_rows(builder.iter_batches(), seed)
    validate_row_count(len(store), source.name)
    validation_store, test_store = (
        shuffle_rows(builder.iter_batches(iter_chunks), seed) if iter_chunks else None
        for iter_chunks in (source.iter_validation_chunks, source.iter_test_chunks)
    )
    source.notes += builder.list_notes()
    schema = builder.build_schema()
    return split_rows(
        source,
        schema,
        store,
        test_fraction=options.test_share,
        max_validation_row_count=_MAX_VALIDATION_ROW_COUNT,
        validation_store=read_validation(schema) if read_validation else validation_store,
        test_store=test_store,
    )


def list_known_names(schema: TableSchema) -> list[str]:
    """Return the names that tell a file's header from its rows."""
    return schema.names if schema.has_named_columns else []


def _add_row_axis(data: Any) -> Any:
    """Return one row, or a list of records, as a table. Other data is returned as it is."""
    if isinstance(data, np.ndarray) and data.ndim == 1:
        return make_frame(list(data)) if data.size and isinstance(data[0], dict) else data[None]
    if isinstance(data, dict | pd.Series):
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in data.items()})
    return data


def open_input(
    schema: TableSchema, data: Any, read_options: ReadOptions, *, find_splits: bool = False
) -> TableSource:
    """Open input for a trained model.

    Args:
        schema: The model's schema.
        data: What `open_source` takes, a list of dicts, or a single row.
        read_options: Settings that the data does not determine.
        find_splits: Passed to `open_source`.

    Raises:
        InputError: If `data` cannot be opened, or holds images.
    """
    if is_array_like(data):
        data = convert_to_array(data)
    if len(schema.header) > 1:  # Otherwise a vector is the only column, not a row.
        data = _add_row_axis(data)
    known_names = list_known_names(schema)
    source = open_source(data, read_options, known_names=known_names, find_splits=find_splits)
    if isinstance(source, ImageSource):
        raise InputError(f"{source.name} holds images, but the model takes a table.")
    if source.iter_test_chunks:
        source.notes.append(f"Using the test split of {source.name}.")
        source.iter_chunks = source.iter_test_chunks
    return source


def reject_given(given: Given) -> None:
    """Raise `InputError` unless the `given` of a query on whole rows is empty."""
    if given:
        raise InputError(
            f"A table's rows hold their own conditions, so omit {format_option('given')}."
        )


def iter_input_chunks(
    schema: TableSchema,
    source: TableSource,
    read_options: ReadOptions,
    given: Given = None,
    *,
    validation: str | None = "range",
) -> Iterator[InputChunk]:
    """Yield the rows of `source` in order.

    Args:
        schema: The model's schema.
        source: The result of `open_input`.
        read_options: Settings that the data does not determine.
        given: Must be empty, since each row holds its own conditions.
        validation: Unused, since parsing validates every cell.

    Yields:
        Chunks whose `batch.x` is float64 `[row_count, len(schema.columns)]`.
    """
    reject_given(given)
    for _, batch in TableReader(schema, source, read_options):
        yield InputChunk(batch)


def parse_sample_given(
    schema: TableSchema, given: Mapping[str, Any], row_count: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Parse the `given` of `sample`, which names every condition and any other columns.

    Returns:
        The float64 `[row_count, condition_count]` condition cells; and whole rows with NaN in
        the cells to draw, or None if `given` holds only conditions.
    """
    names = match_column_names(list(given), schema.names, "The model")
    values = dict(zip(names, given.values(), strict=True))
    conditions = {name: values.pop(name) for name in schema.condition_names if name in values}
    condition = parse_given(schema.conditions, conditions, row_count, allow_missing=True)
    if not values and not np.isnan(condition).any():
        return condition, None
    indices = [schema.names.index(name) for name in values]
    columns = [schema.columns[index] for index in indices]
    rows = np.full((row_count, len(schema.columns)), np.nan)
    rows[:, schema.condition_indices] = condition
    rows[:, indices] = parse_given(columns, values, row_count, allow_missing=True)
    return condition, rows


def format_output(schema: TableSchema, x: np.ndarray) -> Any:
    """Return complete cells as users get them: a DataFrame if the columns have names."""
    return to_frame(schema, x) if schema.has_named_columns else x


def build_layout(schema: TableSchema) -> TensorLayout:
    """Return the fields of the queries. Named columns are tensors of their own."""
    is_named, columns, latent_shape = schema.has_named_columns, schema.columns, (schema.event_size,)
    fields = {
        "x": Field(
            "x",
            "float64",
            schema.shape,
            columns if is_named else None,
            "float64",
            scale=np.array([column.maximum - column.minimum for column in columns]),
            resolution=np.array([0 if c.categories else c.resolution for c in columns]),
        ),
        "condition": make_condition_field(schema.conditions, "float64"),
        "z": Field("z", shape=latent_shape),
        "estimated": Field("estimated", "bool"),
        "explanation": Field(
            "cell_scores", shape=latent_shape, columns=schema.modeled_columns if is_named else None
        ),
    }
    names = make_tensor_names(schema.names if is_named else schema.condition_names)
    return TensorLayout(COMMON_FIELDS | fields, names, schema.condition_indices)


def describe_schema(schema: TableSchema) -> tuple[str, list[str]]:
    """Return what the examples are called, and a line for each of the first columns."""
    columns = schema.columns[:_MAX_DESCRIBED_COLUMN_COUNT]
    return "rows", [f"  {column.name!r}: {column.describe()}" for column in columns]
