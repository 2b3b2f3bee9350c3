"""Collecting a column's categories, and encoding values as category indices."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.category_lookup import (
    BOOLEAN_WORDS,
    TEXT_MISSING_TOKENS,
    get_category_lookup,
    has_only_codes,
    has_regular_case,
)
from nice_tf.data.raw_values import is_numeric
from nice_tf.data.schema import UNKNOWN_CATEGORY, Column
from nice_tf.data.value_formats import (
    MISSING_VALUE_TOKENS,
    normalize_name,
    normalize_spacing,
    unescape_csv_formula,
)

_MAX_TYPO_FRACTION = 0.05
"""A variant that is more frequent than this, relative to the main one, is its own category."""

_SALES_REGIONS = {"EU", "EMEA", "APAC", "APJ", "LATAM"}
_BIT_VARIANTS = {"0", "1"}


def count_values(values: pd.Series) -> dict[str | float, int]:
    """Return the count of each value: numbers in ascending order, strings most frequent first."""
    counts = values.value_counts().sort_index()
    if not is_numeric(values):
        counts = counts.sort_values(ascending=False, kind="stable")
    return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))


def append_categories(column: Column, values: Iterable[str | float]) -> Column:
    """Return `column` with each new one of `values` as a category.

    Raises:
        InputError: If the total exceeds `limits.MAX_CATEGORY_COUNT`.
    """
    categories = tuple(dict.fromkeys([*column.categories, *values]))
    if len(categories) > limits.MAX_CATEGORY_COUNT:
        raise InputError(
            f"Column {column.name!r} has at least {len(categories):,} categories; the limit is "
            f"{limits.MAX_CATEGORY_COUNT:,}. Group the rare ones, or exclude the column with "
            f"{format_option('drop', column.name)}."
        )
    return replace(column, categories=categories, maximum=float(len(categories) - 1))


def is_na_a_code(variants: Iterable[str]) -> bool:
    """Return whether the other `variants` are codes that `NA` would belong to, such as `EU`."""
    others = [text for text in variants if text not in TEXT_MISSING_TOKENS]
    code_count = sum(bool(re.fullmatch("[A-Z]{2}", text)) for text in others)
    has_codes = 2 * code_count > len(others) or not _SALES_REGIONS.isdisjoint(others)
    return has_codes and not has_only_codes(others)


def _is_typo(text: str, main_text: str, counts: Mapping[str, float]) -> bool:
    """Return whether `text` is a typing error for `main_text`, which has the same lookup key."""
    typo, main = (normalize_spacing(unescape_csv_formula(item)) for item in (text, main_text))
    if typo == main or normalize_name(main) in BOOLEAN_WORDS:
        return True
    is_rare = counts[text] <= max(1, _MAX_TYPO_FRACTION * counts[main_text])
    is_word = sum(map(str.isalpha, main)) > 2 and has_regular_case(typo)
    differs_in_period = typo.rstrip(".") == main.rstrip(".")
    return is_rare and counts[text] < counts[main_text] and (is_word or differs_in_period)


def _drop_typos(counts: Mapping[str, float]) -> list[str]:
    """Return the keys of `counts`, which has the most frequent first, without typos."""
    groups = defaultdict(list)
    for text in counts:
        groups[normalize_name(unescape_csv_formula(text))].append(text)
    typos = set()
    for main_text, *others in groups.values():
        if all(_is_typo(text, main_text, counts) for text in others):
            typos.update(others)
        else:  # Case matters here, but spacing and Unicode form still do not.
            first_texts = {normalize_spacing(text): text for text in reversed([main_text, *others])}
            typos.update(set(others) - set(first_texts.values()))
    if not groups.keys().isdisjoint({"true", "false"}) and all(
        key in BOOLEAN_WORDS or key in _BIT_VARIANTS for key in groups
    ):
        typos |= _BIT_VARIANTS
    return [text for text in counts if text not in typos]


def _drop_missing_tokens(variants: Sequence[str], literal_tokens: Sequence[str]) -> list[str]:
    words = [text for text in variants if text.lower() not in MISSING_VALUE_TOKENS]
    is_codes = bool(words) and has_only_codes(words)
    tokens = set(variants) - set(words) if is_codes else set(TEXT_MISSING_TOKENS)
    return [text for text in variants if text in literal_tokens or text not in tokens]


def add_text_categories(
    column: Column, counts: Mapping[str, int], literal_tokens: Sequence[str] = ()
) -> Column:
    """Return `column` with the new strings as categories, but for typos and missing values.

    Args:
        column: A column with no categories yet, or with those of a large sample. A variant that
            is new to it is therefore rare.
        counts: The result of `count_values`.
        literal_tokens: Strings such as `NA` that are categories, not missing values.
    """
    all_counts: dict[str, float] = dict.fromkeys(map(str, column.categories), math.inf)
    all_counts |= {text: count for text, count in counts.items() if text not in all_counts}
    variants = _drop_missing_tokens(list(all_counts), literal_tokens)
    categories = _drop_typos({text: all_counts[text] for text in variants})
    column = append_categories(column, categories)
    while True:  # A variant that the lookup cannot resolve is a category after all.
        lookup = get_category_lookup(column)
        unknown = [text for text in counts if lookup.find_code(text) == UNKNOWN_CATEGORY]
        if not unknown:
            return column
        column = append_categories(column, unknown)


def encode_categories(values: pd.Series, column: Column) -> np.ndarray:
    """Return the index of each of `values` in `column.categories`.

    Returns:
        float64 `[row_count]`, with NaN for a missing value and `UNKNOWN_CATEGORY` for a new one.
    """
    unique_indices, unique_values = pd.factorize(values)
    if column.is_text:
        unique_codes = list(map(get_category_lookup(column).find_code, unique_values))
    else:
        codes = {value: code for code, value in enumerate(column.categories)}
        unique_codes = [codes.get(value, UNKNOWN_CATEGORY) for value in unique_values]
    # `factorize` gives a missing value the index -1, which selects the appended NaN.
    return np.array([*unique_codes, np.nan])[unique_indices]
