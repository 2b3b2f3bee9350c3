"""Selecting the reader for whatever the user passes as data."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.core.options import ReadOptions
from nice_tf.data.readers import (
    arrays,
    delimited,
    digits,
    frames,
    idx,
    image_files,
    json_lines,
    parquet,
    text_files,
    workbook,
)
from nice_tf.data.source import STANDARD_INPUT, Source

_BINARY_READERS = {
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    **dict.fromkeys(parquet.SUFFIXES, parquet.open_parquet),
}


def open_source(
    data: Any,
    read_options: ReadOptions,
    *,
    resize_shape: tuple[int, int] | None = None,
    known_names: Sequence[str] = (),
    find_splits: bool = True,
) -> Source:
    """Open `data` with the reader for its type or file format.

    Args:
        data: A path, `-` for standard input, a data set's name, a DataFrame, a
            `tf.data.Dataset`, an array, or a tuple `(images, labels)`.
        read_options: Settings that the data does not determine.
        resize_shape: The `(height, width)` to resize image files to.
        known_names: Column names that a text file's header is expected to hold.
        find_splits: Whether image directories named `train` and `test` are splits.

    Raises:
        InputError: If `data` does not exist, or has an unsupported or corrupt format.
    """
    if isinstance(data, str | os.PathLike):
        if data == STANDARD_INPUT:
            return _open_stream(sys.stdin.buffer, "stdin", read_options, known_names)
        if Path(data).is_fifo():
            with open(data, "rb") as pipe:
                return _open_stream(pipe, Path(data).name, read_options, known_names)
        if os.path.exists(data):
            path = Path(os.path.abspath(data))
            return _open_path(path, read_options, resize_shape, known_names, find_splits)
        if Path(data).suffix or not isinstance(data, str):
            raise InputError(f"There is no file or directory {os.fspath(data)!r}.")
        if data == "digits":
            return digits.open_digits()
        from nice_tf.data.readers import tfds  # Imports TensorFlow.

        return tfds.open_tfds(data, read_options.data_dir, resize_shape)
    if isinstance(data, pd.DataFrame | pd.Series | dict):
        return frames.open_frame(pd.DataFrame(data))
    if hasattr(data, "element_spec"):
        from nice_tf.data.readers import tf_dataset  # Imports TensorFlow.

        return tf_dataset.open_tf_dataset(data)
    return _open_array_like(data)


def _open_stream(
    stream: IO[bytes], name: str, read_options: ReadOptions, known_names: Sequence[str]
) -> Source:
    """A stream has no suffix, so its first character tells JSON Lines from delimited text."""
    file = text_files.open_text_file(text_files.spool_stream(stream), name, read_options)
    with file.open_lines() as lines:
        is_json = next(filter(str.strip, lines), "").lstrip().startswith("{")
    if is_json:
        return json_lines.open_json_lines(file)
    return delimited.open_delimited(file, read_options, known_names)


def _open_path(
    path: Path,
    read_options: ReadOptions,
    resize_shape: tuple[int, int] | None,
    known_names: Sequence[str],
    find_splits: bool,
) -> Source:
    suffix = path.suffix.lower()
    if idx.has_idx_images(path):
        return idx.open_idx(path)
    if path.is_dir() or suffix in image_files.SUFFIXES:
        files = image_files.list_files(path)
        has_images = any(file.suffix.lower() in image_files.SUFFIXES for file in files)
        if not has_images and (parts := parquet.select_parts(path, files)):
            return parquet.open_parquet(path, parts)
        return image_files.open_image_files(
            path, files, resize_shape, read_options.bit_depth, find_splits=find_splits
        )
    if suffix in workbook.SUFFIXES:
        return workbook.open_workbook(path, read_options, known_names)
    text_suffix = Path(path.name.lower().removesuffix(text_files.GZIP_SUFFIX)).suffix
    if text_suffix in delimited.SUFFIXES | json_lines.SUFFIXES:
        file = text_files.open_text_file(path, path.name, read_options)
        if text_suffix in json_lines.SUFFIXES:
            return json_lines.open_json_lines(file)
        return delimited.open_delimited(file, read_options, known_names)
    if suffix not in _BINARY_READERS:
        raise InputError(
            f"Cannot read {path}. Pass a .csv, .tsv or .jsonl file, gzipped or not; an .xlsx, "
            ".parquet, .npy or .npz file; or a directory of images, IDX files or Parquet parts."
        )
    return _BINARY_READERS[suffix](path)


def _open_array_like(data: Any) -> Source:
    labels = None
    if isinstance(data, tuple) and len(data) == 2:
        first, second = map(arrays.convert_to_array, data)
        if first.ndim > second.ndim:
            data, labels = first, second
    array = arrays.convert_to_array(data)
    return arrays.open_array("data", lambda: array, labels)
