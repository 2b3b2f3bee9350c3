import numpy as np
import pandas as pd
import pytest

from nice_tf import InputError
from nice_tf.tabular.frame_codec import format_date_columns, to_frame
from tests.data.samples import encode_rows, read_columns, read_splits


def make_frame(*dates):
    return pd.DataFrame({"at": list(dates) * 4})


@pytest.mark.parametrize(
    ("dates", "resolution_seconds"),
    [
        (("20230623", "20231201"), 86_400),
        (("31/01/2024", "01/02/2024"), 86_400),
        (("1/31/24 13:05", "12/1/24 09:00"), 60),
        (("31 Jan 2024", "01 Feb 2024"), 86_400),
        (("2024-05-01 12:00:00.655", "2024-05-01 12:00:00.010"), 1e-3),
        (("2024-05-01T12:00:00.000001Z", "2024-05-01T12:00:07.999999Z"), 1e-6),
        (("2024-05-01 12:00:00+02", "2024-05-01 23:00:00+02"), 3600),
        (("2024-05-01T00:00-05:30", "2024-06-01T00:00-05:30"), 86_400),
        (("2024-05-01 12:00:01 UTC", "2024-05-01 12:00:02 UTC"), 1),
        (("31.01.2024 12:00:00 +0100", "01.02.2024 12:00:01 +0100"), 1),
    ],
)
def test_dates_are_written_back_as_read(dates, resolution_seconds):
    frame = make_frame(*dates)
    schema = read_splits(frame).schema
    assert schema.columns[0].resolution * 86_400 == pytest.approx(resolution_seconds)
    actual = format_date_columns(schema, to_frame(schema, encode_rows(schema, frame)))
    assert actual["at"].tolist() == frame["at"].tolist()


@pytest.mark.parametrize("frequency", ["D", "7h"])
def test_timestamps_keep_named_zone(frequency):
    times = pd.date_range("2024-03-01", periods=90, freq=frequency, tz="Europe/Berlin", unit="s")
    frame = pd.DataFrame({"at": times})
    schema = read_splits(frame).schema
    cells = encode_rows(schema, frame)
    pd.testing.assert_frame_equal(to_frame(schema, cells), frame)
    naive_frame = pd.DataFrame({"at": times.tz_localize(None)})
    np.testing.assert_array_equal(encode_rows(schema, naive_frame), cells)


def test_integers_are_dates_only_if_they_look_like_dates():
    columns = read_columns(pd.DataFrame({"a": [20230623, 20231201] * 4, "b": [20231399, 5] * 4}))
    assert [column.kind for column in columns.values()] == ["date", "whole"]
    with pytest.raises(InputError, match="serial dates"):
        read_columns({"order date": [45_000, 45_100] * 4})


def test_two_digit_years_in_future_require_min_year():
    frame = make_frame("16/07/61", "19/09/99")
    with pytest.raises(InputError, match=r"two-digit year, which may be 1961 or 2061.*min_year"):
        read_splits(frame)
    schema = read_splits(frame, min_year=1930).schema
    assert set(to_frame(schema, encode_rows(schema, frame))["at"].dt.year) == {1961, 1999}


def test_two_digit_years_follow_training_range_and_order():
    schema = read_splits(make_frame("16/07/1950", "19/09/1999")).schema
    cells = encode_rows(schema, make_frame("16/07/61"))
    assert to_frame(schema, cells)["at"][0] == pd.Timestamp("1961-07-16")
