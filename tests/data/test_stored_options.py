"""A run's reader options settle an ambiguous file, and never override an unambiguous one."""

from pathlib import Path

import numpy as np
import pytest

from nice_tf import InputError
from tests.data.samples import encode_rows, read_csv_text

CASES = {
    "decimal": (
        {"decimal": "comma"},
        "a;b\n" + "1,200;1.500\n3,400;2.500\n" * 4,
        ["a;b\n1,200;1.500\n", "a,b\n1.2,1500\n", "a\tb\n1.2\t1500\n"],
    ),
    "date_format": (
        {"date_format": "%d/%m/%Y"},
        "a,b\n" + "1,01/02/2024\n2,03/04/2024\n" * 4,
        ["a,b\n1,01/02/2024\n", "a,b\n1,2024-02-01\n", "a,b\n1,02/01/2024\n1,02/13/2024\n"],
    ),
    "header": (
        {"header": "no"},
        "2019,2020\n" + "1,2\n3,4\n" * 4,
        ["2019,2020\n1,2\n", "a,b\n2019,2020\n"],
    ),
    "totals_row": ({"totals_row": "yes"}, "a,b\n" + "1,2\n3,4\n" * 4 + "16,24\n", ["a,b\n1,2\n"]),
}


@pytest.mark.parametrize("name", CASES)
def test_stored_option_reads_later_files_like_training_file(name):
    options, training_text, later_texts = CASES[name]
    schema = read_csv_text(training_text, **options).schema
    expected = encode_rows(schema, "table.csv", **options)[0]
    for text in later_texts:
        Path("later.csv").write_text(text)
        np.testing.assert_array_equal(encode_rows(schema, "later.csv", **options)[0], expected)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"decimal": "comma"}, "a,b\n1.200,1500\n"),
        ({"decimal": "comma"}, "a\tb\n1.200\t1500\n"),
        ({}, "a\tb\n1.200\t1500\n"),
        ({}, "a,b\n2,950\n3,1.500\n"),
    ],
)
def test_training_range_does_not_settle_decimal_mark(options, text):
    schema = read_csv_text("a;b\n" + "1,2;1.500\n3,4;2.500\n" * 4, **options).schema
    Path("later.csv").write_text(text)
    with pytest.raises(InputError, match="Pass decimal='point' or decimal='comma'"):
        encode_rows(schema, "later.csv", **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_stored_encoding_does_not_apply_to_utf8(encoding):
    schema = read_csv_text("a,b\n" + "1,blué\n2,red\n" * 4).schema
    Path("later.csv").write_text("a,b\n1,blué\n", encoding)
    assert encode_rows(schema, "later.csv", encoding="cp1252").tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\n" + "2.432\t16\n600\t13\n" * 4,
        "a|b\n" + "2.432|1\n1.061|2\n" * 4,
        "a\n" + "2.432\n600\n" * 4,
    ],
)
def test_points_that_may_group_thousands_require_decimal_option(text):
    with pytest.raises(InputError, match="decimal='comma'"):
        read_csv_text(text)
    assert read_csv_text(text, decimal="comma").schema.columns[0].maximum == 2432


def test_three_decimals_in_comma_separated_file_are_decimals():
    assert read_csv_text("a,b\n" + "2.432,1\n1.060,2\n" * 4).schema.columns[0].maximum == 2.432
