"""JSON Lines: one object on each line. An absent key and `null` are missing values."""

import json
from collections.abc import Iterator
from itertools import batched
from typing import Any

import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError
from nice_tf.data.readers.frames import make_frame
from nice_tf.data.readers.text_files import TextFile
from nice_tf.data.source import CHUNK_VALUE_COUNT, TableSource

SUFFIXES = {".jsonl", ".ndjson"}


def _iter_records(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its 1-based line number."""
    with file.open_lines() as lines:
        for line_number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                record = error
            if not isinstance(record, dict):
                if "\0" in line:
                    raise file.make_encoding_error()
                cause = f" ({record.msg})" if isinstance(record, json.JSONDecodeError) else ""
                raise InputError(
                    f"{file.name}, line {line_number}: {line.strip()[:40]!r} is not a JSON "
                    f"object{cause}. JSON Lines has one object on each line, and nothing else."
                )
            yield line_number, record


def open_json_lines(file: TextFile) -> TableSource:
    """Open a file, which may be larger than memory. Its columns are the keys of all its objects."""
    keys: dict[str, Any] = {}
    for _, record in _iter_records(file):
        keys |= record
        if len(keys) > limits.MAX_COLUMN_COUNT:
            raise InputError(
                f"{file.name} has over {limits.MAX_COLUMN_COUNT:,} columns, which is the limit."
            )
    if not keys:
        raise InputError(f"{file.name} is empty.")
    header = [key.strip() for key in keys]

    def iter_chunks() -> Iterator[pd.DataFrame]:
        chunk_size = CHUNK_VALUE_COUNT // len(header) // 2 + 1
        for chunk in batched(_iter_records(file), chunk_size, strict=False):
            line_numbers, records = zip(*chunk, strict=True)
            frame = make_frame([{key: record.get(key) for key in keys} for record in records])
            yield frame.set_axis(header, axis=1).set_axis(pd.Index(line_numbers, name="line"))

    return TableSource(file.name, iter_chunks, header)
