import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns import DateColumn
from nice_tf.serving import date_ops

DAY_COLUMN = DateColumn("d")


def test_parse_dates_and_format_dates_agree_with_numpy():
    days = np.random.default_rng(0).integers(-200_000, 200_000, 500)
    iso_dates = days.astype("datetime64[D]").astype(str)
    np.testing.assert_array_equal(date_ops.parse_dates(DAY_COLUMN, tf.constant(iso_dates)), days)
    formatted = date_ops.format_dates(DAY_COLUMN, tf.constant(days, tf.float64))
    assert formatted.numpy().astype(str).tolist() == iso_dates.tolist()


def test_parse_dates_distinguishes_missing_from_invalid():
    invalid = ["2023-02-29", "2023-13-01", "2023-abc-01", "2023-01-01 24:00", "01/02/2024", b"\xff"]
    days = date_ops.parse_dates(DAY_COLUMN, tf.constant(["", "N/A", *invalid]))
    np.testing.assert_array_equal(days, [np.nan, np.nan, *[np.inf] * len(invalid)])


@pytest.mark.parametrize("time_zone", ["", "-02:30", "Europe/Berlin"])
@pytest.mark.parametrize("resolution_seconds", [1, 1e-3])
@pytest.mark.parametrize(
    ("date_format", "texts"),
    [
        ("", ["1990-1-2", "2024/01/31 1:05", "20230623", "20230623T120000Z", "2024-05-01T12"]),
        ("", ["2024-05-01 12:00:00+02", "2024-05-01 12:00:00.5 -0230", "2024-05-01 12:00 UTC"]),
        ("", ["2024-03-31 02:30", "2024-10-27 02:30", "2024-01-01T00:00:01.5000009"]),
        ("%d/%m/%y %H:%M", ["1/2/24 13:05", "31/12/69 00:00"]),
        ("%b %d, %Y %I:%M %p", ["Feb 1, 2024 12:05 AM", "Dec 31, 1999 1:00 PM"]),
    ],
)
def test_parse_dates_agrees_with_python(date_format, texts, resolution_seconds, time_zone):
    resolution = resolution_seconds / 86_400
    column = DateColumn("d", 0, 0, resolution, date_format=date_format, time_zone=time_zone)
    expected = column.parse(pd.Series(texts, name="d"), ColumnParser("data"))
    np.testing.assert_array_equal(date_ops.parse_dates(column, tf.constant(texts)), expected)


@pytest.mark.parametrize(
    ("time_zone", "resolution_seconds", "text"),
    [
        ("", 1, "2024-01-01T04:00:09Z"),
        ("-02:30", 1e-3, "1969-12-31T23:59:59.010-02:30"),
        ("Europe/Berlin", 60, "2024-07-01T00:30:00+02:00"),
        ("+09:00", 86_400, "2024-07-01"),
    ],
)
def test_format_dates_keeps_zone_and_fraction(time_zone, resolution_seconds, text):
    column = DateColumn("d", resolution=resolution_seconds / 86_400, time_zone=time_zone)
    days = date_ops.parse_dates(column, tf.constant([text]))
    assert date_ops.format_dates(column, days).numpy()[0].decode() == text
