"""The columns that `score` adds for a table: copied input columns, and each row's explanation."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.data.column_names import match_column_names
from nice_tf.data.schema import Batch, TableSchema
from nice_tf.queries.predictor import Predictor
from nice_tf.tabular.frame_codec import TableReader


class TopCells(NamedTuple):
    """The most unusual cell of each row. Every field is `[row_count]`.

    Attributes:
        indices: The index in `schema.columns`, or -1 if every modeled cell is missing.
        names: The column's name, or "".
        expected_values: As text, what `impute` would put in the cell, or "".
    """

    indices: np.ndarray
    names: np.ndarray
    expected_values: np.ndarray


def find_top_cells(predictor: Predictor, schema: TableSchema, batch: Batch) -> TopCells:
    """Return each row's highest-scoring cell. A changed constant comes before any other."""
    cell_scores = np.zeros(batch.x.shape)
    cell_scores[:, schema.modeled_indices] = predictor.explain(*batch)
    is_candidate = np.isin(np.arange(len(schema.columns)), schema.modeled_indices)
    cell_scores[np.isnan(batch.x) | ~is_candidate] = -np.inf
    for index, column in enumerate(schema.columns):
        if column.is_constant and not column.is_time:
            is_changed = np.abs(batch.x[:, index] - column.minimum) > 1e-9 * abs(column.minimum)
            cell_scores[is_changed, index] = np.inf
    indices = np.where(cell_scores.max(1) > -np.inf, cell_scores.argmax(1), -1)
    is_top = indices[:, None] == np.arange(len(schema.columns))
    filled = predictor.impute(*schema.to_batch(np.where(is_top, np.nan, batch.x)))
    expected_values = np.full(len(indices), "", object)
    for index in np.unique(indices[indices >= 0]):
        rows = is_top[:, index]
        expected_values[rows] = schema.columns[index].format_cells(filled[rows, index])
    return TopCells(indices, np.array([*schema.names, ""], object)[indices], expected_values)


def _build_explanation(top_cells: TopCells, raw_frame: pd.DataFrame) -> pd.DataFrame:
    observed_values = np.full(len(raw_frame), "", object)
    for index in np.unique(top_cells.indices[top_cells.indices >= 0]):
        rows = top_cells.indices == index
        observed_values[rows] = raw_frame.iloc[rows, index].astype("str")
    columns = {
        "top_column": top_cells.names,
        "observed_value": observed_values,
        "expected_value": top_cells.expected_values,
    }
    return pd.DataFrame(columns, dtype="str")


def iter_score_frames(
    compute_scores: Callable[[Batch], pd.DataFrame],
    reader: TableReader,
    *,
    keep: Sequence[str],
    explainer: Predictor | None,
) -> Iterator[pd.DataFrame]:
    """Yield the kept columns, the scores and any explanation of the rows of `reader`, in order.

    Args:
        compute_scores: Returns the scores of a batch.
        reader: The table to score.
        keep: The names of its columns to copy.
        explainer: The model, to add `top_column`, `observed_value` and `expected_value`.
    """
    source = reader.source
    kept_names = list(dict.fromkeys(match_column_names(keep, source.header, source.name)))
    for raw_frame, batch in reader:
        scores = compute_scores(batch)
        if explainer:
            top_cells = find_top_cells(explainer, reader.schema, batch)
            scores = scores.join(_build_explanation(top_cells, raw_frame[reader.source_names]))
        if conflicts := set(kept_names) & set(scores.columns):
            raise InputError(
                f"{format_option('keep', min(conflicts))} has the name of an output column. "
                f"Rename it in {source.name}."
            )
        yield pd.concat([raw_frame[kept_names].reset_index(drop=True), scores], axis=1)
