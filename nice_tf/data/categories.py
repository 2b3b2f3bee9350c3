"""Which of a column's raw values are categories, and not typing errors or missing values."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from nice_tf.data.category_lookup import (
    BOOLEAN_WORDS,
    TEXT_MISSING_TOKENS,
    has_only_codes,
    has_regular_case,
)
from nice_tf.data.raw_values import (
    MAX_EXACT_INTEGER,
    coerce_dtype,
    has_long_integers,
    is_numeric,
    to_category_strings,
)
from nice_tf.data.value_formats import (
    MISSING_VALUE_TOKENS,
    normalize_name,
    normalize_spacing,
    normalize_text,
    unescape_csv_formula,
)

_MAX_TYPO_FRACTION = 0.05
"""A variant that is more frequent than this, relative to the main one, is its own category."""

_BIT_VARIANTS = {"0", "1"}


def count_values(values: pd.Series) -> dict[Any, int]:
    """Return the count of each value: numbers in ascending order, strings most frequent first."""
    counts = values.value_counts().sort_index()
    if not is_numeric(values):
        counts = counts.sort_values(ascending=False, kind="stable")
    return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))


def has_numeric_categories(sample: pd.Series) -> bool:
    """Return whether categories can be stored as float64 and still be written back as they are."""
    values = coerce_dtype(sample)
    if is_numeric(values):
        return not has_long_integers(values)
    if isinstance(sample.dtype, pd.CategoricalDtype):
        text = to_category_strings(sample).dropna().drop_duplicates()
    else:
        text = normalize_text(values).dropna().drop_duplicates()
    if text.str.fullmatch("0|-?[1-9][0-9]{0,15}").all():
        return all(abs(int(item)) <= MAX_EXACT_INTEGER for item in text)
    is_decimal = text.str.fullmatch(r"-?[0-9]+\.[0-9]+").all()
    has_fraction = not text.str.endswith(".0").all()
    return bool(is_decimal and has_fraction) and all(repr(float(item)) == item for item in text)


def is_na_a_code(variants: Iterable[str]) -> bool:
    """Return whether the other `variants` are codes that `NA` would belong to, such as `EU`."""
    others = [text for text in variants if text not in TEXT_MISSING_TOKENS]
    code_count = sum(bool(re.fullmatch("[A-Z]{2}", text)) for text in others)
    return 2 * code_count > len(others) and not has_only_codes(others)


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


def select_text_categories(
    categories: Iterable[str | float], counts: Mapping[str, int], literal_tokens: Sequence[str]
) -> list[str]:
    """Return `categories` and the keys of `counts`, without typing errors and missing values.

    Args:
        categories: Empty, or those of a large sample. A variant that is new is therefore rare.
        counts: The result of `count_values`.
        literal_tokens: Strings such as `NA` that are categories, not missing values.
    """
    all_counts: dict[str, float] = dict.fromkeys(map(str, categories), math.inf)
    all_counts |= {text: count for text, count in counts.items() if text not in all_counts}
    variants = _drop_missing_tokens(list(all_counts), literal_tokens)
    return _drop_typos({text: all_counts[text] for text in variants})
