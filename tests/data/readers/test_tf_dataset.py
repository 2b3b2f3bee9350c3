import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.data.samples import PIXELS, read_splits

MATRIX = np.random.default_rng(0).normal(size=(32, 5))
FRAME = pd.DataFrame({"size": MATRIX[:, 0], "color": ["red", "blué"] * 16})
PIPELINES = [
    lambda dataset: dataset,
    lambda dataset: dataset.batch(5),
    lambda dataset: dataset.batch(8, drop_remainder=True).prefetch(1),
    lambda dataset: dataset.batch(8, drop_remainder=True).unbatch(),
]


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("data", [MATRIX, MATRIX[:, 0], FRAME, PIXELS[:24].swapaxes(1, 2)])
def test_open_tf_dataset_gives_same_rows_as_its_data(data, has_labels, pipeline):
    tensors = data.to_dict("list") if data is FRAME else data
    if data is FRAME:
        tensors["size"] = MATRIX[:, 0]
    dataset = tf.data.Dataset.from_tensor_slices(
        (tensors, np.arange(len(data))) if has_labels else tensors
    )
    actual, expected = read_splits(pipeline(dataset)), read_splits(data)
    assert (actual.schema, actual.fingerprint) == (expected.schema, expected.fingerprint)
