"""Writing imputed cells into a raw column, in the column's own dtype and text format."""

import contextlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.data.category_lookup import BOOLEAN_WORDS, is_boolean
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.date_formats import convert_to_timestamps, format_times
from nice_tf.data.raw_values import is_numeric
from nice_tf.data.schema import Column
from nice_tf.data.value_formats import escape_csv_formula, normalize_name
from nice_tf.tabular.frame_codec import decode_cells, decode_series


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
        values = self._convert_cells(column, cells[is_missing], examples)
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

    def _convert_cells(self, column: Column, cells: np.ndarray, examples: pd.Series) -> pd.Series:
        """Return `cells` as values like `examples`, which are the column's other values."""
        if column.kind == "date":
            return self._convert_dates(column, cells, examples)
        values = decode_series(column, cells)
        if column.is_text and is_boolean(column.categories) and len(examples):
            return self._convert_booleans(column, cells, examples)
        if examples.dtype == "str" and column.is_text:
            text = values.astype("str")
            return text.map(escape_csv_formula) if self.escape_formulas else text
        if examples.dtype == "str":
            separator = self.parser.numbers.get_decimal_separator(examples.name) or "."
            return values.astype("str").str.replace(".", separator)
        if types.infer_dtype(examples) == "decimal":
            return values.astype("str").map(Decimal)
        if column.is_text and is_numeric(examples):  # Codes that were read as numbers.
            with contextlib.suppress(ValueError):
                return pd.to_numeric(values)
        return values

    def _convert_booleans(
        self, column: Column, cells: np.ndarray, examples: pd.Series
    ) -> pd.Series:
        """Use the variants of `examples`, such as `TRUE` or 1."""
        categories = decode_cells(column, np.arange(len(column.categories), dtype=float))
        variants: list[Any] = list(map(str, categories))
        if examples.dtype != "str":
            truths = (BOOLEAN_WORDS[normalize_name(text)] for text in variants)
            variants = list(map(int, truths) if is_numeric(examples) else truths)
        unique_examples = examples.drop_duplicates()[::-1]
        codes = self.parser.parse_column(unique_examples, column)
        for code, example in zip(codes, unique_examples, strict=True):
            if code >= 0:
                variants[int(code)] = example
        return pd.Series(np.array(variants, object)[np.rint(cells).astype(np.intp)])

    def _convert_dates(self, column: Column, cells: np.ndarray, examples: pd.Series) -> pd.Series:
        timestamps = convert_to_timestamps(cells, column)
        zoned_timestamps = timestamps if column.time_zone else timestamps.dt.tz_localize("UTC")
        if isinstance(examples.dtype, pd.DatetimeTZDtype):
            return zoned_timestamps.dt.tz_convert(examples.dt.tz)
        if examples.dtype == "str" or is_numeric(examples):
            template, time_zone = self.parser.dates.derive_template(examples)
            timestamps = zoned_timestamps.dt.tz_convert(time_zone) if time_zone else timestamps
            default_template = "%Y-%m-%d" if column.resolution == 1 else "%Y-%m-%dT%H:%M:%S%:z"
            text = format_times(timestamps, template or column.date_template or default_template)
            return pd.to_numeric(text) if is_numeric(examples) else text
        if types.infer_dtype(examples) == "date":
            return timestamps.dt.date
        return timestamps.dt.tz_localize(None) if len(examples) else timestamps
