"""Writing imputed cells into a raw column, in the column's own dtype and text format."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns import Column
from nice_tf.data.raw_values import is_numeric
from nice_tf.data.value_formats import escape_csv_formula


def _order_categories(present: list[Any], added: list[Any], column: Column) -> list[Any] | None:
    """Return `present` and `added` in one order that agrees with `present`, or None if unknown."""
    if column.is_ordered:
        ranks = {str(category): index for index, category in enumerate(column.categories)}
        ranks |= {key.removesuffix(".0"): index for key, index in ranks.items()}
        known = [ranks[str(item)] for item in present if str(item) in ranks]
        if known == sorted(known) and all(str(item) in ranks for item in added):
            categories = list(present)
            for item in sorted(added, key=lambda item: ranks[str(item)]):
                is_later = (ranks.get(str(other), -1) > ranks[str(item)] for other in categories)
                index = next((i for i, later in enumerate(is_later) if later), len(categories))
                categories.insert(index, item)
            return categories
    is_sortable = not any(isinstance(item, str) for item in [*present, *added])
    return sorted([*present, *added]) if is_sortable and present == sorted(present) else None


def _cast_like(merged: pd.Series, dtype: Any) -> pd.Series:
    """Return `merged` as `dtype` if that holds its values, or else in a dtype that does."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        cast = merged.astype(dtype)
        if not types.is_integer_dtype(dtype) or (cast.astype(object) == merged).all():
            return cast
    is_nullable = isinstance(dtype, pd.api.extensions.ExtensionDtype)
    return merged.infer_objects().convert_dtypes() if is_nullable else merged.infer_objects()


@dataclass(frozen=True)
class CellMerger:
    """Writes cells into raw columns.

    Attributes:
        parser: The parser that has read those columns, and knows their text formats.
        notes: Receives a message if a column's dtype cannot be kept.
        escape_formulas: Whether to apply `escape_csv_formula` to categories.
    """

    parser: ColumnParser
    notes: list[str]
    escape_formulas: bool

    def merge_cells(
        self, raw_values: pd.Series, column: Column, cells: np.ndarray, is_missing: np.ndarray
    ) -> pd.Series:
        """Return `raw_values` with `cells` where `is_missing`, keeping its dtype if possible."""
        if not is_missing.any():
            return raw_values
        examples = raw_values[~is_missing].astype(object).infer_objects()
        if not len(examples) and raw_values.dtype == "str":
            examples = examples.astype("str")
        values = column.decode_like(cells[is_missing], examples, self.parser)
        if self.escape_formulas and examples.dtype == "str" and column.categories:
            values = values.map(escape_csv_formula)
        merged = raw_values.astype(object)
        merged.iloc[np.flatnonzero(is_missing)] = values.to_numpy(object)
        if isinstance(raw_values.dtype, pd.CategoricalDtype):
            return merged.astype(self._extend_categories(raw_values, values, column))
        keeps_dtype = len(examples) or (is_numeric(raw_values) and not column.is_text)
        return _cast_like(merged, raw_values.dtype) if keeps_dtype else merged.infer_objects()

    def _extend_categories(
        self, raw_values: pd.Series, values: pd.Series, column: Column
    ) -> pd.CategoricalDtype:
        present = raw_values.cat.categories.tolist()
        added = sorted(set(values.tolist()) - set(present))
        if not added:
            return raw_values.dtype
        if raw_values.cat.ordered:
            if categories := _order_categories(present, added, column):
                return pd.CategoricalDtype(categories, ordered=True)
            self.notes.append(
                f"Column {column.name!r} is no longer ordered: the rank of {added[0]!r} is unknown."
            )
        return pd.CategoricalDtype([*present, *added])
