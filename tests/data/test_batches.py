import numpy as np

from nice_tf.data import shuffled_store
from nice_tf.data.batches import make_batch_dataset
from nice_tf.data.schema import Batch, ImageSchema


def test_make_batch_dataset_shuffles_sorted_rows_on_disk_and_resumes(monkeypatch):
    monkeypatch.setattr(shuffled_store, "BLOCK_BYTES", 2000)
    row_ids = np.arange(10_000, dtype=np.uint16).reshape(-1, 1, 1, 1)
    batches = (Batch(x, np.empty((500, 0))) for x in np.split(row_ids, 20))
    store = shuffled_store.shuffle_rows(batches, seed=0)
    assert len(store.make_shards()) == 10

    def read_row_ids(first_step, call_count):
        schema = ImageSchema((1, 1, 1), 65_535)
        dataset = make_batch_dataset(
            store, schema, batch_size=100, steps_per_call=5, seed=0, first_step=first_step
        )
        return np.concatenate([x.numpy().ravel() for x, _ in dataset.take(call_count)])

    two_epochs = read_row_ids(0, 40)
    for epoch in np.split(two_epochs, 2):
        np.testing.assert_array_equal(np.sort(epoch), row_ids.ravel())
    batch_means = two_epochs.reshape(-1, 100).mean(axis=1)
    assert np.abs(batch_means - 5000).max() < 1200
    np.testing.assert_array_equal(read_row_ids(113, 3), two_epochs[11_300:12_800])
