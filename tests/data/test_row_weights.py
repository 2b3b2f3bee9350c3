"""Row weights, from the source to the training batches."""

import numpy as np
import pandas as pd
import pytest

from nice_tf.core.errors import InputError
from nice_tf.core.options import TrainOptions
from nice_tf.data import shuffled_store
from nice_tf.data.batches import make_batch_dataset
from nice_tf.data.columns import WholeColumn
from nice_tf.data.schema import TableSchema
from nice_tf.data.shuffled_store import WeightedBatch, shuffle_rows
from nice_tf.modality import read_training_data
from tests.support import DIGITS, LABELS

FRAME = pd.DataFrame({"a": np.arange(100) / 4, "b": ["x", "y"] * 50, "w": np.arange(100.0) % 5})


def read_splits(data, sample_weight=None, **options):
    return read_training_data(data, TrainOptions(**options), sample_weight=sample_weight)


def test_weight_column_and_sample_weight_stay_with_their_rows():
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME["w"] == 0, "only unused rows"))
    frame.to_csv("table.csv", index=False)
    by_column = read_splits("table.csv", weight="W")
    assert by_column.fingerprint == read_splits(frame[["a", "b"]], frame["w"]).fingerprint
    assert by_column.fingerprint != read_splits(frame[["a", "b"]], frame["w"] ** 2).fingerprint
    assert by_column.schema.names == ["a", "b"]
    assert set(by_column.schema.columns[1].categories) == {"x", "y"}
    for batch, weights in (
        (by_column.train.load(), by_column.train.get_weights()),
        (by_column.test.load(), by_column.test.get_weights()),
        (by_column.validation, by_column.validation_weights),
    ):
        np.testing.assert_array_equal(weights, 4 * batch.x[:, 0] % 5)


def test_sample_weight_stays_with_its_image():
    train = read_splits((DIGITS, LABELS), LABELS, condition=("label",)).train
    np.testing.assert_array_equal(train.get_weights(), train.load().condition[:, 0] + 1)


def test_batches_repeat_rows_by_weight_across_shards_and_resume(monkeypatch):
    monkeypatch.setattr(shuffled_store, "BLOCK_BYTES", 800)
    weights = np.repeat([0.5, 1.0, 2.0], [200, 100, 100])
    ids = np.split(np.arange(400), 8)
    store = shuffle_rows(
        (WeightedBatch(part[:, None] * 1.0, np.empty((50, 0)), weights[part]) for part in ids), 0
    )

    def read_rows(first_step, step_count):
        schema = TableSchema((WholeColumn("id"),), ("id",))
        dataset = make_batch_dataset(
            store, schema, batch_size=50, steps_per_call=step_count, seed=0, first_step=first_step
        )
        return next(iter(dataset))[0].numpy()[:, 0].astype(int)

    rows = read_rows(0, 800)
    assert len(store.make_shards()) == 4
    np.testing.assert_array_equal(np.bincount(rows[:400])[200:], weights[200:])
    np.testing.assert_allclose(np.bincount(rows) / 100, weights, atol=0.15)
    np.testing.assert_array_equal(read_rows(11, 9), rows[550:1000])


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (FRAME, {"sample_weight": np.ones(99)}, "99 values for 100 rows"),
        (DIGITS, {"sample_weight": np.ones(2000)}, "2,000 values for 1,797 rows"),
        (FRAME, {"sample_weight": np.ones((100, 1))}, r"got \(100, 1\)"),
        (FRAME, {"sample_weight": [1, np.nan]}, "got nan at index 1"),
        (FRAME, {"sample_weight": np.zeros(100)}, "no value above 0"),
        (FRAME, {"sample_weight": "w"}, "array of numbers"),
        (FRAME, {"sample_weight": np.ones(100), "weight": "w"}, "not both"),
        (FRAME.assign(w=-FRAME["w"]), {"weight": "w"}, "row 2, column 'w': '-1.0'"),
        (FRAME.assign(w=np.nan), {"weight": "w"}, "row 1, column 'w': the missing value"),
        (FRAME, {"weight": "v"}, "no column 'v'"),
        (DIGITS, {"weight": "w"}, "Images have no columns"),
    ],
)
def test_invalid_weights_are_rejected(data, arguments, message):
    with pytest.raises(InputError, match=message):
        read_splits(data, **arguments)
