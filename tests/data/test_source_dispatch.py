import contextlib
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from nice_tf import InputError
from nice_tf.core.options import ReadOptions
from nice_tf.data.source_dispatch import open_source
from tests.data.samples import (
    CLEAN_CSV,
    PIXEL_LABELS,
    PIXELS,
    read_csv_text,
    read_splits,
    save_image,
)
from tests.support import encode_idx


def test_open_source_gives_same_images_for_every_format():
    np.save("a.npy", PIXELS.astype(np.float64))
    np.savez("a.npz", images=PIXELS[..., None], labels=PIXEL_LABELS)
    Path("images-idx3-ubyte").write_bytes(encode_idx(PIXELS))
    for index, image in enumerate(PIXELS):
        save_image(f"directory/{index:02}.PNG", Image.fromarray(image))
    dataset = tf.data.Dataset.from_tensor_slices(PIXELS)
    labeled_dataset = tf.data.Dataset.from_tensor_slices((PIXELS[..., None], PIXEL_LABELS))
    inputs = [
        "a.npy",
        Path("a.npz"),
        "images-idx3-ubyte",
        "directory",
        dataset,
        dataset.batch(7),
        labeled_dataset,
        PIXELS.tolist(),
    ]
    assert {read_splits(data).fingerprint for data in inputs} == {read_splits(PIXELS).fingerprint}


def test_open_source_gives_same_table_for_every_format():
    frame = pd.read_csv(
        io.StringIO(CLEAN_CSV), parse_dates=["when"], dtype={"count": "Int64", "kind": "category"}
    )
    frame.set_axis(list("abcdef")).to_parquet("table.parquet")
    expected = read_csv_text(CLEAN_CSV).fingerprint
    frame.to_excel("table.xlsx", index=False)
    frame.to_csv("table.CSV.gz", index=False)
    for name in ("table.jsonl", "table.ndjson.gz"):
        frame.to_json(name, orient="records", lines=True, date_format="iso")
    names = ["table.parquet", "table.xlsx", "table.CSV.gz", "table.jsonl", "table.ndjson.gz"]
    assert {read_splits(data).fingerprint for data in [frame, *names]} == {expected}


@pytest.mark.parametrize("is_json", [False, True])
def test_open_source_reads_standard_input_repeatedly(monkeypatch, is_json):
    frame = pd.read_csv(io.StringIO(CLEAN_CSV))
    text = frame.to_json(orient="records", lines=True) if is_json else CLEAN_CSV
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    expected = read_splits(frame).fingerprint
    assert [read_splits("-").fingerprint for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MIN_GZIP_LIMIT_BYTES"])
def test_open_source_rejects_gzip_file_that_is_truncated_or_too_large(monkeypatch, limit):
    content = gzip.compress(CLEAN_CSV.encode())
    Path("a.csv.gz").write_bytes(content[:-12])
    with pytest.raises(InputError, match="not a valid gzip file"):
        read_splits("a.csv.gz")
    Path("a.csv.gz").write_bytes(gzip.compress(CLEAN_CSV.encode() * 5000))
    monkeypatch.setattr(f"nice_tf.core.limits.{limit}", 5 * len(CLEAN_CSV))
    with pytest.raises(InputError, match="unpacks to over"):
        read_splits("a.csv.gz")


def capture_bytes(write_fn):
    buffer = io.BytesIO()
    write_fn(buffer)
    return buffer.getvalue()


VALID_FILES = {
    "a.npy": capture_bytes(lambda file: np.save(file, PIXELS)),
    "a.npz": capture_bytes(lambda file: np.savez_compressed(file, x=PIXELS)),
    "a-idx3-ubyte.gz": gzip.compress(encode_idx(PIXELS), mtime=0),
    "a.png": capture_bytes(lambda file: Image.fromarray(PIXELS[0]).save(file, "PNG")),
}


@pytest.mark.parametrize("file_name", VALID_FILES)
def test_open_source_reads_uncorrupted_file(file_name):
    Path(file_name).write_bytes(VALID_FILES[file_name])
    (chunk,) = open_source(file_name, ReadOptions()).iter_chunks()
    np.testing.assert_array_equal(chunk.pixels[0].squeeze(), PIXELS[0])


@pytest.mark.parametrize("file_name", VALID_FILES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(offset=st.integers(0, 1500), patch=st.binary(max_size=4), truncate=st.booleans())
def test_corrupt_file_raises_only_input_error(file_name, offset, patch, truncate):
    content = VALID_FILES[file_name]
    offset %= len(content)
    tail = b"" if truncate else patch + content[offset + len(patch) :]
    Path(file_name).write_bytes(content[:offset] + tail)
    may_change_shape = file_name == "a.npy" and not truncate  # Its header has no checksum.
    with contextlib.suppress(InputError):
        assert read_splits(file_name).schema.shape == (6, 8, 1) or may_change_shape
