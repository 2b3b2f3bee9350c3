"""Columns whose cells are indices into a list of values."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.categories import (
    count_values,
    has_numeric_categories,
    is_na_a_code,
    select_text_categories,
)
from nice_tf.data.category_lookup import (
    BOOLEAN_WORDS,
    TEXT_MISSING_TOKENS,
    UNKNOWN_CATEGORY,
    CategoryLookup,
    build_category_lookup,
    is_boolean,
)
from nice_tf.data.column_names import format_list
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns.base import Column, InferenceContext, choose_integer_ticks
from nice_tf.data.columns.number import convert_numbers_like
from nice_tf.data.raw_values import is_numeric, to_category_strings
from nice_tf.data.value_formats import MISSING_VALUE_TOKENS, normalize_name, truncate_text

_MAX_TICK_LABEL_LENGTH = 12


def _read_values(values: pd.Series, parser: ColumnParser, *, is_text: bool) -> pd.Series:
    if is_text:
        return to_category_strings(values)
    return pd.Series(parser.numbers.parse_numbers(values))


@dataclass(frozen=True)
class CategoryColumn(Column):
    """Categories, which are all strings or all numbers. A new one parses as `UNKNOWN_CATEGORY`.

    Attributes:
        category_matching: "strict" for the rules of `category_lookup`; "caseless" if letter case
            never tells categories apart, and only an empty string is missing.
    """

    kind = "category"
    is_discrete = True

    categories: tuple[str | float, ...] = ()
    category_matching: str = field(default="strict", compare=False)  # No cell depends on it.
    is_ordered: bool = False

    @property
    def is_text(self) -> bool:
        return any(isinstance(value, str) for value in self.categories)

    @property
    def lookup(self) -> CategoryLookup:
        """The tables that match strings, if the categories are strings."""
        return build_category_lookup(tuple(map(str, self.categories)), self.category_matching)

    def append_categories(self, values: Iterable[str | float]) -> Self:
        """Return the column with each new one of `values`, or raise `InputError` past the limit."""
        categories = tuple(dict.fromkeys([*self.categories, *values]))
        if len(categories) > limits.MAX_CATEGORY_COUNT:
            raise InputError(
                f"Column {self.name!r} has at least {len(categories):,} categories; the limit is "
                f"{limits.MAX_CATEGORY_COUNT:,}. Group the rare ones, or exclude the column with "
                f"{format_option('drop', self.name)}."
            )
        return replace(self, categories=categories, maximum=float(len(categories) - 1))

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the cells of `values`, which are strings if `is_text` and numbers otherwise."""
        unique_indices, unique_values = pd.factorize(values)
        if self.is_text:
            unique_codes = list(map(self.lookup.find_code, unique_values))
        else:
            codes = {value: code for code, value in enumerate(self.categories)}
            unique_codes = [codes.get(value, UNKNOWN_CATEGORY) for value in unique_values]
        # `factorize` gives a missing value the index -1, which selects the appended NaN.
        return np.array([*unique_codes, np.nan])[unique_indices]

    @classmethod
    def infer(cls, sample: pd.Series, context: InferenceContext) -> Self:
        column, is_text = cls(sample.name), not has_numeric_categories(sample)
        if isinstance(sample.dtype, pd.CategoricalDtype) and sample.cat.ordered:
            levels = sample.drop_duplicates().dropna().sort_values()
            levels = _read_values(levels, context.parser, is_text=is_text)
            column = replace(column.append_categories(levels.tolist()), is_ordered=True)
        if context.options.na == "category":
            context.literal_tokens = (*TEXT_MISSING_TOKENS, *MISSING_VALUE_TOKENS)
        elif is_text and not context.options.na:
            variants = to_category_strings(sample).dropna().unique()
            context.literal_tokens = ("NA",) if is_na_a_code(variants) else ()
        return column._add_values(sample, context, is_text=is_text)[0]

    def extend(self, sample: pd.Series, context: InferenceContext) -> Column:
        return self._add_values(sample, context, is_text=self.is_text)[0]

    def update(self, values: pd.Series, context: InferenceContext) -> tuple[Self, np.ndarray]:
        context.parser.validate_scalars(values)
        column, values = self._add_values(values, context, is_text=self.is_text)
        return column, column.encode(values)

    def _add_values(
        self, raw_values: pd.Series, context: InferenceContext, *, is_text: bool
    ) -> tuple[Self, pd.Series]:
        """Return the column with any new categories, and `raw_values` as `encode` takes them."""
        values = _read_values(raw_values, context.parser, is_text=is_text)
        counts = count_values(values)
        if not is_text or isinstance(raw_values.dtype, pd.CategoricalDtype):
            return self.append_categories(counts), values
        context.variants.update(counts)
        column = self.append_categories(
            select_text_categories(self.categories, counts, context.literal_tokens)
        )
        while True:  # A variant that the lookup cannot resolve is a category after all.
            lookup = column.lookup
            unknown = [text for text in counts if lookup.find_code(text) == UNKNOWN_CATEGORY]
            if not unknown:
                return column, values
            column = column.append_categories(unknown)

    def finalize_extension(self, base: Column) -> Self:
        return replace(self, is_ordered=self.is_ordered and self.categories == base.categories)

    def list_notes(self, context: InferenceContext) -> list[str]:
        if not context.variants:
            return []
        lookup, notes = self.lookup, []
        codes = {text: lookup.find_code(text) for text in sorted(context.variants)}
        if merges := [
            f"{text!r} into {self.categories[int(code)]!r}"
            for text, code in codes.items()
            if text not in lookup.exact and not np.isnan(code)
        ]:
            notes.append(f"merged {', '.join(merges[:6])}{', ...' * (len(merges) > 6)}.")
        names = pd.Series(list(map(normalize_name, lookup.exact)), list(lookup.exact))
        if similar := list(names.index[names.duplicated(keep=False)]):
            notes.append(f"kept {format_list(similar)} apart as different categories.")
        if tokens := [text for text, code in codes.items() if np.isnan(code)]:
            option = format_option("na", "category")
            notes.append(f"read {format_list(tokens)} as missing. For a category, pass {option}.")
        if "NA" in lookup.exact and not context.options.na:
            option = format_option("na", "missing")
            notes.append(f"read 'NA' as a code. For a missing value, pass {option}.")
        return [f"Column {self.name!r}: {note}" for note in notes]

    def _parse(self, values: pd.Series, parser: ColumnParser) -> np.ndarray:
        return self.encode(_read_values(values, parser, is_text=self.is_text))

    def decode(self, cells: np.ndarray) -> pd.Series:
        categories = np.array(self.categories, object if self.is_text else float)
        if set(self.categories) <= {"True", "False"}:
            categories = categories == "True"
        elif not self.is_text and not np.any((categories % 1 > 0) | (abs(categories) >= 2**63)):
            categories = categories.astype(np.int64)
        return pd.Series(categories[np.clip(np.rint(cells), 0, self.maximum).astype(np.intp)])

    def decode_like(
        self, cells: np.ndarray, examples: pd.Series, parser: ColumnParser
    ) -> pd.Series:
        values = self.decode(cells)
        if not self.is_text:
            return convert_numbers_like(values, examples, parser)
        if is_boolean(self.categories) and len(examples):
            variants = self._choose_boolean_variants(examples, parser)
            return pd.Series(np.array(variants, object)[np.rint(cells).astype(np.intp)])
        if examples.dtype == "str":
            return values.astype("str")
        with contextlib.suppress(ValueError):  # The examples may be codes, read as numbers.
            values = pd.to_numeric(values) if is_numeric(examples) else values
        return convert_numbers_like(values, examples, parser)

    def _choose_boolean_variants(self, examples: pd.Series, parser: ColumnParser) -> list[Any]:
        """Return each category as `examples` write it, such as `TRUE` or 1."""
        variants: list[Any] = list(map(str, self.categories))
        if examples.dtype != "str":
            truths = (BOOLEAN_WORDS[normalize_name(text)] for text in variants)
            variants = list(map(int, truths) if is_numeric(examples) else truths)
        unique_examples = examples.drop_duplicates()[::-1]
        for code, example in zip(self.parse(unique_examples, parser), unique_examples, strict=True):
            if code >= 0:
                variants[int(code)] = example
        return variants

    def to_wire(self, cells: np.ndarray) -> np.ndarray:
        # The last value, which `UNKNOWN_CATEGORY` selects, can match no category.
        unknown = f"unknown:{max(map(str, self.categories), key=len)}"
        tail = ["", unknown] if self.is_text else [np.nan, np.inf]
        values = np.array([*self.categories, *tail], object)
        return np.asarray(values[np.nan_to_num(cells, nan=-2).astype(np.intp)])

    def from_wire(self, values: Any) -> np.ndarray:
        return self.encode(pd.Series(values, dtype="str" if self.is_text else float))

    def describe(self) -> str:
        return f"{'constant' if self.is_constant else self.kind}, {format_list(self.categories, 6)}"

    def choose_ticks(self, lower: float, upper: float, max_count: int) -> dict[float, str]:
        cells = choose_integer_ticks(lower, upper, max_count)
        labels = (truncate_text(text, _MAX_TICK_LABEL_LENGTH) for text in self.format_cells(cells))
        return dict(zip(cells, labels, strict=True))
