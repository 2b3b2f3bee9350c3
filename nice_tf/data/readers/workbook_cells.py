"""The cell values of an `.xlsx` workbook's sheets."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nice_tf.core import limits
from nice_tf.core.errors import InputError

Row = tuple[int, list[Any]]
"""A row's 1-based number, and its values up to the last one that is not None."""


@contextmanager
def open_workbook_file(path: Path, *, data_only: bool = True) -> Iterator[Any]:
    """Yield an openpyxl workbook. With `data_only`, a formula's cell holds its stored result."""
    import openpyxl  # Takes a fifth of a second.

    try:
        with zipfile.ZipFile(path) as archive:
            sizes = (
                item.file_size for item in archive.infolist() if "/media/" not in item.filename
            )
            if sum(sizes) > limits.MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unpacks to over {limits.MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV."
                )
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
            with closing(workbook):
                yield workbook
    except InputError:
        raise
    except Exception as error:  # openpyxl has no base class for its failures.
        raise InputError(
            f"{path} is not a valid .xlsx workbook, or has a password ({error})."
        ) from error


def _get_value(cell: Any) -> Any:
    """Return a cell's value. A code that the format `00000` pads with zeros is text."""
    value = cell.value
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return None if isinstance(value, str) and not value.strip() else value


def _iter_cell_rows(sheet: Any, source_name: str) -> Iterator[tuple[int, Sequence[Any]]]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table.
    cell_count = width = 0
    for row_number, cells in enumerate(sheet.iter_rows(), 1):
        cell_count += len(cells) or 1
        row_width = next((cell.column for cell in reversed(cells) if cell.value is not None), 0)
        width = max(width, row_width)
        if max(cell_count, row_width and row_number * width) > limits.MAX_WORKBOOK_CELL_COUNT:
            raise InputError(
                f"{source_name} spans over {limits.MAX_WORKBOOK_CELL_COUNT:,} cells. "
                "Save it as CSV."
            )
        yield row_number, cells


def iter_rows(sheet: Any, source_name: str, blank_cells: set[str] | None = None) -> Iterator[Row]:
    """Yield the rows that have a value. Stored cells without one are added to `blank_cells`."""
    for row_number, cells in _iter_cell_rows(sheet, source_name):
        if blank_cells is not None:
            blank_cells.update(
                cell.coordinate
                for cell in cells
                # A formula whose result is "" has the type "str".
                if cell.value is None and cell.data_type != "str" and hasattr(cell, "coordinate")
            )
        values = list(map(_get_value, cells))
        while values and values[-1] is None:
            values.pop()
        if values:
            yield row_number, values


def _reject_formulas(path: Path, title: str, coordinates: set[str]) -> None:
    with open_workbook_file(path, data_only=False) as workbook:
        for _, cells in _iter_cell_rows(workbook[title], path.name):
            for cell in cells:
                if cell.data_type == "f" and cell.coordinate in coordinates:
                    raise InputError(
                        f"{path.name}, cell {cell.coordinate} is a formula with no stored result. "
                        "Open the workbook in a spreadsheet program, and save it."
                    )


def read_rows(path: Path, sheet: Any) -> list[Row]:
    """Return the result of `iter_rows`, with each merged cell repeated in the rows that it spans.

    Raises:
        InputError: If a formula has no stored result, and would be read as a missing value.
    """
    from python_calamine import CalamineWorkbook  # Most commands read no workbook.

    blank_cells: set[str] = set()
    rows = dict(iter_rows(sheet, path.name, blank_cells))
    if blank_cells:
        _reject_formulas(path, sheet.title, blank_cells)
    # openpyxl gives these only outside its streaming mode, with every cell in memory.
    with CalamineWorkbook.from_path(path) as workbook:
        merged_ranges = workbook.get_sheet_by_name(sheet.title).merged_cell_ranges or []
    last_row_number, filled_count = max(rows, default=0), 0
    for (first_index, column_index), (last_index, _) in merged_ranges:
        row_numbers = range(first_index + 2, min(last_index + 1, last_row_number) + 1)
        if (filled_count := filled_count + len(row_numbers)) > limits.MAX_WORKBOOK_CELL_COUNT:
            raise InputError(f"{path.name} has too many merged cells. Save it as CSV.")
        if merged := rows.get(first_index + 1, [])[column_index : column_index + 1]:
            for values in filter(None, map(rows.get, row_numbers)):
                values += [None] * (column_index + 1 - len(values))
                values[column_index] = merged[0]
    return list(rows.items())
