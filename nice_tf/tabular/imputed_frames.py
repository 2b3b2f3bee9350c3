"""Merging imputed values into the user's table, in the table's own dtypes and text formats."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import validate_range
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.data.schema import Batch
from nice_tf.data.source import iter_chunk_slices
from nice_tf.queries.predictor import Predictor
from nice_tf.tabular.cell_merging import CellMerger
from nice_tf.tabular.frame_codec import TableReader

_INTERVAL_DRAW_COUNT = 256


@dataclass(frozen=True)
class ImputeOptions:
    """What imputation returns. By default, the conditional mean or the likeliest category.

    Attributes:
        interval: Add columns `NAME_low` and `NAME_high` with this coverage, such as 0.9.
        draws: Instead of the mean, repeat each row this many times with random draws.
        seed: The seed of the draws, which `interval` uses too.
    """

    interval: float | None = None
    draws: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        validate_range("seed", self.seed, 0, limits.MAX_SEED)
        if self.interval is not None:
            validate_range("interval", self.interval, 0.01, 0.99)
        if self.draws is not None:
            validate_range("draws", self.draws, 1, limits.MAX_DRAW_COUNT)
        if self.interval and self.draws:
            raise InputError(
                f"Pass {format_option('interval', self.interval)} or "
                f"{format_option('draws', self.draws)}, not both."
            )

    @property
    def draw_count(self) -> int:
        """The number of draws needed for each row, which is 0 for the point estimate alone."""
        return self.draws or (_INTERVAL_DRAW_COUNT if self.interval else 0)


def compute_interval_bounds(name: str, draws: np.ndarray, interval: float) -> dict[str, np.ndarray]:
    """Return `NAME_low` and `NAME_high`, which cover `interval` of `[row_count, n]` `draws`."""
    tail = (1 - interval) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=1, method="nearest")
    return {f"{name}_low": lower, f"{name}_high": upper}


def iter_imputed_frames(
    predictor: Predictor, reader: TableReader, options: ImputeOptions, *, escape_formulas: bool
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `reader` in order, with missing values imputed and other cells unchanged.

    Args:
        predictor: The trained model.
        reader: The table to impute.
        options: What to return. Its new columns follow those of the table.
        escape_formulas: Whether to apply `escape_csv_formula` to imputed categories.
    """
    source, draw_count = reader.source, options.draw_count
    merger = CellMerger(reader.parser, source.notes, escape_formulas)
    source_indices = list(map(source.header.index, reader.source_names))

    def impute_frame(frame: pd.DataFrame, batch: Batch, first_row: int) -> pd.DataFrame:
        is_missing = np.isnan(batch.x)
        new_columns = {}
        if draw_count:
            seeds = list_row_seeds(options.seed, len(frame), first_row)
            sample = predictor.sample_imputations if options.draws else predictor.sample_marginals
            draws = sample(batch.x, batch.condition, seeds, draw_count)
        if options.draws:
            new_columns["draw"] = np.tile(np.arange(1, draw_count + 1), len(frame))
            repeated_rows = np.arange(len(frame)).repeat(draw_count)
            frame, is_missing = frame.iloc[repeated_rows], is_missing[repeated_rows]
            cells = draws.reshape(is_missing.shape)
        else:
            cells = predictor.impute(batch.x, batch.condition)
        frame = frame.copy()
        for index, column in enumerate(reader.schema.columns):
            raw_values, mask = frame.iloc[:, source_indices[index]], is_missing[:, index]
            merged = merger.merge_cells(raw_values, column, cells[:, index], mask)
            frame.isetitem(source_indices[index], merged.array)
            if options.interval and not column.categories:
                bounds = compute_interval_bounds(
                    raw_values.name, draws[:, :, index], options.interval
                )
                for name, bound in bounds.items():
                    new_columns[name] = merger.merge_cells(raw_values, column, bound, mask).array
        if conflicts := set(new_columns) & set(frame.columns):
            raise InputError(f"{source.name} already has a column {min(conflicts)!r}. Rename it.")
        return pd.concat([frame, pd.DataFrame(new_columns, frame.index)], axis=1)

    first_row = 0
    for frame, batch in reader:
        for rows in iter_chunk_slices(len(frame), frame.shape[1] * max(1, draw_count)):
            yield impute_frame(frame.iloc[rows], batch.take(rows), first_row + rows.start)
        first_row += len(frame)
