"""Splitting shuffled rows into training, validation and test sets."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nice_tf.core import limits
from nice_tf.core.errors import InputError
from nice_tf.data.schema import Batch, Schema
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.data.source import Source

type ValidationReader = Callable[[Schema], ShuffledRowStore]
"""Reads the user's validation data, once the training data has given the schema."""

_DEFAULT_TEST_FRACTION = 0.1
_MAX_TEST_ROW_COUNT = 50_000


@dataclass(frozen=True)
class DataSplits:
    """A source that has been read for training.

    Attributes:
        name: The default model name.
        schema: The schema inferred from the source.
        train: The training rows.
        validation: The validation rows, in memory.
        test: The test rows, which may be empty.
        fingerprint: Changes when the rows, their order or the size of `train` change.
        notes: Messages for the user about what reading skipped or assumed.
        validation_weights: The weight of each validation row, or None if they have none.
    """

    name: str
    schema: Schema
    train: ShuffledRowStore
    validation: Batch
    test: ShuffledRowStore
    fingerprint: str
    notes: list[str]
    validation_weights: np.ndarray | None = None


def derive_model_name(source_name: str) -> str:
    """Return a name for a model of this source that is safe in a path and in a URL."""
    path = Path(re.sub(r"(?<!ubyte)\.gz$", "", source_name, flags=re.IGNORECASE))
    stem = path.stem if path.is_absolute() else source_name.partition(".")[0]
    return re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-_")[:60] or "data"


def validate_row_count(row_count: int, source_name: str) -> None:
    """Raise `InputError` if `row_count` rows are too few to train on."""
    if row_count < limits.MIN_ROW_COUNT:
        raise InputError(
            f"{source_name} has {row_count} rows; training needs at least {limits.MIN_ROW_COUNT}."
        )


def split_rows(
    source: Source,
    schema: Schema,
    store: ShuffledRowStore,
    *,
    test_fraction: float | None,
    max_validation_row_count: int,
    validation_store: ShuffledRowStore | None = None,
    test_store: ShuffledRowStore | None = None,
) -> DataSplits:
    """Hold out test rows, and then validation rows: a tenth, or up to a fifth of a small set.

    Args:
        source: The source of the rows, for its name and notes.
        schema: The schema of the rows.
        store: The rows to split.
        test_fraction: The fraction of `store` to hold out for testing, or None for the default.
        max_validation_row_count: The upper bound on the size of the validation set.
        validation_store: The user's validation data, or the source's own validation split.
        test_store: The source's own test split. If given, `test_fraction` is ignored.
    """
    if test_store is None:
        fraction = _DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
        test_count = max(int(fraction > 0), round(fraction * len(store)))
        test_store, store = store.split(min(_MAX_TEST_ROW_COUNT, test_count))
    checksum = store.checksum
    if validation_store:
        checksum ^= validation_store.checksum >> 1  # Shifted, so that equal data does not cancel.
        train_store = store
        validation_store, _ = validation_store.split(
            min(max_validation_row_count, len(validation_store))
        )
    else:
        validation_count = max(1, len(store) // 10, min(200, len(store) // 5))
        validation_store, train_store = store.split(min(max_validation_row_count, validation_count))
    return DataSplits(
        name=derive_model_name(source.name),
        schema=schema,
        train=train_store,
        validation=validation_store.load(),
        test=test_store,
        fingerprint=f"{len(train_store)}-{checksum:08x}",
        notes=source.notes,
        validation_weights=validation_store.get_weights(),
    )
