"""Reading new training rows under a trained model's `TableSchema`.

The columns keep their order, kinds and category indices, so the weights and the signatures stay
valid. New categories are appended, and the ranges are those of the new rows.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.column_names import format_list
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.schema import Column, TableSchema
from nice_tf.data.source import TableSource
from nice_tf.tabular.column_inference import ColumnBuilder
from nice_tf.tabular.frame_codec import match_source_columns
from nice_tf.tabular.quantization import infer_quantization_grid
from nice_tf.tabular.schema_builder import TableSchemaBuilder

_MAX_OFF_GRID_FRACTION = 0.05


class _ColumnExtender(ColumnBuilder):
    """A `ColumnBuilder` that infers only what the trained column `base` leaves open."""

    def __init__(
        self, sample: pd.Series, parser: ColumnParser, options: TrainOptions, base: Column
    ) -> None:
        self._base = base
        super().__init__(sample, parser, options, base.kind, has_named_columns=True)

    def _infer_categories(self, sample: pd.Series) -> None:
        self._has_numeric_categories, self.column = not self._base.is_text, self._base
        self._add_categories(sample)

    def _infer_dates(self, sample: pd.Series) -> None:
        self.column = replace(self._base, minimum=np.inf, maximum=-np.inf)

    def _infer_numbers(self, sample: pd.Series) -> None:
        """Keep the grid, unless the new values are recorded more finely."""
        base = self._base
        self.column = replace(base, minimum=np.inf, maximum=-np.inf)
        cells = self._parser.parse_column(sample, base)
        if not len(cells := cells[~np.isnan(cells)]):
            return
        positions = (cells - base.origin) / base.resolution
        is_off_grid = (
            np.mean(np.abs(positions - np.rint(positions)) > 0.05) > _MAX_OFF_GRID_FRACTION
        )
        has_fractions = base.kind == "whole" and np.any(cells % 1)
        if is_off_grid or has_fractions or (base.is_constant and base.kind == "continuous"):
            resolution, origin = infer_quantization_grid(cells)
            self.column = replace(self.column, kind="continuous")
            if resolution <= base.resolution or base.is_constant:
                self.column = replace(self.column, resolution=resolution, origin=origin)

    def list_notes(self) -> list[str]:
        notes = super().list_notes()
        if added := self.column.categories[len(self._base.categories) :]:
            notes.append(f"Column {self._base.name!r} has new categories: {format_list(added, 6)}.")
        return notes


def _finalize_column(column: Column, base: Column) -> Column:
    if column.categories:
        return replace(column, is_ordered=base.is_ordered and column.categories == base.categories)
    if column.minimum < column.maximum or (column.is_constant and base.is_constant):
        return column
    # A column that happens to be constant or empty this time stays in the model.
    minimum, maximum = min(column.minimum, base.minimum), max(column.maximum, base.maximum)
    return replace(column, minimum=minimum, maximum=maximum)


def _make_mismatch_error(problem: str) -> InputError:
    return InputError(
        f"The model of {format_option('init_from')} {problem}. To change its columns, train a "
        "new model."
    )


class TableSchemaExtender(TableSchemaBuilder):
    """A `TableSchemaBuilder` for new rows with the columns of `base`. It ignores any others.

    Raises:
        InputError: If `source` lacks one of those columns, or `options` contradict `base`.
    """

    def __init__(self, source: TableSource, options: TrainOptions, base: TableSchema) -> None:
        self._base = base
        super().__init__(source, options)

    def _create_builders(self, options: TrainOptions, kinds: dict[str, str]) -> list[ColumnBuilder]:
        base, source = self._base, self._source
        columns = dict(zip(match_source_columns(base, source), base.columns, strict=True))
        for name, column in columns.items():
            if name not in self._names and name not in source.index_names:
                raise _make_mismatch_error(f"needs the column {name!r}")
            if kinds.get(name, column.kind) != column.kind:
                raise _make_mismatch_error(f"has {format_option('kind', {name: column.kind})}")
        for name in self._condition_names:
            if name not in columns or columns[name].name not in base.condition_names:
                raise _make_mismatch_error(f"has no {format_option('condition', name)}")
        if extra := [name for name in self._names if name not in [*columns, *base.header]]:
            source.notes.append(f"Ignored columns that the model lacks: {format_list(extra)}.")
        self._names = list(columns)
        sample = self._read_sample()
        return [
            _ColumnExtender(sample[name], self._parser, options, column)
            for name, column in columns.items()
        ]

    def _get_current_schema(self) -> TableSchema:
        columns = (builder.column for builder in self._builders)
        return replace(
            self._base,
            columns=tuple(map(_finalize_column, columns, self._base.columns, strict=True)),
        )
