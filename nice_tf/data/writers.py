"""Writing results atomically and in parts, so that memory does not limit their size."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api import types

from nice_tf.core.atomic_write import atomic_write
from nice_tf.core.errors import InputError
from nice_tf.data.raw_values import coerce_dtype, find_nested_values
from nice_tf.data.source import TableSource, make_placeholder_names
from nice_tf.data.value_formats import escape_csv_formula


def write_npy(path: Path, parts: Iterable[Any], row_count: int) -> None:
    """Write the concatenation of `parts` as one `.npy` array.

    Args:
        path: The output file.
        parts: Arrays that agree in dtype and in every dimension but the first.
        row_count: The total of their first dimensions, which the file's header needs in advance.
    """
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        for index, part in enumerate(map(np.ascontiguousarray, parts)):
            if index == 0:
                header = np.lib.format.header_data_from_array_1_0(part)
                header["shape"] = (row_count, *part.shape[1:])
                np.lib.format.write_array_header_1_0(file, header)
            file.write(part.data)


def _to_frame(part: Any) -> pd.DataFrame:
    if isinstance(part, pd.DataFrame):
        return part
    return pd.DataFrame(part, columns=make_placeholder_names(part.shape[1]))


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.rename(columns=escape_csv_formula)
    for index, (_, values) in enumerate(frame.items()):
        if not types.is_numeric_dtype(values) and not types.is_datetime64_any_dtype(values):
            if (is_nested := find_nested_values(values)).any():
                values = values.astype(object).mask(is_nested, values.astype(object).map(str))
            strings = [value for value in values.unique() if isinstance(value, str)]
            escaped = values.map({string: escape_csv_formula(string) for string in strings})
            frame.isetitem(index, escaped.fillna(values.astype(object)).array)
    return frame


def _unify_object_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Give one type to each column of mixed Python values, as a workbook or JSON has them."""
    frame = frame.copy()
    for index, (_, values) in enumerate(frame.items()):
        if values.dtype == object and not find_nested_values(values).any():
            is_uniform = types.infer_dtype(values) in ("boolean", "date", "decimal", "time")
            frame.isetitem(index, values.array if is_uniform else coerce_dtype(values).array)
    return frame


def _write_parquet(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    tables = (
        pa.Table.from_pandas(_unify_object_columns(frame), preserve_index=False) for frame in frames
    )
    try:
        first_table = next(tables)
        with pq.ParquetWriter(path, first_table.schema) as writer:
            for table in chain([first_table], tables):
                writer.write_table(table.cast(first_table.schema))
    except pa.ArrowException as error:
        raise InputError(
            f"A column has values of several types ({error}). Write a .csv."
        ) from error


def write_table(path: Path, parts: Iterable[Any], *, header: bool = True) -> None:
    """Write rows as Parquet, or as text in which spreadsheet formulas are escaped.

    Args:
        path: The output file. Its suffix selects `.parquet` or `.tsv`; any other gives CSV.
        parts: At least one DataFrame or `[row_count, column_count]` array, with the same columns.
        header: Whether a text file starts with the column names.
    """
    frames: Iterator[pd.DataFrame] = map(_to_frame, parts)
    frames = chain([next(frames)], frames)  # Invalid input then fails before a file is made.
    with atomic_write(path) as temporary_path:
        if path.suffix.lower() == ".parquet":
            _write_parquet(temporary_path, frames)
            return
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        with temporary_path.open(
            "w", encoding="utf-8", errors="backslashreplace", newline=""
        ) as file:
            for index, frame in enumerate(map(_escape_formulas, frames)):
                frame.to_csv(file, sep=separator, index=False, header=header and index == 0)


def write_with_source_dialect(
    path: Path, frames: Iterable[pd.DataFrame], source: TableSource
) -> None:
    """Write text cells unchanged, with the separator and the heading of the file they came from.

    Args:
        path: The output file.
        frames: At least one frame with the columns of `source`, followed by any new columns.
        source: The text file that `frames` were read from.
    """
    frames = iter(frames)
    first_frame = next(frames)
    heading, column_count = list(source.heading or ()), len(source.header)
    if source.has_named_columns and first_frame.shape[1] > column_count:
        new_names = map(escape_csv_formula, first_frame.columns[column_count:])
        heading[-1] = [*heading[-1][:column_count], *new_names]
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        # With both characters in its line terminator, the writer quotes a cell that holds either.
        writer = csv.writer(file, delimiter=source.separator or ",", lineterminator="\r\n")
        writer.writerows(heading)
        for frame in chain([first_frame], frames):
            writer.writerows(frame.to_numpy(object).tolist())
