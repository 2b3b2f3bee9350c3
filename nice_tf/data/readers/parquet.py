"""Parquet files, and directories of parts as Spark, Dask and pandas write them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nice_tf.core.errors import InputError
from nice_tf.data.column_names import format_list
from nice_tf.data.source import CHUNK_VALUE_COUNT, TableSource, make_row_index

SUFFIXES = {".parquet", ".pq"}
_PANDAS_INDEX_PREFIX = "__index_level_"
"""pandas stores a frame's unnamed index as a column whose name starts with this."""

_MISSING_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMAT_PATTERNS = {
    "Delta Lake": "_delta_log",
    "Apache Hudi": ".hoodie",
    "Apache Iceberg": "metadata/*.metadata.json*",
    "Apache Paimon": "snapshot/snapshot-*",
}
"""The log of each format whose directory also holds the parts of earlier versions."""

_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


@contextmanager
def _open_file(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # In nanoseconds, a year after 2262 would overflow.
        with pq.ParquetFile(
            path, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit="us"
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a valid Parquet file ({error}).") from error


def select_parts(directory: Path, files: Sequence[Path]) -> list[Path]:
    """Return the Parquet parts among the `files` of `directory`, with part 2 before part 10."""
    parts = [
        file
        for file in files
        if file.suffix.lower() in SUFFIXES
        and not any(
            name.startswith("_") and "=" not in name for name in file.relative_to(directory).parts
        )
    ]
    return sorted(parts, key=lambda file: re.sub("[0-9]+", lambda m: m[0].zfill(20), str(file)))


def _reject_versioned_table(directory: Path, parts: Sequence[Path]) -> None:
    while "=" in directory.name:
        directory = directory.parent
    root = directory.parent if directory.name == "data" else directory
    for parent in {
        parent for part in parts for parent in part.parents if parent.is_relative_to(root)
    }:
        for format_name, pattern in _TABLE_FORMAT_PATTERNS.items():
            if any(parent.glob(pattern)):
                raise InputError(
                    f"{parent} is a table of {format_name}, whose Parquet files may hold deleted "
                    "and outdated rows. Export the table to a plain Parquet or CSV file."
                )


def _parse_partition(root: Path, part: Path) -> dict[str, str | None]:
    """Return the values of directories named `KEY=VALUE`, as text so that a code stays exact."""
    pairs = (name.split("=", 1) for name in part.relative_to(root).parts[:-1] if "=" in name)
    return {
        unquote(key): None if value == _MISSING_PARTITION_VALUE else unquote(value)
        for key, value in pairs
    }


def _read_names(part: Path) -> tuple[list[str], list[str]]:
    """Return the names of a file's columns, and of those that hold a named pandas index."""
    with _open_file(part) as file:
        schema = file.schema_arrow
    names = [name for name in schema.names if not name.startswith(_PANDAS_INDEX_PREFIX)]
    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    return names, [name.strip() for name in names if name in index_columns]


def _convert_batch(batch: pa.RecordBatch) -> pd.DataFrame:
    """Convert to pandas, which by default would round long integers beside a null."""
    has_nulls = any(column.null_count and column.type in _NULLABLE_DTYPES for column in batch)
    types_mapper = _NULLABLE_DTYPES.get if has_nulls else None
    return batch.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=types_mapper)


def open_parquet(path: Path, parts: Sequence[Path] = ()) -> TableSource:
    """Open a Parquet file, or the `parts` of a directory. Either may be larger than memory."""
    _reject_versioned_table(path, parts)
    partitions = {part: _parse_partition(path, part) for part in parts or [path]}
    first_part = next(iter(partitions))
    stored_names, index_names = _read_names(first_part)
    partition_names = [name for name in partitions[first_part] if name not in stored_names]
    names = [*stored_names, *partition_names]
    for part in parts[1:]:
        if difference := {*_read_names(part)[0], *partitions[part]}.symmetric_difference(names):
            raise InputError(
                f"{first_part} and {part} differ in the columns {format_list(sorted(difference))}. "
                "A directory must hold the parts of one table."
            )
    header = [name.strip() for name in names]
    chunk_size = CHUNK_VALUE_COUNT // max(1, len(header))

    def iter_chunks() -> Iterator[pd.DataFrame]:
        first_row = 0
        for part, partition in partitions.items():
            with _open_file(part) as file:
                for batch in file.iter_batches(chunk_size, columns=stored_names):
                    frame = _convert_batch(batch)
                    for name in partition_names:
                        frame[name] = pd.Series(partition.get(name), frame.index, "str")
                    frame.columns = header
                    yield frame.set_axis(make_row_index(first_row, len(frame)))
                    first_row += len(frame)

    return TableSource(path.name, iter_chunks, header, index_names=index_names)
