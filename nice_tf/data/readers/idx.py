"""IDX files, the format of MNIST, with or without gzip compression."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from nice_tf.core import limits
from nice_tf.core.errors import InputError
from nice_tf.data.readers.arrays import make_image_chunk_factory
from nice_tf.data.source import ImageChunkFactory, ImageSource

_IMAGE_FILE_PATTERN = re.compile(r"idx[34][-._]ubyte(\.gz)?$", re.IGNORECASE)
_LABEL_FILE_PATTERN = re.compile(r"idx1[-._]ubyte(\.gz)?$", re.IGNORECASE)
_TEST_FILE_PATTERN = re.compile(r"t10k|test", re.IGNORECASE)
_UINT8_MAGIC = b"\0\0\x08"
_READ_BYTES = 2**24


def read_idx_array(path: Path) -> np.ndarray:
    """Return the uint8 array in one IDX file, or raise `InputError` if the file is corrupt."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            magic, rank = struct.unpack(">3sB", file.read(4))
            if magic != _UINT8_MAGIC or not 1 <= rank <= 4:
                raise InputError(f"{path} does not start with the header of a uint8 IDX file.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            value_count = math.prod(shape)
            if not 0 < value_count <= limits.MAX_UNPACKED_BYTES:
                raise InputError(
                    f"The header of {path} declares {value_count:,} values; an IDX file may hold "
                    f"from 1 to {limits.MAX_UNPACKED_BYTES:,}. The file is probably corrupt."
                )
            # Incremental reads allocate for the actual size, not for the declared one.
            buffer = bytearray()
            while len(buffer) <= value_count and (block := file.read(_READ_BYTES)):
                buffer += block
    except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated or corrupt ({error}). Download it again.") from error
    if len(buffer) != value_count:
        actual = f"only {len(buffer):,}" if len(buffer) < value_count else "more"
        raise InputError(
            f"The header of {path} declares {value_count:,} values, but the file holds {actual}."
        )
    return np.frombuffer(buffer, np.uint8).reshape(shape)


def _find_files(path: Path, pattern: re.Pattern[str]) -> list[Path]:
    """Return the matching files, preferring the uncompressed copy where both exist."""
    candidates = sorted(path.iterdir(), reverse=True) if path.is_dir() else [path]
    files_by_name = {
        file.name.lower().removesuffix(".gz"): file
        for file in candidates
        if file.is_file() and pattern.search(file.name) and not file.name.startswith(".")
    }
    return list(files_by_name.values())


def has_idx_images(path: Path) -> bool:
    """Return whether `path` is an IDX file of images, or a directory that contains one."""
    return bool(_find_files(path, _IMAGE_FILE_PATTERN))


def _read_split(path: Path, *, is_test: bool) -> ImageChunkFactory | None:
    def find_split_files(pattern: re.Pattern[str]) -> list[Path]:
        files = _find_files(path, pattern)
        return [file for file in files if bool(_TEST_FILE_PATTERN.search(file.name)) == is_test]

    image_paths = find_split_files(_IMAGE_FILE_PATTERN)
    label_paths = find_split_files(_LABEL_FILE_PATTERN)
    if len(image_paths) > 1:
        raise InputError(
            f"{path} holds both {image_paths[0].name} and {image_paths[1].name}. Keep one set."
        )
    if not image_paths:
        return None
    pixels = read_idx_array(image_paths[0])
    labels = read_idx_array(label_paths[0]) if label_paths else None
    if labels is not None and len(labels) != len(pixels):
        raise InputError(f"{label_paths[0]} has {len(labels):,} labels for {len(pixels):,} images.")
    return make_image_chunk_factory(lambda: pixels, labels)


def open_idx(path: Path) -> ImageSource:
    """Load a directory of IDX files, or one file of images. A lone split is not a test split."""
    train_split, test_split = _read_split(path, is_test=False), _read_split(path, is_test=True)
    if train_split is None:
        train_split, test_split = test_split, None
    if train_split is None:
        raise InputError(f"{path} holds no IDX images.")
    return ImageSource(path.name, train_split, iter_test_chunks=test_split)
