"""Inpainting masks: the ten of the NICE paper by name, or the user's own."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import MASK_NAMES
from nice_tf.data.readers.arrays import map_npy
from nice_tf.data.readers.image_decoding import decode_image


def _make_named_mask(name: str, image_count: int, height: int, width: int, seed: int) -> np.ndarray:
    """Return bool `[height, width]`, or `[image_count, height, width]` for a random mask."""
    if name.startswith("random_"):
        probability = int(name.removeprefix("random_")) / 100
        return np.random.default_rng(seed).random((image_count, height, width)) < probability
    row, column = np.indices((height, width))
    y, x = (row + 0.5) / height, (column + 0.5) / width
    is_odd = (row * width + column) % 2 == 1
    return {
        "top": y < 0.5,
        "bottom": y >= 0.5,
        "left": x < 0.5,
        "right": x >= 0.5,
        "even": ~is_odd,
        "odd": is_odd,
        "middle_rows": (y >= 0.25) & (y < 0.75),
        "middle_columns": (x >= 0.25) & (x < 0.75),
    }[name]


def _read_mask_file(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(
            f"{format_option('mask')} must be a mask file or one of {', '.join(MASK_NAMES)}; "
            f"got {str(path)!r}."
        )
    if path.suffix.lower() == ".npy":
        return map_npy(path)
    pixels = decode_image(path, None, None, rgb=False)
    white = next(value for value in (1, 255, 4095, 65_535) if pixels.max() <= value)
    return pixels > white // 2


def resolve_mask(mask: Any, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Return a bool array of `shape` that is True for the pixels to inpaint.

    Args:
        mask: One of `MASK_NAMES`; an array or a `.npy` file with 1 for masked pixels; or an image
            file with white for them. The image axis and the channel axis are optional.
        shape: `(image_count, height, width, channels)`.
        seed: The seed of a random mask.
    """
    image_count, height, width, channels = shape
    name = mask.lower().replace("-", "_").removesuffix("_half") if isinstance(mask, str) else None
    if name in MASK_NAMES:
        mask = _make_named_mask(name, image_count, height, width, seed)
    elif isinstance(mask, str | os.PathLike):
        mask = _read_mask_file(Path(mask))
    mask = np.asarray(mask)
    if mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"{format_option('mask')} must hold only 1, for a masked pixel, and 0, for a known "
            f"one; got other {mask.dtype} values."
        )
    spatial_shapes = [(height, width), (image_count, height, width), (1, height, width)]
    channel_shapes = [(*spatial, depth) for spatial in spatial_shapes for depth in (channels, 1)]
    if mask.shape not in spatial_shapes + channel_shapes:
        raise InputError(
            f"{format_option('mask')} has shape {mask.shape}, which does not fit images of shape "
            f"{shape}."
        )
    if mask.shape not in channel_shapes:
        mask = mask[..., None]
    return np.broadcast_to(mask, shape).astype(bool)
