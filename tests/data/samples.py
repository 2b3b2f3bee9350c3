"""Small inputs for the tests of the data layer, and functions that write and read them."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd

from nice_tf.core.options import ReadOptions, TrainOptions
from nice_tf.data.source_dispatch import open_source
from nice_tf.images import inputs as image_inputs
from nice_tf.tabular import inputs as table_inputs
from tests.support import encode_idx

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 8), dtype=np.uint8)
PIXEL_LABELS = np.arange(30) % 3

CLEAN_CSV = """\
amount,count,when,kind
1234.5,3,2024-01-15,red
-2.25,1200,2024-02-03,blué
0.5,7,2023-12-31,red
10.75,8,2024-03-04,blué
3.5,,2024-03-24,red
7.25,11,2024-05-06,red
"""
CLEAN_ROWS = list(csv.reader(io.StringIO(CLEAN_CSV)))


def read_splits(data, **keywords):
    options = TrainOptions.from_keywords(keywords)
    source = open_source(data, options, resize_shape=options.resize_shape)
    inputs = {"images": image_inputs, "table": table_inputs}[source.kind]
    return inputs.read_splits(source, options)


def read_csv_text(text, file_name="table.csv", **keywords):
    Path(file_name).write_text(text, encoding="utf-8", newline="")
    return read_splits(file_name, **keywords)


def read_columns(data, **keywords):
    """Return the inferred columns by name. A dict is written as a CSV file first."""
    if isinstance(data, dict):
        pd.DataFrame(data).to_csv("columns.csv", index=False)
        data = "columns.csv"
    return {column.name: column for column in read_splits(data, **keywords).schema.columns}


def encode_rows(schema, data, **training_options):
    """Return the cells that a run of `schema`, trained with these options, reads from `data`."""
    read_options = ReadOptions.from_stored(training_options)
    inputs = {"images": image_inputs, "table": table_inputs}[schema.kind]
    source = inputs.open_input(schema, data, read_options)
    chunks = inputs.iter_input_chunks(schema, source, read_options)
    return np.concatenate([chunk.batch.x for chunk in chunks])


def count_rows(splits):
    return len(splits.train) + len(splits.validation.x) + len(splits.test)


def write_idx_directory(directory, pixels=PIXELS):
    """Write 20 training and 10 test images with labels, named as in MNIST."""
    Path(directory).mkdir()
    for split, rows in (("train", slice(20)), ("t10k", slice(20, 30))):
        for name, array in (("images-idx3", pixels), ("labels-idx1", PIXEL_LABELS)):
            path = Path(directory, f"{split}-{name}-ubyte.gz")
            path.write_bytes(gzip.compress(encode_idx(array[rows])))


def save_image(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
