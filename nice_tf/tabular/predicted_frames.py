"""Predicting one column of a table from the others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.data.column_names import match_column_names
from nice_tf.data.schema import TableSchema
from nice_tf.data.source import TableSource, iter_chunk_slices
from nice_tf.queries.predictor import Predictor
from nice_tf.tabular.frame_codec import TableReader
from nice_tf.tabular.imputed_frames import ImputeOptions, compute_interval_bounds


def _iter_cells_without_target(
    schema: TableSchema, source: TableSource, read_options: ReadOptions, target_index: int
) -> Iterator[np.ndarray]:
    """Yield cells with NaN for the target, which `source` need not have and is never parsed."""
    target = schema.names[target_index]

    def omit_target(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name != target)

    is_positional = not (source.has_named_columns and schema.has_named_columns)
    has_every_column = is_positional and len(source.header) == len(schema.header)
    features = replace(
        schema,
        columns=tuple(column for column in schema.columns if column.name != target),
        header=schema.header if has_every_column else omit_target(schema.header),
        condition_names=omit_target(schema.condition_names),
    )
    for _, batch in TableReader(features, source, read_options):
        yield np.insert(batch.x, target_index, np.nan, axis=1)


def iter_predicted_frames(
    predictor: Predictor,
    schema: TableSchema,
    source: TableSource,
    read_options: ReadOptions,
    target: str,
    interval: float | None,
) -> Iterator[pd.DataFrame]:
    """Yield the prediction of `target` for the rows of `source`, in order.

    Args:
        predictor: The trained model.
        schema: Its schema.
        source: The other columns.
        read_options: Settings that the data does not determine.
        target: The name of one of `schema.columns`.
        interval: The coverage of the columns `TARGET_low` and `TARGET_high`, or None for neither.
    """
    (name,) = match_column_names([str(target)], schema.names, "The model")
    index, options = schema.names.index(name), ImputeOptions(interval)
    column = schema.columns[index]
    if interval and column.categories:
        raise InputError(
            f"Column {name!r} holds categories, so {format_option('interval', interval)} does not "
            "apply."
        )
    first_row = 0
    for cells in _iter_cells_without_target(schema, source, read_options, index):
        for rows in iter_chunk_slices(len(cells), cells.shape[1] * max(1, options.draw_count)):
            batch = schema.to_batch(cells[rows])
            results = {name: predictor.impute(*batch)[:, index]}
            if interval:
                seeds = list_row_seeds(options.seed, len(batch.x), first_row + rows.start)
                draws = predictor.sample_marginals(*batch, seeds, options.draw_count)
                results |= compute_interval_bounds(name, draws[:, :, index], interval)
            yield pd.DataFrame({key: column.decode(part) for key, part in results.items()})
        first_row += len(cells)
