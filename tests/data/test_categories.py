from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nice_tf import InputError
from nice_tf.data.columns import CategoryColumn
from tests.data.samples import read_columns, read_splits


def make_table(counts):
    values = [value for value, count in counts.items() for _ in range(count)]
    return {"code": values, "size": np.arange(len(values)) / 4}


@pytest.mark.parametrize("kind", [None, {"code": "category"}])
@pytest.mark.parametrize(
    "values",
    [
        ["01067", "80331", "20095"],
        ["1234567890123456789", "1234567890123456791"],
        ["1.1", "1.10", "1.2"],
    ],
)
def test_codes_are_written_back_as_read(values, kind):
    column = read_columns(make_table(dict.fromkeys(values, 9)), kind=kind)["code"]
    assert sorted(column.decode(np.arange(len(values)))) == sorted(values)


@pytest.mark.parametrize("values", [["1", "2"], ["1.5", "2.0"], ["1", "1.5"], ["+1", "1.0"]])
def test_numeric_categories_are_written_back_as_read(values):
    table = make_table(dict.fromkeys(values, 9))
    column = read_columns(table, kind={"code": "category"})["code"]
    assert sorted(map(str, column.decode(np.arange(2)))) == values


def test_many_codes_are_refused_as_identifier():
    with pytest.raises(InputError, match=r"leading zeros.*kind=\{'code': 'whole'\}"):
        read_columns(make_table({f"{number:04}": 1 for number in range(50)}))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"AA": 200, "Aa": 30, "aa": 1}, ("AA", "Aa", "aa")),
        ({"AA": 200, "Aa": 1}, ("AA", "Aa")),
        ({"MW": 200, "mW": 1}, ("MW", "mW")),
        ({"Polish": 30, "polish": 20}, ("Polish", "polish")),
        ({"red": 200, "Red": 3, "RED.": 1, "blue": 9}, ("red", "blue")),
        ({"New York": 20, "New\u00a0York": 19, "Oslo": 9}, ("New York", "Oslo")),
        ({"TRUE": 20, "true": 19, "FALSE": 9, "0": 2}, ("TRUE", "FALSE")),
        ({"north": 20, "south": 19, "NA": 9}, ("north", "south")),
        ({"TRUE": 20, "FALSE": 19, "NA": 9, "?": 1}, ("TRUE", "FALSE")),
        ({"YES": 20, "NO": 19, "NA": 9}, ("YES", "NO")),
        ({"01": 20, "02": 19, "NA": 9}, ("01", "02")),
        ({"EU": 20, "AS": 19, "NA": 9}, ("EU", "AS", "NA")),
        ({"None": 20, "Na": 19, "Cl": 10, "NA": 9}, ("None", "Na", "Cl")),
    ],
)
def test_only_typos_and_missing_values_are_no_categories(counts, expected):
    assert read_columns(make_table(counts))["code"].categories == expected


def test_notes_name_merged_and_missing_variants():
    notes = "\n".join(read_splits(pd.DataFrame(make_table({"red": 50, "Red": 1, "NA": 2}))).notes)
    assert "merged 'Red' into 'red'" in notes
    assert "read 'NA' as missing" in notes


def test_na_among_words_is_missing_with_note_that_names_option():
    frame = pd.DataFrame(make_table({"EMEA": 20, "APAC": 19, "NA": 9}))
    note = "Column 'code': read 'NA' as missing. For a category, pass na='category'."
    assert note in read_splits(frame).notes
    assert read_columns(frame, na="category")["code"].categories == ("EMEA", "APAC", "NA")


@pytest.mark.parametrize(
    ("other", "na", "expected"), [("EU", "missing", ("EU",)), ("red", "category", ("red", "NA"))]
)
def test_na_option_overrides_guess(other, na, expected):
    assert read_columns(make_table({other: 9, "NA": 2}), na=na)["code"].categories == expected


def test_categorical_is_never_merged():
    counts = {"red": 100, "Red": 3, "red ": 2, "NA": 1}
    frame = pd.DataFrame(make_table(counts)).astype({"code": "category"})
    assert read_columns(frame)["code"].categories == tuple(counts)


@pytest.mark.parametrize(
    ("categories", "value", "strict_code", "caseless_code"),
    [
        (("red", "blue"), "BLUE.", 1, 1),
        (("red", "blue"), "NA", np.nan, -1),
        (("kW", "MW"), "mW", -1, 1),
        (("GW", "MW"), "mW", -1, 1),
        (("US", "EU"), "eu", 1, 1),
        (("True", "False"), "0", 1, -1),
        (("80331", "01067"), "1067.0", 1, -1),
    ],
)
def test_encode_categories_follows_category_matching(categories, value, strict_code, caseless_code):
    column = CategoryColumn("code", categories=categories)
    columns = column, replace(column, category_matching="caseless")
    codes = [column.encode(pd.Series([value]))[0] for column in columns]
    np.testing.assert_array_equal(codes, [strict_code, caseless_code])
