"""Which category a string stands for. `serving.string_ops` builds its tables from the same ones."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from nice_tf.data.value_formats import (
    MISSING_VALUE_TOKENS,
    escape_csv_formula,
    normalize_name,
    normalize_spacing,
    unescape_csv_formula,
)

UNKNOWN_CATEGORY = -1.0
"""The code of a category that is not in the training data."""

TEXT_MISSING_TOKENS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
"""What stands for a missing value among words. `None`, `Na` and `?` may be categories."""

BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_BOOLEAN_DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
_DECIMAL_PATTERN = re.compile(r"[-+]?[0-9]{1,40}(\.[0-9]{1,40})?")
_MAX_SYMBOL_LENGTH = 3


class CategoryLookup(NamedTuple):
    """Tables from a string to a category's index or to NaN, in the order in which they are tried.

    Attributes:
        exact: By the string itself.
        by_spacing: By `normalize_spacing` of the string.
        by_name: By `normalize_name` of the string.
    """

    exact: dict[str, float]
    by_spacing: dict[str, float]
    by_name: dict[str, float]

    def find_code(self, value: str) -> float:
        """Return the index of `value`, NaN if it is missing, or `UNKNOWN_CATEGORY`."""
        code = self.exact.get(value)
        if code is None:
            code = self.by_spacing.get(normalize_spacing(value))
        return self.by_name.get(normalize_name(value), UNKNOWN_CATEGORY) if code is None else code


def has_regular_case(text: str) -> bool:
    """Return whether `text` is in lower, upper, title or sentence case, unlike `mW`."""
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


def is_boolean(categories: Iterable[str | float]) -> bool:
    """Return whether `categories` are variants of true and false, or of yes and no."""
    return all(normalize_name(str(category)) in BOOLEAN_WORDS for category in categories)


def has_only_codes(categories: Iterable[str]) -> bool:
    """Return whether all `categories` are booleans, or all are numbers. Neither can be `?`."""
    categories = list(categories)
    return is_boolean(categories) or all(map(_DECIMAL_PATTERN.fullmatch, categories))


def _select_unique(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Return the pairs whose key belongs to one code only."""
    distinct_pairs = dict.fromkeys(pairs)
    counts = Counter(key for key, _ in distinct_pairs)
    return {key: code for key, code in distinct_pairs if counts[key] == 1}


def _list_number_variants(category: str) -> list[str]:
    """Return what a code such as `01067` becomes when a program has read it as a number."""
    if not _DECIMAL_PATTERN.fullmatch(category):
        return []
    text = f"{Decimal(category):f}"
    text = text.rstrip("0").removesuffix(".") if "." in text else text
    return [text] if "." in text else [text, f"{text}.0"]


def _find_case_sensitive(categories: Sequence[str]) -> set[str]:
    """Return the short categories, if any of them shows that case matters: `kW`, or `AA`, `aa`."""
    symbols = [category for category in categories if len(category) <= _MAX_SYMBOL_LENGTH]
    has_collision = len(set(map(normalize_name, symbols))) < len(symbols)
    return set(symbols) if has_collision or not all(map(has_regular_case, symbols)) else set()


@lru_cache(maxsize=2048)
def build_category_lookup(categories: tuple[str, ...], category_matching: str) -> CategoryLookup:
    """Return the tables for these fields of a `CategoryColumn`."""
    exact = {category: float(code) for code, category in enumerate(categories)}
    variants = [
        (variant, code)
        for category, code in exact.items()
        for variant in (category, escape_csv_formula(category), unescape_csv_formula(category))
    ]
    by_spacing = _select_unique((normalize_spacing(text), code) for text, code in variants)
    by_spacing[""] = math.nan
    if category_matching == "caseless":
        return CategoryLookup(exact, by_spacing, {normalize_name(t): c for t, c in variants})

    numbers = ((text, code) for key, code in exact.items() for text in _list_number_variants(key))
    by_spacing = dict.fromkeys(TEXT_MISSING_TOKENS, math.nan) | _select_unique(numbers) | by_spacing
    for category in filter(re.compile("[A-Z]{2}").fullmatch, categories):  # `mW` is never `MW`.
        by_spacing.setdefault(category[0].lower() + category[1], UNKNOWN_CATEGORY)
    case_sensitive_codes = {exact[category] for category in _find_case_sensitive(categories)}
    by_name = _select_unique((normalize_name(text), code) for text, code in variants)
    by_name = {key: code for key, code in by_name.items() if code not in case_sensitive_codes}
    if is_boolean(categories):
        by_name |= _select_unique(
            (word, code)
            for category, code in exact.items()
            for word, truth in (BOOLEAN_WORDS | _BOOLEAN_DIGITS).items()
            if truth == BOOLEAN_WORDS[normalize_name(category)]
        )
    if has_only_codes(categories):
        by_name |= dict.fromkeys(filter(None, MISSING_VALUE_TOKENS), math.nan)
    return CategoryLookup(exact, by_spacing, by_name)
