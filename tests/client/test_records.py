import pandas as pd
import pytest

from nice_tf.client.records import convert_records
from tests.data.samples import read_splits


@pytest.mark.parametrize("time_zone", [None, "UTC"])
@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_epoch_numbers_become_timestamps_only_in_date_columns(time_zone, unit):
    times = pd.date_range("2024-03-01", periods=8, freq="7h", tz=time_zone, unit=unit)
    frame = pd.DataFrame({"time": times, "bytes": times.asi8})
    records = frame.assign(time=times.asi8).to_dict("records")
    actual = convert_records(read_splits(frame).schema, records)
    assert actual.to_dict("list") == frame.to_dict("list")
