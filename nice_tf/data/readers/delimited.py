"""CSV and TSV files, including titles, trailing separators and other spreadsheet artifacts."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.core.options import ReadOptions
from nice_tf.data.readers.csv_records import detect_separator, iter_records, read_first_records
from nice_tf.data.readers.table_layout import Record, TableLayout, count_nonempty, detect_layout
from nice_tf.data.readers.text_files import TextFile
from nice_tf.data.readers.totals_row import resolve_totals_row
from nice_tf.data.source import CHUNK_VALUE_COUNT, TableSource

SUFFIXES = {".csv", ".tsv", ".txt", ".data"}


def _iter_data_records(file: TextFile, separator: str, layout: TableLayout) -> Iterator[Record]:
    """Yield the data records. Bare separators are a row of missing values, unless at the end."""
    column_count = len(layout.column_names)
    pending_empty_records: list[Record] = []
    for record in iter_records(file, separator):
        line_number, fields = record
        if line_number < layout.first_data_line:
            continue
        # Testing the first field alone is the fast path.
        if not fields[0].strip() and not count_nonempty(fields) and column_count > 1:
            pending_empty_records.append((line_number, [""] * column_count))
            continue
        if len(fields) != column_count and (
            len(fields) < column_count or count_nonempty(fields[column_count:])
        ):
            raise InputError(
                f"{file.name}, line {line_number}: {len(fields)} cells where the table has "
                f"{column_count} ({separator.join(fields)[:40]!r}). Check for a truncated "
                "file, a footer, or an unquoted separator in a value."
            )
        if pending_empty_records:
            yield from pending_empty_records
            pending_empty_records = []
        yield record


def _iter_frames(
    file: TextFile, separator: str, layout: TableLayout, read_options: ReadOptions
) -> Iterator[pd.DataFrame]:
    column_count = len(layout.column_names)
    chunk_size = CHUNK_VALUE_COUNT // column_count // 2 + 1
    records = _iter_data_records(file, separator, layout)
    chunk, is_first = list(islice(records, chunk_size)), True
    while chunk:
        line_numbers, rows = zip(*chunk, strict=True)
        columns = islice(zip(*rows, strict=False), column_count)  # Drops trailing empty fields.
        arrays = {index: pd.array(column, "str") for index, column in enumerate(columns)}
        frame = pd.DataFrame(arrays, pd.Index(line_numbers, name="line"))
        frame = frame.set_axis(layout.column_names, axis=1)
        chunk = list(islice(records, chunk_size))
        if not chunk:
            frame = resolve_totals_row(frame, file.name, read_options, is_whole_table=is_first)
        if len(frame):
            yield frame
        is_first = False


def open_delimited(
    file: TextFile, read_options: ReadOptions, known_names: Sequence[str]
) -> TableSource:
    """Open a delimited text file, which may be larger than memory. Its cells are strings.

    Args:
        file: The file.
        read_options: Settings that the data does not determine.
        known_names: Column names that the header is expected to hold.
    """
    separator = detect_separator(file)
    records = read_first_records(file, separator)
    if records and "\0" in "".join(records[0][1]):  # UTF-16 without a byte order mark.
        raise file.make_encoding_error()
    layout = detect_layout(file.name, records, read_options, known_names)
    is_narrow = separator == "," and len(layout.column_names) == 2
    if is_narrow and layout.heading and not layout.has_header:
        raise InputError(
            f"{file.name}, line {layout.first_data_line}: this may be two columns under a title, "
            "or one column with decimal commas. Give each column a name, or quote the values."
        )
    return TableSource(
        name=file.name,
        iter_chunks=partial(_iter_frames, file, separator, layout, read_options),
        header=layout.column_names,
        has_named_columns=layout.has_header,
        separator=separator,
        heading=layout.heading,
        notes=layout.list_notes(file.name),
    )
