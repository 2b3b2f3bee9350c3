"""`tf.data` datasets, and the conversion of their batches to chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from nice_tf.core.errors import InputError
from nice_tf.data.source import (
    ImageChunk,
    ImageSource,
    Source,
    TableSource,
    make_placeholder_names,
    make_row_index,
)

CHUNK_SIZE = 2048

BatchFactory = Callable[[], Iterable[Mapping[str, Any]]]
"""Starts a pass over dicts of NumPy arrays with a batch dimension."""


def flatten_features(features: Any, prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested dicts, under names such as `outer/inner`."""
    leaves: dict[str, Any] = {}
    for key, value in features.items():
        is_nested = hasattr(value, "items")
        leaves |= flatten_features(value, f"{prefix}{key}/") if is_nested else {prefix + key: value}
    return leaves


def _decode_strings(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "OS":
        return values
    try:
        return np.array([item.decode() if isinstance(item, bytes) else item for item in values])
    except UnicodeDecodeError as error:
        raise InputError(f"The feature {name!r} holds binary data, not UTF-8 text.") from error


def iter_image_chunks(iter_batches: BatchFactory) -> Iterator[ImageChunk]:
    """Yield a chunk for each batch, which has `image` and optionally `label`."""
    for batch in iter_batches():
        labels = batch.get("label")
        has_labels = labels is not None and np.ndim(labels) == 1
        yield ImageChunk(
            batch["image"], _decode_strings(batch["label"], "label") if has_labels else None
        )


def iter_frames(iter_batches: BatchFactory) -> Iterator[pd.DataFrame]:
    """Yield a frame for each batch. A vector `v` gives the columns `v_1`, `v_2` and so on."""
    first_row = 0
    for batch in iter_batches():
        if "image" in batch:
            frame = pd.DataFrame(batch["image"])
            frame.columns = make_placeholder_names(frame.shape[1])
        else:
            columns = {}
            for name, array in flatten_features(batch).items():
                vectors = array.reshape(len(array), -1).T
                for number, values in enumerate(vectors, 1):
                    key = name if len(vectors) == 1 else f"{name}_{number}"
                    columns[key] = _decode_strings(values, name)
            frame = pd.DataFrame(columns)
        yield frame.set_axis(make_row_index(first_row, len(frame)))
        first_row += len(frame)


def _find_batch_size(dataset: tf.data.Dataset) -> int | None:
    """Return the size of the last `batch` in the pipeline, which an element's shape cannot show."""
    while not type(dataset).__name__.endswith("UnbatchDataset"):
        if (batch_size := getattr(dataset, "_batch_size", None)) is not None:
            return tf.get_static_value(batch_size)
        if not (inputs := dataset._inputs()):
            break
        dataset = inputs[0]
    return None


def _is_batched(dataset: tf.data.Dataset) -> bool:
    """Infer whether the elements of a dataset of dicts have a batch dimension."""
    specs = dataset.element_spec
    if "image" not in specs:
        leading_shapes = [spec.shape[:1] for spec in tf.nest.flatten(specs)]
        return all(shape.rank and shape == leading_shapes[0] for shape in leading_shapes)
    shape = specs["image"].shape
    if shape.rank and shape[0] in (None, _find_batch_size(dataset)):
        return True
    has_batched_labels = "label" in specs and specs["label"].shape[:1] == shape[:1]
    if shape.rank > 1 and (shape.rank == 4 or has_batched_labels):
        return True
    return shape.rank == 3 and shape[2] not in (1, 3, 4, None)


def _convert_element(x: Any, label: Any = None, *_: Any) -> dict[str, Any]:
    features = dict(x) if isinstance(x, Mapping) else {"image": x}
    return features | ({"label": label} if "image" in features and label is not None else {})


def open_tf_dataset(dataset: tf.data.Dataset) -> Source:
    """Open a finite dataset, batched or not.

    An element is `x` or `(x, label)`. `x` is an image, a row of numbers, or a dict that holds
    either `image` and optionally `label`, or a table's columns.
    """
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The tf.data.Dataset is infinite. Pass it without repeat().")
    has_labels = isinstance(dataset.element_spec, tuple)
    dataset = dataset.map(_convert_element)
    dataset = dataset.rebatch(CHUNK_SIZE) if _is_batched(dataset) else dataset.batch(CHUNK_SIZE)
    specs = dataset.element_spec
    if "image" in specs and specs["image"].shape.rank > 2:
        return ImageSource("data", partial(iter_image_chunks, dataset.as_numpy_iterator))
    iter_chunks = partial(iter_frames, dataset.as_numpy_iterator)
    header = list(next(iter_chunks(), pd.DataFrame()).columns)
    notes = ["The labels of the dataset are not modeled: make them a column."] * has_labels
    return TableSource("data", iter_chunks, header, "image" not in specs, notes=notes)
