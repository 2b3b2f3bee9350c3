"""Data sets from TensorFlow Datasets, which is imported on first use because it is slow."""

import math
import re
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.readers.tf_dataset import (
    CHUNK_SIZE,
    BatchFactory,
    flatten_features,
    iter_frames,
    iter_image_chunks,
)
from nice_tf.data.source import IMAGE_CHUNK_VALUE_COUNT, ImageSource, Source, TableSource

_NAME_PATTERN = re.compile(r"(?P<dataset>[a-z][a-z0-9_]*)(?:/(?P<config>[\w.=-]+))?")
_CONNECT_TIMEOUT_SECONDS = 4


def _create_builder(name: str, data_dir: str | None) -> Any:
    message = f"{name!r} is neither a file or directory nor the name of a TFDS data set."
    match = _NAME_PATTERN.fullmatch(name)
    if not match:
        raise InputError(message)
    import tensorflow_datasets as tfds

    # Otherwise TFDS looks for cloud credentials and for community data sets.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    try:
        builder_class = tfds.core.registered.imported_builder_cls(match["dataset"])
        return builder_class(data_dir=data_dir, config=match["config"])
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(message) from error


def _check_connection(url: str) -> None:
    """Raise unless the server at `url` responds, with any HTTP status."""
    try:
        request = urllib.request.Request(url, method="HEAD")
        urllib.request.urlopen(request, timeout=_CONNECT_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as response:
        response.close()


def _download_dataset(builder: Any, name: str) -> None:
    import tensorflow_datasets as tfds

    try:
        if builder.url_infos:  # Without a network, TFDS itself retries for minutes.
            _check_connection(next(iter(builder.url_infos)))
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    except Exception as error:  # TFDS has no base class for its failures.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot download {name} ({cause}).\nWithout a network, train on a directory of IDX "
            f"files or images, or on 'digits', or point {format_option('data_dir')} at prepared "
            "TFDS data."
        ) from error


def _choose_image_batch_size(builder: Any, name: str, *, is_resized: bool) -> int:
    """Return how many images to read at once, or raise `InputError` if they cannot be used."""
    shape: tuple[Any, ...] = tuple(
        getattr(builder.info.features["image"], "shape", None) or (None,)
    )
    # downsampled_imagenet states its size only in the name of its configuration.
    sides = re.fullmatch("([0-9]+)x([0-9]+)", getattr(builder.builder_config, "name", ""))
    if sides and shape[:2] == (None, None):
        shape = (int(sides[1]), int(sides[2]), *shape[2:])
    remedy = f"Resize with an option such as {format_option('image_size', 32)}."
    if None in shape:
        if not is_resized and not builder.is_prepared():
            raise InputError(f"The TFDS data set {name} has no images of one fixed size. {remedy}")
        return 1
    if math.prod(shape) > limits.MAX_IMAGE_VALUE_COUNT and not is_resized:
        raise InputError(
            f"The TFDS data set {name} has images of shape {shape}; the limit is "
            f"{limits.MAX_IMAGE_VALUE_COUNT:,} values. {remedy}"
        )
    return min(CHUNK_SIZE, IMAGE_CHUNK_VALUE_COUNT // math.prod(shape) + 1)


def _validate_table_features(features: Mapping[str, Any], name: str) -> None:
    import tensorflow_datasets as tfds

    column_count = 0
    for key, feature in features.items():
        is_tensor = isinstance(feature, tfds.features.Tensor)
        if not is_tensor or len(feature.shape) > 1 or None in feature.shape:
            raise InputError(
                f"The TFDS data set {name} has no feature `image`, and is not a table: {key!r} is "
                "not a number, a label, a text or a vector of fixed length."
            )
        column_count += math.prod(feature.shape)
    if column_count > limits.MAX_COLUMN_COUNT:
        raise InputError(
            f"{name} has {column_count:,} columns; the limit is {limits.MAX_COLUMN_COUNT:,}."
        )


def _iter_batches(
    builder: Any, split_name: str, keys: list[str], batch_size: int
) -> Iterator[Mapping[str, Any]]:
    def select_features(example: Any) -> dict[str, Any]:
        return {key: example[key] for key in keys}

    if getattr(builder.info.file_format, "value", None) == "array_record":  # Not for tf.data.
        examples = map(select_features, builder.as_data_source(split=split_name))
        for batch in batched(examples, batch_size, strict=False):
            yield tf.nest.map_structure(lambda *values: np.array(values), *batch)
    else:
        dataset = builder.as_dataset(split=split_name).map(select_features)
        yield from dataset.batch(batch_size).prefetch(1).as_numpy_iterator()


def _iter_labeled_frames(
    features: Mapping[str, Any], iter_batches: BatchFactory
) -> Iterator[pd.DataFrame]:
    """Yield frames in which each class label is a category, by name. -1 is a missing label."""
    for frame in iter_frames(iter_batches):
        for key, feature in features.items():
            if getattr(feature, "num_classes", None):
                frame[key] = pd.Categorical.from_codes(frame[key], feature.names)
        yield frame


def open_tfds(name: str, data_dir: str | None, resize_shape: tuple[int, int] | None) -> Source:
    """Open a TFDS data set of images or a table. It is downloaded only if it can be used.

    A `validation` split validates training; in a data set with no `test` split, it is the test.

    Args:
        name: `DATASET` or `DATASET/CONFIG`.
        data_dir: Where TFDS keeps its data, or None for its default.
        resize_shape: The `(height, width)` that the images will be resized to, or None.
    """
    builder = _create_builder(name, data_dir)
    features = builder.info.features
    convert_batches: Any = iter_image_chunks
    if has_images := "image" in features:
        keys = [key for key in ("image", "label") if key in features]
        batch_size = _choose_image_batch_size(builder, name, is_resized=bool(resize_shape))
    else:
        keys, batch_size = list(features.keys()), CHUNK_SIZE
        _validate_table_features(flatten_features(features), name)
        convert_batches = partial(_iter_labeled_frames, flatten_features(features))
    if not builder.is_prepared():
        _download_dataset(builder, name)
    splits = {
        key: partial(convert_batches, partial(_iter_batches, builder, key, keys, batch_size))
        for key in builder.info.splits
    }
    train_split = splits.pop("train" if "train" in splits else next(iter(splits)))
    source_name = name.replace("/", "-")
    source: Source = ImageSource(source_name, train_split)
    if not has_images:
        source = TableSource(source_name, train_split, list(next(train_split()).columns))
    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
        source.notes.append(f"{name} has no test split, so its validation split is the test.")
    source.iter_test_chunks = splits.get("test")
    source.iter_validation_chunks = splits.get("validation")
    return source
