"""pandas DataFrames."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from nice_tf.data.source import (
    TableSource,
    iter_chunk_slices,
    make_placeholder_names,
    make_row_index,
)


def make_frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Return `records` as they are. Inferring dtypes would round long integers beside None."""
    return pd.DataFrame(records, dtype=object)


def open_frame(frame: pd.DataFrame) -> TableSource:
    """Open a DataFrame, ignoring its index. The default column labels 0, 1, ... are not names."""
    row_count, column_count = frame.shape
    has_named_columns = list(frame.columns) != list(range(column_count))
    if has_named_columns:
        header = [str(name).strip() for name in frame.columns]
    else:
        header = make_placeholder_names(column_count)
    frame = frame.set_axis(header, axis=1).set_axis(make_row_index(0, row_count))

    def iter_chunks() -> Iterator[pd.DataFrame]:
        return (frame.iloc[rows] for rows in iter_chunk_slices(row_count, column_count))

    return TableSource("data", iter_chunks, header, has_named_columns)
