from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nice_tf import InputError
from tests.data.samples import encode_rows, read_columns, read_splits

FRAME = pd.DataFrame({"size": np.arange(12) / 4, "zone": ["01", "02"] * 6})


def test_open_parquet_does_not_model_named_index():
    frame = FRAME.set_axis(pd.Index(list("abcdefghijkl"), name="customer"))
    frame.to_parquet("table.parquet")
    assert read_splits("table.parquet").schema == read_splits(frame).schema
    assert "customer" in read_columns("table.parquet", kind={"customer": "category"})


@pytest.mark.parametrize("value", [[1, 2], {"a": 1}, b"red"])
def test_nested_or_binary_column_is_refused_unless_unused(value):
    frame = FRAME.assign(extra=[value] * 12)
    frame.to_parquet("table.parquet")
    for data in (frame, "table.parquet"):
        with pytest.raises(InputError, match=r"a list, a struct or binary.*drop='extra'"):
            read_splits(data)
        assert len(encode_rows(read_splits(data, drop="extra").schema, data)) == 12


def test_open_parquet_keeps_long_integers_beside_null():
    codes = [2**60 + 1, 2**60 + 2, None] * 4
    pq.write_table(pa.table({"account": codes, "size": FRAME["size"]}), "table.parquet")
    assert read_columns("table.parquet")["account"].categories == tuple(map(str, codes[:2]))


def test_open_parquet_reads_parts_in_numeric_order():
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for index in range(12):
        FRAME[index : index + 1].to_parquet(f"parts/part-{index}.parquet")
    schema = read_splits(FRAME).schema
    np.testing.assert_array_equal(encode_rows(schema, "parts"), encode_rows(schema, FRAME))
    FRAME[["size"]].to_parquet("parts/other.parquet")
    with pytest.raises(InputError, match="differ in the columns 'zone'"):
        read_splits("parts")


def test_open_parquet_reads_partition_directories_as_column():
    FRAME.to_parquet("parts", partition_cols=["zone"])
    assert read_columns("parts") == read_columns(FRAME)


def test_open_parquet_keeps_far_int96_timestamp():
    frame = FRAME.assign(until=np.array(["2024-03-01", "9999-12-31"] * 6, "datetime64[us]"))
    frame.to_parquet("table.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_columns("table.parquet")["until"].maximum == np.datetime64("9999-12-31").astype(int)


@pytest.mark.parametrize("directory", ["lake", "lake/table", "lake/table/data/zone=01"])
@pytest.mark.parametrize(
    "log",
    [
        "_delta_log/0.json",
        ".hoodie/hoodie.properties",
        "metadata/v1.metadata.json",
        "snapshot/snapshot-1",
    ],
)
def test_open_parquet_rejects_versioned_table(directory, log):
    Path("lake/table", log).parent.mkdir(parents=True)
    FRAME.to_parquet("lake/table/data", partition_cols=["zone"])
    Path("lake/table", log).touch()
    with pytest.raises(InputError, match=r"table is a table of .* Export the table"):
        read_splits(directory)
