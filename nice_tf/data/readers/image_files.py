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
from nice_tf.data.readers.image_splits import classify_files
from nice_tf.data.source import (
    IMAGE_CHUNK_VALUE_COUNT,
    ImageChunk,
    ImageSource,
    iter_chunk_slices,
)

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}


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
    """Open image files. `classify_files` gives their splits and labels.

    Args:
        path: A directory or one image file.
        all_files: The result of `list_files(path)`.
        resize_shape: The `(height, width)` to resize to. Without it, all sizes must be equal.
        bit_depth: See `decode_image`.
        find_splits: Whether directories such as `train` and `test` are splits.
    """
    root = path if path.is_dir() else path.parent
    files = [file.relative_to(root) for file in all_files if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(
            f"{path} holds no images (PNG, JPEG, BMP, GIF, TIFF, WebP), IDX files or Parquet parts."
        )
    splits, labels = classify_files(files)
    splits = splits if find_splits else {"train": files}
    unused_files = splits.pop("other", [])
    infos = {file: read_image_info(root / file) for split in splits.values() for file in split}
    (height, width), has_color = _find_common_format(root, infos, resize_shape)
    if bit_depth != "8" and len({info.is_16_bit for info in infos.values()}) > 1:
        _validate_lossless_scaling(root, infos)
        bit_depth = "8"

    def iter_chunks(split_files: list[Path]) -> Iterator[ImageChunk]:
        values_per_image = height * width * 3
        for rows in iter_chunk_slices(len(split_files), values_per_image, IMAGE_CHUNK_VALUE_COUNT):
            chunk_files = split_files[rows]
            images = [
                decode_image(root / file, resize_shape, bit_depth, rgb=has_color)
                for file in chunk_files
            ]
            chunk_labels = np.array([labels[file] for file in chunk_files])
            yield ImageChunk(np.stack(images), chunk_labels, list(map(Path.as_posix, chunk_files)))

    factories = {split: partial(iter_chunks, members) for split, members in splits.items()}
    source = ImageSource(path.name, factories["train"], iter_test_chunks=factories.get("test"))
    source.iter_validation_chunks = factories.get("validation")
    if unused_files:
        source.notes.append(
            f"Skipped {len(unused_files):,} images outside the train, validation and test "
            f"directories, such as {unused_files[0].as_posix()!r}."
        )
    if animations := [file.as_posix() for file, info in infos.items() if info.is_animated]:
        source.notes.append(
            f"Read the first frame of {len(animations):,} animations, such as {animations[0]!r}."
        )
    if skipped := [file.name for file in all_files if file.suffix.lower() not in SUFFIXES]:
        source.notes.append(f"Skipped {len(skipped)} other files, such as {skipped[0]!r}.")
    return source
