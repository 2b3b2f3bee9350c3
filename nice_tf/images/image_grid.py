"""Tiling many small images into one."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from nice_tf.core import limits
from nice_tf.core.atomic_write import atomic_write
from nice_tf.core.errors import InputError

_MIN_TILE_SIZE = 48
_BORDER_GRAY_LEVEL = 128


def make_grid(images: np.ndarray, maximum: int, column_count: int | None = None) -> Image.Image:
    """Tile `images` in row-major order with gray borders, upscaling small ones.

    Args:
        images: `[image_count, height, width, channels]`.
        maximum: The pixel value that is drawn as white.
        column_count: The number of tiles in a row. By default the grid is about square.
    """
    image_count, height, width, channels = images.shape
    column_count = column_count or math.ceil(math.sqrt(image_count))
    row_count = math.ceil(image_count / column_count)
    scale = math.ceil(_MIN_TILE_SIZE / max(height, width))
    pixels = np.rint(np.clip(np.nan_to_num(images) * (255 / maximum), 0, 255)).astype(np.uint8)
    tiles = np.pad(
        pixels.repeat(scale, axis=1).repeat(scale, axis=2),
        [(0, row_count * column_count - image_count), (1, 1), (1, 1), (0, 0)],
        constant_values=_BORDER_GRAY_LEVEL,
    )
    _, tile_height, tile_width, _ = tiles.shape
    grid = tiles.reshape(row_count, column_count, tile_height, tile_width, channels).swapaxes(1, 2)
    grid = grid.reshape(row_count * tile_height, column_count * tile_width, channels)
    return Image.fromarray(grid[..., 0] if channels == 1 else grid)


def validate_grid_size(count: int) -> None:
    """Raise `InputError` if `count` images are too many for one grid."""
    if count > limits.MAX_GRID_IMAGE_COUNT:
        raise InputError(
            f"A .png holds up to {limits.MAX_GRID_IMAGE_COUNT:,} images, not {count:,}. "
            "Write a .npy."
        )


def write_grid(path: Path, images: np.ndarray, maximum: int) -> None:
    """Write `make_grid(images, maximum)` to `path` atomically, as PNG."""
    with atomic_write(path) as temporary_path:
        make_grid(images, maximum).save(temporary_path, "PNG")
