"""Recognizing a row of totals at the end of a table."""

import re

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.column_names import format_list
from nice_tf.data.value_formats import convert_to_numbers, is_number_or_date, normalize_text

_LABEL_PATTERN = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_MAX_SUMMED_ROW_COUNT = 50_000


def _compute_sum_ratio(text: pd.Series) -> float:
    """Return the last value over the largest other one if it is their sum, and otherwise 0."""
    for separator in ".,":
        *terms, total = np.nan_to_num(convert_to_numbers(normalize_text(text), separator), posinf=0)
        if np.count_nonzero(terms) > 3 and np.isclose(np.sum(terms), total, atol=0):
            return float(abs(total) / np.abs(terms).max())
    return 0.0


def _find_evidence(frame: pd.DataFrame, *, is_whole_table: bool) -> str | None:
    """Return why the last row looks like totals. One sign alone may be a coincidence."""
    can_sum = is_whole_table and len(frame) <= _MAX_SUMMED_ROW_COUNT
    labels, ratios, has_lone_blank = [], {}, False
    for name, values in frame.items():
        field = values.iloc[-1:].astype("str").fillna("").iloc[0].strip()
        is_label = _LABEL_PATTERN.fullmatch(field)
        if is_label or not field:
            is_unique = (values.astype("str").fillna("").str.strip() == field).sum() == 1
            labels += [field] if is_label and is_unique else []
            has_lone_blank |= is_unique and not field
        elif can_sum and is_number_or_date(field) and (ratio := _compute_sum_ratio(values)):
            ratios[name] = ratio
    if labels and (ratios or has_lone_blank or not can_sum):
        return f"it is labeled {labels[0]!r}"
    # In data such as 1, -1, 1, -1, 1, a value that equals the sum does not exceed the others.
    names = [name for name, ratio in ratios.items() if ratio > 1]
    is_alone = frame.shape[1] == 1 or has_lone_blank
    if len(names) > 1 or (names and is_alone and ratios[names[0]] > 2):
        return f"it equals the column sum in {format_list(names)}"
    return None


def resolve_totals_row(
    frame: pd.DataFrame, source_name: str, read_options: ReadOptions, *, is_whole_table: bool
) -> pd.DataFrame:
    """Return a table's last chunk, without its last row if the options say that it is totals.

    Raises:
        InputError: If the row looks like totals, and the options do not say.
    """
    choice = read_options.totals_row
    if not choice and (evidence := _find_evidence(frame, is_whole_table=is_whole_table)):
        choice = read_options.get_fallbacks().totals_row
        if not choice:
            raise InputError(
                f"{source_name}, {frame.index.name} {frame.index[-1]} looks like a totals row "
                f"({evidence}). Skip it with {format_option('totals_row', 'yes')}, or keep it with "
                f"{format_option('totals_row', 'no')}."
            )
    return frame.iloc[:-1] if choice == "yes" else frame
