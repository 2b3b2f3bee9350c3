"""Tokenizing a delimited text file, and detecting its field separator."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from nice_tf.core.errors import InputError
from nice_tf.data.readers.table_layout import SAMPLE_RECORD_COUNT, Record
from nice_tf.data.readers.text_files import TextFile

_SEPARATORS = "\t;|,"  # A tie goes to the first, which is least likely to be part of a value.
_MAX_SAMPLE_FIELD_COUNT = 2**20


def iter_records(file: TextFile, separator: str, *, strict: bool = True) -> Iterator[Record]:
    """Yield every record but blank lines. With `strict`, malformed quoting raises `InputError`."""
    with file.open_lines() as lines:
        reader = csv.reader(lines, delimiter=separator, strict=strict)
        try:
            for fields in reader:
                # A lone empty field was written as "", and is a row of a one-column table.
                if len(fields) > 1 or (fields and not fields[0].isspace()):
                    yield reader.line_num, fields
        except csv.Error as error:
            raise InputError(
                f"{file.name}, line {reader.line_num}: {error}. Check for an unclosed quote."
            ) from error


def read_first_records(file: TextFile, separator: str) -> list[Record]:
    """Return enough leading records to detect the file's layout."""
    records, field_count = [], 0
    for record in islice(iter_records(file, separator, strict=False), SAMPLE_RECORD_COUNT):
        records.append(record)
        if (field_count := field_count + len(record[1])) > _MAX_SAMPLE_FIELD_COUNT:
            break
    return records


def detect_separator(file: TextFile) -> str:
    """Return the separator that splits the most records into the same number of fields."""

    def score_separator(separator: str) -> int:
        try:
            records = read_first_records(file, separator)
        except InputError:
            return 0
        width_counts = Counter(len(fields) for _, fields in records)
        unsplit_count = width_counts.pop(1, 0)
        return max(width_counts.values(), default=0) - unsplit_count

    scores = {separator: score_separator(separator) for separator in _SEPARATORS}
    best_separator = max(scores, key=scores.__getitem__)
    return best_separator if scores[best_separator] > 0 else ","
