"""The text formats of names, numbers, dates and missing values."""

import re
import unicodedata

import numpy as np
import pandas as pd

MISSING_VALUE_TOKENS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>", "nat")
"""What stands for a missing value among numbers or dates, in any letter case."""

_EXPONENT_PATTERN = r"(?:[eE][-+]?[0-9]+)?"
_GROUP_SEPARATORS = {
    ".": ", '\N{RIGHT SINGLE QUOTATION MARK}",
    ",": ". '\N{RIGHT SINGLE QUOTATION MARK}",
}
NUMBER_PATTERNS = {
    decimal: rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)"
    rf"(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT_PATTERN}|[-+]?(?i:inf|infinity)"
    for decimal, grouping in _GROUP_SEPARATORS.items()
}
"""For each decimal separator, the numbers written with it, with or without digit grouping."""

DATE_PATTERN = (
    r"(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]{2,4}"
    r"|[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4})(?:[T ][0-9].*)?"
)
"""Text that may be a date. It is one if it parses with one of `date_formats.DATE_FORMATS`."""

_NUMBER_OR_DATE_PATTERN = re.compile("|".join([*NUMBER_PATTERNS.values(), DATE_PATTERN]))


def normalize_spacing(text: str) -> str:
    """Return a lookup key that ignores Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def normalize_name(name: str) -> str:
    """Return a lookup key that ignores Unicode form, letter case, spacing and trailing periods."""
    return normalize_spacing(name).casefold().rstrip(".") or name


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` on one line of at most `max_length` characters."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}\N{HORIZONTAL ELLIPSIS}"


def is_number_or_date(text: str) -> bool:
    """Return whether `text` has the syntax of a number or a date."""
    return bool(_NUMBER_OR_DATE_PATTERN.fullmatch(unicodedata.normalize("NFKC", text).strip()))


def normalize_text(values: pd.Series) -> pd.Series:
    """Return stripped NFKC strings for parsing, with NaN for each of `MISSING_VALUE_TOKENS`."""
    text = values.astype("str").str.strip()
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-").str.strip()
    return text.mask(text.str.lower().isin(MISSING_VALUE_TOKENS))


def convert_to_numbers(text: pd.Series, decimal_separator: str) -> np.ndarray:
    """Convert the output of `normalize_text` to float64, with NaN for what is not a number.

    Args:
        text: Strings, `[row_count]`.
        decimal_separator: "." or ",".
    """
    text = text.where(text.str.fullmatch(NUMBER_PATTERNS[decimal_separator]))
    digits = text.str.replace(rf"[{_GROUP_SEPARATORS[decimal_separator]}]|^\+", "", regex=True)
    return np.asarray(digits.str.replace(",", ".").astype("float64[pyarrow]").astype(float))


def escape_csv_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not is_number_or_date(text) else text


def unescape_csv_formula(text: str) -> str:
    """Invert `escape_csv_formula`."""
    return text[1:] if text.startswith("'") and escape_csv_formula(text[1:]) == text else text
