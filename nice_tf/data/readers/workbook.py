"""`.xlsx` workbooks: choosing the sheet, and finding the table on it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions
from nice_tf.data.column_names import format_list
from nice_tf.data.readers.table_layout import (
    SAMPLE_RECORD_COUNT,
    Record,
    detect_layout,
    find_known_header,
)
from nice_tf.data.readers.totals_row import resolve_totals_row
from nice_tf.data.readers.workbook_cells import Row, iter_rows, open_workbook_file, read_rows
from nice_tf.data.source import TableSource, iter_chunk_slices

SUFFIXES = {".xlsx", ".xlsm"}


def _to_records(rows: Sequence[Row], width: int = 0) -> list[Record]:
    return [
        (number, ["" if value is None else str(value) for value in row] + [""] * (width - len(row)))
        for number, row in rows
    ]


def _choose_sheet(
    workbook: Any, name: str, read_options: ReadOptions, known_names: Sequence[str]
) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if title := read_options.sheet:
        if title not in sheets:
            raise InputError(f"{name} has no sheet {title!r}. It has {format_list(list(sheets))}.")
        return sheets[title]
    if (title := read_options.get_fallbacks().sheet) in sheets:
        return sheets[title]
    samples = {
        title: [row for _, row in _to_records(list(islice(iter_rows(sheet, name), 50)))]
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    used_titles = [title for title, rows in samples.items() if rows]
    titles = (
        [title for title in used_titles if find_known_header(samples[title], known_names) != -1]
        or [
            title
            for title in used_titles
            if sum(sum(map(bool, row)) > 1 for row in samples[title]) > limits.MIN_ROW_COUNT
        ]
        or used_titles
    )
    if not titles:
        raise InputError(f"{name} is empty.")
    if len(titles) > 1:
        raise InputError(
            f"{name} has tables on the sheets {format_list(titles)}. "
            f"Choose one, such as {format_option('sheet', titles[0])}."
        )
    return sheets[titles[0]]


def open_workbook(path: Path, read_options: ReadOptions, known_names: Sequence[str]) -> TableSource:
    """Load one sheet. Its cells keep their types: numbers, dates, booleans and strings."""
    name = path.name
    with open_workbook_file(path) as workbook:
        sheet = _choose_sheet(workbook, name, read_options, known_names)
        notes = [f"Read sheet {sheet.title!r} of {name}."] * (len(workbook.worksheets) > 1)
        rows = read_rows(path, sheet)
    margin = min(
        (next(i for i, v in enumerate(row) if v is not None) for _, row in rows), default=0
    )
    rows = [(number, row[margin:]) for number, row in rows]
    width = max((len(row) for _, row in rows), default=0)
    records = _to_records(rows[:SAMPLE_RECORD_COUNT], width)
    layout = detect_layout(name, records, read_options, known_names, min_width=width)
    data_rows = dict(rows[len(layout.heading) :])
    frame = pd.DataFrame(list(data_rows.values()), pd.Index(data_rows, name="row"), dtype=object)
    frame = frame.reindex(columns=range(width)).set_axis(layout.column_names, axis=1)
    if len(frame):
        row_numbers = pd.RangeIndex(frame.index[0], frame.index[-1] + 1, name="row")
        if width == 1:  # In one column, an empty row is a missing value.
            frame = frame.reindex(row_numbers)
        elif empty_count := len(row_numbers) - len(frame):
            notes.append(f"Skipped {empty_count:,} empty rows in {name}.")
        frame = resolve_totals_row(frame, name, read_options, is_whole_table=True)

    def iter_chunks() -> Iterator[pd.DataFrame]:
        return (frame.iloc[rows] for rows in iter_chunk_slices(*frame.shape))

    notes += layout.list_notes(name)
    return TableSource(name, iter_chunks, layout.column_names, layout.has_header, notes=notes)
