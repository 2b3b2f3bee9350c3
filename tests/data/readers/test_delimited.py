import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from nice_tf import InputError
from nice_tf.core.errors import use_command_line_syntax
from tests.data.samples import CLEAN_CSV, CLEAN_ROWS, count_rows, read_csv_text, read_splits


def format_csv(separator=",", formatters=None, **writer_options):
    """Return `CLEAN_CSV` with a function from `formatters` applied to the cells of its column."""
    header, *rows = CLEAN_ROWS
    functions = [(formatters or {}).get(name, str) for name in header]
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, **writer_options)
    writer.writerow(header)
    for row in rows:
        writer.writerow(cell and fn(cell) for fn, cell in zip(functions, row, strict=True))
    return buffer.getvalue()


def format_dates(date_format):
    return format_csv(formatters={"when": lambda cell: pd.Timestamp(cell).strftime(date_format)})


def format_numbers(format_fn, separator=","):
    formatters = dict.fromkeys(("amount", "count"), lambda cell: format_fn(float(cell)))
    return format_csv(separator, formatters)


EQUIVALENT_FILES = {
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "quotes": format_csv(quoting=csv.QUOTE_ALL),
    "carriage returns": CLEAN_CSV.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "spaces": CLEAN_CSV.replace(",", " , "),
    "title": "Report,,,\n,,,\n" + CLEAN_CSV,
    "export details": "Exported,2024-01-01\nRows,6\n\n" + CLEAN_CSV,
    "group names": "Money,,Other,\n" + CLEAN_CSV,
    "separator line": "sep=;\n" + format_csv(";"),
    "empty rows": CLEAN_CSV.replace("red\n", "red\n\n  \n") + ",,,\n,,,\n",
    "trailing separator": CLEAN_CSV.replace("\n", ",\n"),
    "letter case": CLEAN_CSV.replace("31,red", "31,RED."),
    "combining accent": CLEAN_CSV.replace("04,blué", "04,blue\u0301"),
    "n/a": CLEAN_CSV.replace(",,", ",N/A,"),
    "minus sign": CLEAN_CSV.replace("-2.25", "\u22122.25"),
    "exponents": format_numbers("{:e}".format),
    "thousands": format_numbers("{:,}".format),
    "decimal commas": format_numbers(
        lambda value: f"{value:,g}".translate(str.maketrans(",.", ".,")), ";"
    ),
    "day first": format_dates("%d/%m/%Y"),
    "month first": format_dates("%m/%d/%Y"),
    "dots": format_dates("%d.%m.%Y"),
    "month names": format_dates("%d %b %Y"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_open_delimited_gives_same_rows_for_every_dialect(variant):
    expected = read_csv_text(CLEAN_CSV).fingerprint
    assert read_csv_text(EQUIVALENT_FILES[variant], "VARIANT.CSV").fingerprint == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN_CSV[:-9], "line 7: 3 cells"),
        (CLEAN_CSV + '1,2,"2024', "quote"),
        (CLEAN_CSV + "Total,1229,,\n", "line 8 looks like a totals row.*'Total'"),
        (CLEAN_CSV + "1254.25,1229,,\n", "line 8 looks like a totals row.*'amount', 'count'"),
        ("a\n" + "1,5\n2,5\n" * 4, "decimal commas"),
        (",".join(["1"] * 3000), "the limit is 1,024"),
    ],
)
def test_open_delimited_rejects_malformed_file(text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text)


def test_open_delimited_rejects_other_encodings():
    Path("table.csv").write_bytes(CLEAN_CSV.encode("cp1252"))
    with use_command_line_syntax(), pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read_splits("table.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_open_delimited_applies_encoding(encoding):
    Path("encoded.csv").write_bytes(CLEAN_CSV.encode(encoding))
    assert read_splits("encoded.csv", encoding=encoding).schema == read_csv_text(CLEAN_CSV).schema


@pytest.mark.parametrize(
    "text",
    [
        "move\n" + "1\n-1\n" * 49 + "0\n-1\n-1\n",
        "a,b\n" + "1,2\n-1,-2\n" * 10 + "1,2\n1,2\n",
        "name,a\n" + "mean,1\nmedian,2\n" * 5 + "total,3\n",
    ],
)
def test_open_delimited_keeps_last_row_that_is_data(text):
    assert count_rows(read_csv_text(text)) == text.count("\n") - 1


@pytest.mark.parametrize(("totals_row", "expected_count"), [("yes", 8), ("no", 9)])
def test_totals_row_option_overrides_guess(totals_row, expected_count):
    text = "a;b\n" + "1,5;2\n2,5;3\n" * 4 + "16;20\n"
    with pytest.raises(InputError, match="totals_row='yes'"):
        read_csv_text(text)
    assert count_rows(read_csv_text(text, totals_row=totals_row)) == expected_count


@pytest.mark.parametrize("first_line", ["7,0.27,6", "7,,6", ",,6"])
def test_detect_dialect_keeps_first_row_without_header(first_line):
    splits = read_csv_text(f"{first_line}\n" + "6.3,0.3,5\n8.1,0.28,6\n" * 5)
    assert count_rows(splits) == 11
    assert not splits.schema.has_named_columns


@pytest.mark.parametrize("header", ["0,1", "2019,2020", "a,2020"])
def test_detect_dialect_accepts_numeric_header(header):
    splits = read_csv_text(f"{header}\n" + "6.3,0.3\n8.1,0.28\n" * 5)
    assert splits.schema.names == header.split(",")


def apply_edits(edits):
    rows = [list(row) for row in CLEAN_ROWS]
    for row_index, column_index, cell in edits:
        rows[row_index][column_index] = cell
    return rows


SEPARATORS = st.sampled_from(",;\t")
ARBITRARY_CELLS = st.sampled_from(
    [
        "",
        "1",
        "-2.5",
        "1,5",
        "1e400",
        "x",
        "2024-01-01",
        "1/2/24",
        '"',
        " ",
        "\0",
        "NaN",
        "=A1",
        "٣",
    ]
)
VALID_NUMBERS = st.sampled_from(["5000", "7000.5", "+6e3", " 8000 "])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    edits=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3), ARBITRARY_CELLS), max_size=12),
    separator=SEPARATORS,
)
@example(edits=[], separator=",")
@example(edits=[(1, 3, "=A1"), (2, 3, "x")], separator=";")
def test_open_delimited_never_drops_rows_silently(edits, separator):
    try:
        splits = read_csv_text("\n".join(map(separator.join, apply_edits(edits))))
    except InputError:
        # A text column accepts any word, so such edits alone are no reason to reject the file.
        if all(row > 0 and column == 3 and cell in ("x", "=A1") for row, column, cell in edits):
            raise
        return
    has_quote = any(cell == '"' for *_, cell in edits)  # A pair of quotes can join two lines.
    has_skip_note = any("Skipped" in note or "no header" in note for note in splits.notes)
    assert count_rows(splits) == 6 or has_skip_note or has_quote


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    edits=st.lists(st.tuples(st.integers(1, 5), st.integers(0, 1), VALID_NUMBERS), max_size=12),
    separator=SEPARATORS,
)
def test_open_delimited_reads_valid_numbers_exactly(edits, separator):
    rows = apply_edits(edits)
    splits = read_csv_text("\n".join(map(separator.join, rows)))
    cells = np.concatenate([splits.train.load().x, splits.validation.x, splits.test.load().x])
    expected = np.array([[float(cell or "nan") for cell in row[:2]] for row in rows[1:]])
    np.testing.assert_array_equal(np.sort(cells[:, :2], axis=0), np.sort(expected, axis=0))
