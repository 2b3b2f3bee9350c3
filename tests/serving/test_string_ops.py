import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from nice_tf.data.columns import UNKNOWN_CATEGORY, CategoryColumn
from nice_tf.serving import string_ops


def make_category_column(*categories):
    return CategoryColumn("code", maximum=len(categories) - 1.0, categories=categories)


@pytest.mark.parametrize("category_matching", ["strict", "caseless"])
@pytest.mark.parametrize(
    "categories",
    [
        ("red", "Blué", "New York", "=1+1", "Straße", "İzmir", "..."),
        ("AA", "Aa", "aa", "NA", "kW"),
        ("True", "False"),
        ("01067", "1.10", "1.1", "80331"),
        ("a", "a ", "A"),
    ],
)
def test_encode_categories_agrees_with_python(categories, category_matching):
    column = replace(make_category_column(*categories), category_matching=category_matching)
    values = ["", " ", ".", "NA", "na", "?", "1", "0", "yes", "1067", "80331.0", "'=1+1", "other"]
    for category in categories:
        values += [category, category.upper(), category.lower(), f"\u00a0{category}.\t"]
        values += [unicodedata.normalize("NFD", category), category.replace(" ", "  ")]
    values.append("\uff52\uff45\uff44")
    expected = column.encode(pd.Series(values))
    actual = string_ops.encode_categories(column, tf.constant(values))
    assert dict(zip(values, map(str, actual.numpy()), strict=True)) == dict(
        zip(values, map(str, expected), strict=True)
    )


def test_encode_categories_accepts_invalid_utf8():
    codes = string_ops.encode_categories(make_category_column("red"), tf.constant([b"\xff\xfe"]))
    assert codes == UNKNOWN_CATEGORY


def test_encode_categories_distinguishes_missing_from_unknown():
    column = make_category_column("blue", "red")
    codes = string_ops.encode_categories(column, tf.constant(["red", "blue", "", "green"]))
    np.testing.assert_array_equal(codes, [1, 0, np.nan, UNKNOWN_CATEGORY])


@pytest.mark.parametrize("direction", [-np.inf, np.inf])
def test_encode_categories_tolerates_parser_error_in_last_digit(direction):
    categories = np.array([-1 / 3, 1e-30, 0.1 + 0.2, 7, 1.2345e22])
    values = tf.constant(np.nextafter(categories, direction))
    codes = string_ops.encode_categories(make_category_column(*categories), values)
    np.testing.assert_array_equal(codes, range(len(categories)))


def test_encode_categories_keeps_distinct_numbers_apart():
    column = make_category_column(0, 0.3, 0.1 + 0.2, 2**52)
    unknown_values = [1e-300, 0.3 + 1e-14, 2**52 + 1, np.inf]
    values = tf.constant([0.1 + 0.2, 0.3, 2**52, np.nan, *unknown_values], tf.float64)
    np.testing.assert_array_equal(
        string_ops.encode_categories(column, values), [2, 1, 3, np.nan, *[UNKNOWN_CATEGORY] * 4]
    )


def test_decode_categories_returns_nearest_category():
    cells = tf.constant([-3, 0.6, 9, np.nan], tf.float64)
    text = string_ops.decode_categories(make_category_column("blue", "red"), cells)
    assert text.numpy().tolist() == [b"blue", b"red", b"red", b""]
    numbers = string_ops.decode_categories(make_category_column(2.5, 7), cells)
    np.testing.assert_array_equal(numbers, [2.5, 7, 7, np.nan])
