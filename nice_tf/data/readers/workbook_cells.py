"""The cell values of an `.xlsx` workbook's sheets."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nice_tf.core import limits
from nice_tf.core.errors import InputError

Row = tuple[int, list[Any]]
"""A row's 1-based number, and its values up to the last one that is not None."""

_MERGED_RANGE_PATTERN = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
_UNCOMPUTED_FORMULA_PATTERN = re.compile(
    rb"<c\s(?![^<>]*t=\"str\")[^<>]*?\br=\"([A-Z]+[0-9]+)\"[^<>]*>\s*"
    rb"<f\b[^<>]*(?:/>|>[^<]*</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>"
)


@contextmanager
def open_workbook_file(path: Path) -> Iterator[Any]:
    """Yield an openpyxl workbook that holds the stored results of its formulas."""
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
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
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


def iter_rows(sheet: Any, source_name: str) -> Iterator[Row]:
    """Yield the rows of `sheet` that have a value."""
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table.
    cell_count = 0
    for row_number, cells in enumerate(sheet.iter_rows(), 1):
        cell_count += len(cells) or 1
        if cell_count > limits.MAX_WORKBOOK_CELL_COUNT:
            raise InputError(
                f"{source_name} has over {limits.MAX_WORKBOOK_CELL_COUNT:,} cells. Save it as CSV."
            )
        values = list(map(_get_value, cells))
        while values and values[-1] is None:
            values.pop()
        if values:
            yield row_number, values


def read_rows(sheet: Any, source_name: str) -> list[Row]:
    """Return the result of `iter_rows`, with each merged cell repeated in the rows that it spans.

    Raises:
        InputError: If a formula has no stored result, and would be read as a missing value.
    """
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as file:  # A read-only sheet shows neither of these.
        xml = file.read()
    if match := _UNCOMPUTED_FORMULA_PATTERN.search(xml):
        raise InputError(
            f"{source_name}, cell {match[1].decode()} is a formula with no stored result. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    rows = dict(iter_rows(sheet, source_name))
    last_row_number, filled_count = max(rows, default=0), 0
    for reference in _MERGED_RANGE_PATTERN.findall(xml):
        column_number, first_row, _, last_row = range_boundaries(reference.decode())
        row_numbers = range(first_row + 1, min(last_row, last_row_number) + 1)
        if (filled_count := filled_count + len(row_numbers)) > limits.MAX_WORKBOOK_CELL_COUNT:
            raise InputError(f"{source_name} has too many merged cells. Save it as CSV.")
        if merged := rows.get(first_row, [])[column_number - 1 : column_number]:
            for values in filter(None, map(rows.get, row_numbers)):
                values += [None] * (column_number - len(values))
                values[column_number - 1] = merged[0]
    return list(rows.items())
