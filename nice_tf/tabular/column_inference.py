"""Inferring a column's kind, categories and range from its raw values."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd

from nice_tf.core.errors import format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.categories import (
    add_text_categories,
    append_categories,
    count_values,
    encode_categories,
    is_na_a_code,
)
from nice_tf.data.category_lookup import TEXT_MISSING_TOKENS, get_category_lookup
from nice_tf.data.column_names import format_list
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.date_formats import convert_to_local_times
from nice_tf.data.raw_values import coerce_dtype, is_numeric, to_category_strings
from nice_tf.data.schema import Column
from nice_tf.data.time_zones import MICROSECONDS_PER_DAY, get_time_zone_name
from nice_tf.data.value_formats import MISSING_VALUE_TOKENS, normalize_name
from nice_tf.tabular.kind_inference import has_numeric_categories, infer_kind
from nice_tf.tabular.quantization import infer_date_grid, infer_quantization_grid


class ColumnBuilder:
    """Infers one column from a sample. Its range is final once `update` has seen every row.

    Args:
        sample: Raw values from random rows, named for the column.
        parser: The source's parser.
        options: The user's options.
        kind: One of `options.COLUMN_KINDS`, or None to infer it.
        has_named_columns: Whether the source has column names. Without them, no integer column is
            taken for an identifier or a date.

    Raises:
        InputError: If a value does not parse, or the column looks like an identifier.
    """

    def __init__(
        self,
        sample: pd.Series,
        parser: ColumnParser,
        options: TrainOptions,
        kind: str | None,
        *,
        has_named_columns: bool,
    ) -> None:
        parser.validate_scalars(sample)
        self._parser, self._options = parser, options
        self._is_categorical = isinstance(sample.dtype, pd.CategoricalDtype)
        self._has_numeric_categories = False
        self._literal_tokens: tuple[str, ...] = ()
        self._variants: set[str] = set()
        self._kind_note = None
        if kind is None:
            kind, self._kind_note = infer_kind(sample, parser, has_named_columns=has_named_columns)
        self.column = Column(sample.name, kind, minimum=np.inf, maximum=-np.inf)
        if kind == "category":
            self._infer_categories(sample)
        elif kind == "date":
            self._infer_dates(sample)
        else:
            self._infer_numbers(sample)

    def update(self, values: pd.Series) -> np.ndarray:
        """Extend the range or the categories to cover a chunk, and return its float64 cells."""
        if self.column.kind == "category":
            self._parser.validate_scalars(values)
            return encode_categories(self._add_categories(values), self.column)
        cells = self._parser.parse_column(values, self.column, is_trained=False)
        if not np.isnan(cells).all():
            self.column = replace(
                self.column,
                minimum=min(self.column.minimum, float(np.nanmin(cells))),
                maximum=max(self.column.maximum, float(np.nanmax(cells))),
            )
        return cells

    def list_notes(self) -> list[str]:
        """Return messages on the choices that were made for the column."""
        column, notes = self.column, [self._kind_note] if self._kind_note else []
        if not self._variants or self._is_categorical:
            return notes
        lookup = get_category_lookup(column)
        codes = {text: lookup.find_code(text) for text in sorted(self._variants)}
        prefix = f"Column {column.name!r}:"
        if merges := [
            f"{text!r} into {column.categories[int(code)]!r}"
            for text, code in codes.items()
            if text not in lookup.exact and not np.isnan(code)
        ]:
            notes.append(f"{prefix} merged {', '.join(merges[:6])}{', ...' * (len(merges) > 6)}.")
        names = pd.Series(list(map(normalize_name, lookup.exact)), list(lookup.exact))
        if similar := list(names.index[names.duplicated(keep=False)]):
            notes.append(f"{prefix} kept {format_list(similar)} apart as different categories.")
        if tokens := [text for text, code in codes.items() if np.isnan(code)]:
            option = format_option("na", "category")
            notes.append(f"{prefix} read {format_list(tokens)} as missing (see {option}).")
        if "NA" in lookup.exact and not self._options.na:
            notes.append(f"{prefix} read 'NA' as a code (see {format_option('na', 'missing')}).")
        return notes

    def _infer_numbers(self, sample: pd.Series) -> None:
        cells = self._parser.parse_column(sample, self.column, is_trained=False)
        if self.column.kind == "continuous":
            resolution, origin = infer_quantization_grid(cells[~np.isnan(cells)])
            self.column = replace(self.column, resolution=resolution, origin=origin)
        elif (is_fractional := cells % 1 > 0).any():
            self._parser.raise_cell_error(sample, is_fractional, "is not a whole number.")

    def _infer_categories(self, sample: pd.Series) -> None:
        self._has_numeric_categories = has_numeric_categories(sample)
        self.column = replace(self.column, minimum=0.0)
        if self._is_categorical and sample.cat.ordered:
            levels = pd.Series(sample.drop_duplicates().dropna().sort_values(), name=sample.name)
            self.column = append_categories(self.column, self._parse_categories(levels).tolist())
            self.column = replace(self.column, is_ordered=True)
        if self._options.na == "category":
            self._literal_tokens = (*TEXT_MISSING_TOKENS, *MISSING_VALUE_TOKENS)
        elif not self._options.na and not self._has_numeric_categories:
            variants = to_category_strings(sample).dropna().unique()
            self._literal_tokens = ("NA",) if is_na_a_code(variants) else ()
        self._add_categories(sample)

    def _parse_categories(self, values: pd.Series) -> pd.Series:
        if self._has_numeric_categories:
            return pd.Series(self._parser.numbers.parse_numbers(values))
        return to_category_strings(values)

    def _add_categories(self, values: pd.Series) -> pd.Series:
        """Add the new categories among `values`, and return `values` as numbers or strings."""
        values = self._parse_categories(values)
        counts = count_values(values)
        if is_numeric(values) or self._is_categorical:
            self.column = append_categories(self.column, counts)
        else:
            text_counts = {str(text): count for text, count in counts.items()}
            self.column = add_text_categories(self.column, text_counts, self._literal_tokens)
            self._variants.update(text_counts)
        return values

    def _infer_dates(self, sample: pd.Series) -> None:
        dates, min_year = self._parser.dates, self._options.min_year
        column = replace(self.column, resolution=1 / MICROSECONDS_PER_DAY)
        cells = dates.parse_dates(sample, column)
        template, time_zone = dates.derive_template(sample)
        if zone := getattr(getattr(coerce_dtype(sample), "dt", None), "tz", None):
            time_zone = get_time_zone_name(zone)
        date_format = dates.get_format(sample.name) if template else ""
        column = replace(
            column, date_format=date_format, date_template=template, time_zone=time_zone
        )
        if time_zone:
            cells = dates.parse_dates(sample, column)
        if not (has_value := ~np.isnan(cells)).any():
            return
        local_times = convert_to_local_times(cells[has_value], column)
        years = local_times.astype("datetime64[Y]").astype(int) + 1970
        if not min_year and "%y" in date_format:
            self._reject_future_years(sample[has_value], years)
            min_year = column.min_year
        resolution, origin = infer_date_grid(cells[has_value], local_times)
        min_year = min_year or int(years.min() + years.max()) // 2 - 49
        self.column = replace(column, resolution=resolution, origin=origin, min_year=min_year)

    def _reject_future_years(self, values: pd.Series, years: np.ndarray) -> None:
        current_year = datetime.date.today().year
        if (is_future := years > current_year + 1).any():
            year = years[is_future][0]
            problem = (
                f"has a two-digit year, which may be {year - 100} or {year}. Pass the earliest "
                f"possible year, such as {format_option('min_year', current_year - 99)} or "
                f"{format_option('min_year', self.column.min_year)}."
            )
            self._parser.raise_cell_error(values, is_future, problem)
