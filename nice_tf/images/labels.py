"""Class labels, which are the only condition that an image model takes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.data.columns import CategoryColumn

LABEL_NAME = "label"
_MAX_INTEGER_DIGITS = 15  # Exact in float64.


def require_labels(labels: np.ndarray | None, source_name: str) -> pd.Series:
    """Return a chunk's labels as a Series, or raise `InputError` if any image has none."""
    if labels is None or (labels.astype(str) == "").any():
        raise InputError(
            f"{source_name} has images without a label. Put image files in one directory per "
            "class, or labels in an .npz as 'y'; to use a trained model, pass "
            f"{format_option('given', {LABEL_NAME: 'VALUE'})}."
        )
    return pd.Series(labels.tolist(), name=LABEL_NAME)


def normalize_labels(column: CategoryColumn) -> CategoryColumn:
    """Return `column` with integer categories if all of them are integers, or else strings.

    Directories named 0 to 9 thus give the same labels as an array of those numbers.
    """
    names = [str(value).removesuffix(".0") for value in column.categories]
    are_integers = all(
        name.isdecimal() and str(int(name)) == name and len(name) <= _MAX_INTEGER_DIGITS
        for name in names
    )
    return replace(column, categories=tuple(map(int, names) if are_integers else names))
