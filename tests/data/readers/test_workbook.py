import zipfile

import numpy as np
import openpyxl
import pytest

from nice_tf import InputError
from nice_tf.core import limits
from tests.data.samples import count_rows, encode_rows, read_columns, read_splits


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    sheet.append(["size", "zone"])
    for index in range(8):
        sheet.append([1.125 + index, ["north", "south"][index // 4]])
    return sheet


def save(sheet):
    sheet.parent.save("table.xlsx")
    return "table.xlsx"


def test_open_workbook_finds_table_among_notes_and_margins(sheet):
    expected = read_splits(save(sheet)).fingerprint
    sheet.insert_rows(5)
    sheet.insert_rows(1, 2)
    sheet.insert_cols(1)
    sheet["B1"] = "Report"
    sheet.parent.create_sheet("Notes", 0).append(["Source", "Survey"])
    assert read_splits(save(sheet)).fingerprint == expected


def test_open_workbook_requires_choice_between_tables_and_remembers_it(sheet):
    sheet.parent.copy_worksheet(sheet).append([9, "north"])
    with pytest.raises(InputError, match="sheet='Sheet'"):
        read_splits(save(sheet))
    with pytest.raises(InputError, match="has no sheet 'Data'"):
        read_splits("table.xlsx", sheet="Data")
    splits = read_splits("table.xlsx", sheet="Sheet Copy")
    assert count_rows(splits) == 9
    assert len(encode_rows(splits.schema, "table.xlsx", sheet="Sheet Copy")) == 9


def test_open_workbook_repeats_merged_cell(sheet):
    expected = read_splits(save(sheet)).fingerprint
    sheet.merge_cells("B2:B5")
    assert read_splits(save(sheet)).fingerprint == expected


def test_open_workbook_keeps_zeros_of_number_format(sheet):
    for row in range(2, 10):
        sheet.cell(row, 2, [1067, 80331][row % 2]).number_format = "00000"
    assert read_columns(save(sheet))["zone"].categories == ("01067", "80331")


@pytest.mark.parametrize(
    ("value", "message"),
    [("#DIV/0!", "row 3, column 'size': '#DIV/0!'"), ("=1+1", "A3 is a formula with no stored")],
)
def test_open_workbook_rejects_cell_without_value(sheet, value, message):
    sheet["A3"] = value
    with pytest.raises(InputError, match=message):
        read_splits(save(sheet))


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_WORKBOOK_CELL_COUNT"])
def test_open_workbook_rejects_file_past_limit(sheet, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(InputError, match="Save it as CSV"):
        read_splits(save(sheet))


@pytest.mark.parametrize(
    ("stored_result", "expected"),
    [('t="n"><f>A2</f><v>7.5</v>', 7.5), ('t="str"><f>""</f><v/>', np.nan)],
)
def test_open_workbook_takes_stored_result_beside_formatted_blank(sheet, stored_result, expected):
    sheet["A3"], sheet["D4"].number_format = 999, "0.0"
    with zipfile.ZipFile(save(sheet)) as source, zipfile.ZipFile("edited.xlsx", "w") as edited:
        for name in source.namelist():
            edited.writestr(
                name, source.read(name).decode().replace('t="n"><v>999</v>', stored_result)
            )
    cells = encode_rows(read_splits("edited.xlsx").schema, "edited.xlsx")
    np.testing.assert_array_equal(cells[:2, 0], [1.125, expected])


def test_open_workbook_rejects_sparse_sheet_of_huge_area(sheet):
    sheet["XFD1"] = sheet["A2000"] = " "
    with pytest.raises(InputError, match="spans over"):
        read_splits(save(sheet))
