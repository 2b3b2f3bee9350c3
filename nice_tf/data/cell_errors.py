"""Errors that name the location and the value of a cell."""

from typing import NoReturn

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError


def raise_cell_error(
    source_name: str, values: pd.Series, is_invalid: np.ndarray, problem: str
) -> NoReturn:
    """Raise `InputError` for the first invalid cell.

    Args:
        source_name: What the message calls the source.
        values: A column's raw values, `[row_count]`.
        is_invalid: bool `[row_count]`.
        problem: The rest of a sentence whose subject is the value.
    """
    index = int(np.argmax(is_invalid))
    value = values.iloc[index]
    subject = "the missing value" if pd.isna(value) is True else repr(str(value)[:40])
    row = f"{values.index.name} {values.index[index]}, " if values.index.name else ""
    raise InputError(f"{source_name}, {row}column {values.name!r}: {subject} {problem}")
