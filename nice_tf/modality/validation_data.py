"""Validation data that the user supplies. It is read as a trained model would read it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nice_tf.core.errors import InputError
from nice_tf.core.options import TrainOptions
from nice_tf.data.row_weights import convert_weights, pair_with_weights, read_weight_column
from nice_tf.data.schema import Batch, Schema
from nice_tf.data.shuffled_store import ShuffledRowStore, WeightedBatch, shuffle_rows
from nice_tf.data.source import InputChunk, TableSource
from nice_tf.frontend.adapters import ADAPTERS

_WEIGHTS_DESCRIPTION = "The third item of `validation_data`"


def _unpack_tuple(data: Any) -> tuple[Any, np.ndarray | None]:
    """Return the data and the weights of Keras' `(x,)`, `(x, y)` or `(x, y, sample_weight)`."""
    if not isinstance(data, tuple):
        return data, None
    if not 1 <= len(data) <= 3:
        raise InputError(
            "`validation_data` must be x, (x, labels) or (x, labels, sample_weight), where labels "
            f"may be None; got a tuple of {len(data)} items."
        )
    x, labels, weights = (*data, None, None)[:3]
    weights = None if weights is None else convert_weights(weights, _WEIGHTS_DESCRIPTION)
    return x if labels is None else (x, labels), weights


def _iter_trainable_batches(
    schema: Schema, chunks: Iterable[InputChunk], notes: list[str]
) -> Iterator[Batch]:
    """Yield rounded pixels, or cells in which a new category, which has no loss, is missing."""
    unknown_count = 0
    for (x, condition), _ in chunks:
        converted = schema.convert_for_training(x)
        unknown_count += int(np.isnan(converted).sum() - np.isnan(x).sum())
        yield Batch(converted, condition)
    if unknown_count:
        notes.append(
            f"{unknown_count:,} validation cells have a category that the training data lacks, "
            "and count as missing."
        )


def _read_rows(
    schema: Schema, data: Any, options: TrainOptions, notes: list[str]
) -> ShuffledRowStore:
    data, weights = _unpack_tuple(data)
    adapter = ADAPTERS[schema.kind]
    source = adapter.open_input(schema, data, options)
    if weights is None and options.weight and isinstance(source, TableSource):
        if options.weight.lower() in map(str.lower, source.header):
            weights = read_weight_column(source, source.iter_chunks, options.weight, options)
        else:
            notes.append(f"{source.name} has no column {options.weight!r}, so it is not weighted.")
    input_chunks = adapter.iter_input_chunks(schema, source, options)
    batches = _iter_trainable_batches(schema, input_chunks, notes)
    if weights is None:
        store = shuffle_rows(batches, options.seed or 0)
    else:
        chunks = ((batch, len(batch.x)) for batch in batches)
        pairs = pair_with_weights(chunks, weights, _WEIGHTS_DESCRIPTION)
        weighted = (WeightedBatch(*batch.take(part > 0), part[part > 0]) for batch, part in pairs)
        store = shuffle_rows(weighted, options.seed or 0)
    if not len(store):
        raise InputError(f"{source.name} has no rows.")
    notes += source.notes
    return store


def read_validation_data(
    schema: Schema, data: Any, options: TrainOptions, notes: list[str]
) -> ShuffledRowStore:
    """Return the rows of `data` in random order, with their weights if they have any.

    Args:
        schema: The schema of the training data.
        data: What `fit` takes, or a tuple as in Keras. It may lack the column `options.weight`.
        options: The user's options.
        notes: Receives messages for the user.

    Raises:
        InputError: If `data` is empty, or does not fit `schema`.
    """
    try:
        return _read_rows(schema, data, options, notes)
    except InputError as error:
        raise InputError(f"The validation data cannot be used. {error}") from error
