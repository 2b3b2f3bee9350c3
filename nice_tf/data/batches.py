"""Training batches as a function of the seed and the step, so that a resumed run repeats them."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from nice_tf.core import runtime
from nice_tf.data.schema import Batch, Schema
from nice_tf.data.shuffled_store import ShuffledRowStore


def _draw_epoch_rows(weights_by_shard: list[np.ndarray], seed: int, epoch: int) -> list[np.ndarray]:
    """Return each shard's row indices for one epoch, in which a row recurs as its weight says.

    This is systematic resampling: the epoch keeps its length, and a row's count is within 1 of its
    expectation. Unlike weights in the loss, it spends no part of a batch on negligible rows.
    """
    cumulative = np.concatenate(weights_by_shard).cumsum()
    offset = np.random.default_rng([seed, epoch, 0, 1]).random()
    points = (np.arange(len(cumulative)) + offset) * (cumulative[-1] / len(cumulative))
    rows = np.searchsorted(cumulative[:-1], points, side="right")
    starts = np.cumsum([0, *map(len, weights_by_shard[:-1])])
    parts = np.split(rows, np.searchsorted(rows, starts[1:]))
    return [part - start for part, start in zip(parts, starts, strict=True)]


def _iter_batches(
    store: ShuffledRowStore, row_count: int, seed: int, first_row: int
) -> Iterator[Batch]:
    """Yield `row_count` rows at a time from endless epochs, starting at row `first_row`."""
    runtime.restore_malloc_settings()  # tf.data resets them when it starts a generator.
    shards, weights = store.make_shards(), store.get_weights_by_shard()
    first_epoch, rows_to_skip = divmod(first_row, len(store))
    pending: list[Batch] = []
    rows_needed = row_count
    for epoch in itertools.count(first_epoch):
        epoch_rows = _draw_epoch_rows(weights, seed, epoch) if weights else None
        for shard_index in np.random.default_rng([seed, epoch]).permutation(len(shards)):
            rows = epoch_rows[shard_index] if epoch_rows else np.arange(len(shards[shard_index]))
            shard_size = len(rows)
            if rows_to_skip >= shard_size:
                rows_to_skip -= shard_size
                continue
            shard = shards[shard_index].load()
            rng = np.random.default_rng([seed, epoch, shard_index + 1])
            indices = rng.permutation(rows)[rows_to_skip:]
            rows_to_skip = 0
            while len(indices):
                pending.append(shard.take(indices[:rows_needed]))
                indices = indices[rows_needed:]
                rows_needed -= len(pending[-1].x)
                if not rows_needed:
                    yield Batch.concatenate(pending)
                    pending, rows_needed = [], row_count


def make_batch_dataset(
    store: ShuffledRowStore,
    schema: Schema,
    *,
    batch_size: int,
    steps_per_call: int,
    seed: int,
    first_step: int,
) -> tf.data.Dataset:
    """Return an infinite, prefetched dataset that reshuffles `store` in every epoch.

    Args:
        store: The training rows. One with twice the weight comes twice as often.
        schema: Their schema.
        batch_size: The number of rows in one step.
        steps_per_call: The number of batches concatenated in one element.
        seed: The seed of the row order.
        first_step: The number of batches to skip.

    Returns:
        Elements `(x, condition)`, each with `steps_per_call * batch_size` rows. `x` has
        `schema.storage_dtype`, and `condition` is float64.
    """
    row_count = steps_per_call * batch_size
    dataset = tf.data.Dataset.from_generator(
        lambda: map(tuple, _iter_batches(store, row_count, seed, first_step * batch_size)),
        output_signature=(
            tf.TensorSpec([row_count, *schema.shape], schema.storage_dtype),
            tf.TensorSpec([row_count, len(schema.conditions)], tf.float64),
        ),
    )
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread would have no parameter to tune.
    return dataset.prefetch(2).with_options(options)
