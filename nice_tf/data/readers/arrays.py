"""NumPy arrays, `.npy` and `.npz`: a table up to two dimensions, and images above that."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError
from nice_tf.data.source import (
    IMAGE_CHUNK_VALUE_COUNT,
    ImageChunk,
    ImageChunkFactory,
    ImageSource,
    Source,
    TableSource,
    iter_chunk_slices,
    make_placeholder_names,
    make_row_index,
)

_TRAIN_KEYS = ("x_train", "train_images", "train", "x", "images", "data", "arr_0")
_TRAIN_LABEL_KEYS = ("y_train", "train_labels", "y", "labels", "label", "target")
_TEST_KEYS = ("x_test", "test_images", "test")
_TEST_LABEL_KEYS = ("y_test", "test_labels")
_CORRUPT_FILE_ERRORS = (
    *(ValueError, EOFError, MemoryError, OverflowError, SyntaxError, TokenError),
    *(OSError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(
            f"{path} is not a valid numeric NumPy file: it is empty, truncated, or holds Python "
            "objects, which are never loaded. Save a numeric array with numpy.save."
        ) from error


def is_array_like(data: Any) -> bool:
    """Return whether `data` is a NumPy array, a list or an eager tensor."""
    return isinstance(data, np.ndarray | list) or hasattr(data, "numpy")


def convert_to_array(data: Any) -> np.ndarray:
    """Return `data` as an array, or raise `InputError` if it is ragged."""
    try:
        return np.asarray(data)
    except ValueError as error:
        raise InputError(f"The data is not a rectangular array ({error}).") from error


def make_image_chunk_factory(
    load_array: Callable[[], np.ndarray], labels: np.ndarray | None = None
) -> ImageChunkFactory:
    """Return a function that iterates over an array of images in chunks.

    Args:
        load_array: Returns the `[image_count, ...]` array. See `open_array`.
        labels: One label per image. An array of any other size is ignored.
    """
    array = load_array()
    image_count, values_per_image = len(array), math.prod(array.shape[1:])
    labels = labels.ravel() if labels is not None and labels.size == image_count else None

    def iter_chunks() -> Iterator[ImageChunk]:
        for rows in iter_chunk_slices(image_count, values_per_image, IMAGE_CHUNK_VALUE_COUNT):
            yield ImageChunk(np.array(load_array()[rows]), None if labels is None else labels[rows])

    return iter_chunks


def open_array(
    name: str, load_array: Callable[[], np.ndarray], labels: np.ndarray | None = None
) -> Source:
    """Open a numeric array as a table or as images, according to its rank.

    Args:
        name: What messages call the source.
        load_array: Returns the array. It is called for each chunk, so that the pages of a
            memory-mapped file do not stay resident.
        labels: One label per image.
    """
    array = load_array()
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} holds {array.dtype} values, not numbers. For text, use a DataFrame or a CSV."
        )
    if not 1 <= array.ndim <= 4 or 0 in array.shape[1:]:
        raise InputError(
            f"{name} has shape {array.shape}. Pass [rows, columns] for a table, "
            "or [count, height, width] or [count, height, width, channels] for images."
        )
    if array.ndim > 2:
        return ImageSource(name, make_image_chunk_factory(load_array, labels))
    row_count, column_count = len(array), math.prod(array.shape[1:])
    header = make_placeholder_names(min(column_count, limits.MAX_COLUMN_COUNT + 1))
    dtype = np.float32 if array.dtype == np.float32 else np.float64

    def iter_chunks() -> Iterator[pd.DataFrame]:
        for rows in iter_chunk_slices(row_count, column_count):
            cells = np.array(load_array()[rows], dtype).reshape(-1, column_count)
            yield pd.DataFrame(cells, make_row_index(rows.start, len(cells)), header)

    return TableSource(name, iter_chunks, header, has_named_columns=False)


def map_npy(path: Path) -> np.ndarray:
    """Memory-map a `.npy` file for reading."""
    with _translate_errors(path):
        return np.lib.format.open_memmap(path, mode="r")


def open_npy(path: Path) -> Source:
    """Open a `.npy` file, which may be larger than memory."""
    return open_array(path.name, lambda: map_npy(path))


def open_npz(path: Path) -> Source:
    """Load a `.npz` file: its only array, or the arrays with conventional names such as `x`."""
    with _translate_errors(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        assert archive.zip is not None
        if sum(member.file_size for member in archive.zip.infolist()) > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to over {limits.MAX_UNPACKED_BYTES >> 30} GiB. "
                "Save it as .npy, which is read in chunks."
            )
        stored_keys = {key.lower(): key for key in archive.files}

        def find_array(keys: tuple[str, ...]) -> np.ndarray | None:
            matches = (np.asarray(archive[stored_keys[key]]) for key in keys if key in stored_keys)
            return next(matches, None)

        train_array = find_array(_TRAIN_KEYS if len(stored_keys) > 1 else tuple(stored_keys))
        if train_array is None:
            raise InputError(f"{path} holds the arrays {archive.files}. Name the data 'x'.")
        train_labels = find_array(_TRAIN_LABEL_KEYS)
        test_array, test_labels = find_array(_TEST_KEYS), find_array(_TEST_LABEL_KEYS)
    source = open_array(path.name, lambda: train_array, train_labels)
    if test_array is None:
        return source
    if isinstance(source, ImageSource):
        source.iter_test_chunks = make_image_chunk_factory(lambda: test_array, test_labels)
    else:
        source.notes.append(f"The test array of {path.name} is not used: pass it to `evaluate`.")
    return source
