"""A directory of image files, or a single one."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.data.readers.image_decoding import (
    UINT16_SCALE,
    ImageInfo,
    decode_image,
    read_image_info,
)
from nice_tf.data.source import (
    IMAGE_CHUNK_VALUE_COUNT,
    ImageChunk,
    ImageSource,
    iter_chunk_slices,
)

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation"}


def list_files(path: Path) -> list[Path]:
    """Return `path` itself, or every non-hidden file below it, sorted and without link cycles."""
    if not path.is_dir():
        return [path]
    files, visited = [], set()
    for parent, subdirectories, file_names in os.walk(path, followlinks=True):
        visited.add(os.path.realpath(parent))
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(Path(parent, name)) not in visited
        ]
        files += [Path(parent, name) for name in file_names if not name.startswith(".")]
    return sorted(files)


def _find_common_format(
    root: Path, infos: dict[Path, ImageInfo], resize_shape: tuple[int, int] | None
) -> tuple[tuple[int, int], bool]:
    """Return the shape in which the files are decoded, and whether any of them is in color."""
    files_by_shape = {info.shape: file for file, info in reversed(infos.items())}
    if resize_shape is None and len(files_by_shape) > 1:
        examples = [
            f"{file} is {height} x {width}" for (height, width), file in files_by_shape.items()
        ]
        raise InputError(
            f"The images in {root} differ in size: {' and '.join(examples[:2])}. "
            f"Resize them by training with an option such as {format_option('image_size', 32)}."
        )
    has_color = any(info.has_color for info in infos.values())
    return resize_shape or next(iter(files_by_shape)), has_color


def _validate_lossless_scaling(root: Path, infos: dict[Path, ImageInfo]) -> None:
    """Raise `InputError` unless the 16-bit files among 8-bit ones hold only 8 bits themselves."""
    for file, info in infos.items():
        if not info.is_16_bit:
            continue
        if np.any(decode_image(root / file, None, None, rgb=info.has_color) % UINT16_SCALE):
            other_file = next(file for file, info in infos.items() if not info.is_16_bit)
            raise InputError(
                f"The images in {root} differ in bit depth: {file} has 16 bits and {other_file} "
                f"has 8. Save them alike, or pass {format_option('bit_depth', 8)}."
            )


def open_image_files(
    path: Path,
    all_files: list[Path],
    resize_shape: tuple[int, int] | None,
    bit_depth: str | None,
    *,
    find_splits: bool,
) -> ImageSource:
    """Open image files. An image's label is the first directory below `path` or below its split.

    Args:
        path: A directory or one image file.
        all_files: The result of `list_files(path)`.
        resize_shape: The `(height, width)` to resize to. Without it, all sizes must be equal.
        bit_depth: See `decode_image`.
        find_splits: Whether a top-level directory `test` beside `train` is the test split.
    """
    root = path if path.is_dir() else path.parent
    files = [file.relative_to(root) for file in all_files if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(
            f"{path} holds no images (PNG, JPEG, BMP, GIF, TIFF, WebP), IDX files or Parquet parts."
        )
    infos = {file: read_image_info(root / file) for file in files}
    (height, width), has_color = _find_common_format(root, infos, resize_shape)
    if bit_depth != "8" and len({info.is_16_bit for info in infos.values()}) > 1:
        _validate_lossless_scaling(root, infos)
        bit_depth = "8"
    top_level_names = {file.parts[0].lower() for file in files}
    has_split_directories = top_level_names <= _SPLIT_NAMES
    label_depth = int(has_split_directories)

    def get_label(file: Path) -> str:
        return file.parts[label_depth] if len(file.parts) > label_depth + 1 else ""

    def iter_chunks(split_files: list[Path]) -> Iterator[ImageChunk]:
        values_per_image = height * width * 3
        for rows in iter_chunk_slices(len(split_files), values_per_image, IMAGE_CHUNK_VALUE_COUNT):
            chunk_files = split_files[rows]
            images = [
                decode_image(root / file, resize_shape, bit_depth, rgb=has_color)
                for file in chunk_files
            ]
            labels = np.array([get_label(file) for file in chunk_files])
            yield ImageChunk(np.stack(images), labels, [file.as_posix() for file in chunk_files])

    source = ImageSource(path.name, partial(iter_chunks, files))
    if find_splits and has_split_directories and {"test"} < top_level_names:
        test_files = [file for file in files if file.parts[0].lower() == "test"]
        train_files = [file for file in files if file.parts[0].lower() != "test"]
        source.iter_chunks = partial(iter_chunks, train_files)
        source.iter_test_chunks = partial(iter_chunks, test_files)
    if skipped := [file.name for file in all_files if file.suffix.lower() not in SUFFIXES]:
        source.notes.append(f"Skipped {len(skipped)} other files, such as {skipped[0]!r}.")
    return source
