"""Inferring an `ImageSchema` while the training images are read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.categories import count_values
from nice_tf.data.columns import CategoryColumn
from nice_tf.data.readers.image_decoding import resize_pixels
from nice_tf.data.schema import Batch, ImageSchema
from nice_tf.data.shuffled_store import WeightedBatch
from nice_tf.data.source import ImageChunk
from nice_tf.images.labels import LABEL_NAME, normalize_labels, require_labels
from nice_tf.images.pixels import (
    CHANNELS_FIRST_REMEDY,
    make_unit_range_error,
    validate_pixel_range,
)

_UINT8_MAX = 255
_UINT16_MAX = 65_535
_LOW_RANGE_MAX_PIXEL = 31
"""If no pixel exceeds this, the largest pixel is the maximum of the range, as in the digits."""


def _make_mismatch_error(problem: str) -> InputError:
    return InputError(f"The model of {format_option('init_from')} {problem}.")


class ImageSchemaBuilder:
    """Validates training images, and records their shape, range and labels.

    Args:
        source_name: What messages call the source.
        resize_shape: The `(height, width)` to resize to, or None.
        bit_depth: See `resize_pixels`.
        is_conditional: Whether every image needs a label.
        base: The schema of a trained model, whose shape, range and label indices are kept.
    """

    def __init__(
        self,
        source_name: str,
        resize_shape: tuple[int, int] | None,
        bit_depth: str | None,
        *,
        is_conditional: bool,
        base: ImageSchema | None = None,
    ) -> None:
        self._source_name = source_name
        self._resize_shape = resize_shape
        self._bit_depth = bit_depth
        self._label_column = CategoryColumn(LABEL_NAME) if is_conditional else None
        self._shape: tuple[int, ...] = ()
        self._max_pixel = 0
        self._base = base
        if base and is_conditional != bool(base.conditions):
            raise _make_mismatch_error(f"has no {format_option('condition', LABEL_NAME)}")
        if base and base.conditions:
            (column,) = base.conditions
            assert isinstance(column, CategoryColumn)
            self._label_column = replace(column, categories=tuple(map(str, column.categories)))

    def iter_batches(self, chunks: Iterable[ImageChunk]) -> Iterator[Batch | WeightedBatch]:
        """Yield each chunk as integer pixels `[image_count, height, width, channels]`."""
        for chunk in chunks:
            pixels = self._convert_pixels(self._record_shape(chunk.pixels))
            condition = np.empty((len(pixels), 0))
            if self._label_column:
                labels = require_labels(chunk.labels, self._source_name)
                if self._base:  # Last time, the same labels may have been directory names.
                    labels = labels.astype("str").str.removesuffix(".0")
                self._label_column = self._label_column.append_categories(count_values(labels))
                condition = self._label_column.encode(labels)[:, None]
            batch = Batch(pixels, condition)
            yield batch if chunk.weights is None else WeightedBatch(*batch, chunk.weights)

    def build_schema(self) -> ImageSchema:
        """Return the schema of all images that `iter_batches` has yielded."""
        maximum = _UINT16_MAX if self._max_pixel > _UINT8_MAX else _UINT8_MAX
        if 0 < self._max_pixel <= _LOW_RANGE_MAX_PIXEL:
            maximum = self._max_pixel
        if self._base:
            maximum = self._extend_base_range(self._base)
        conditions = (normalize_labels(self._label_column),) if self._label_column else ()
        return ImageSchema(self._shape, maximum, conditions, is_resized=bool(self._resize_shape))

    def _extend_base_range(self, base: ImageSchema) -> int:
        """Return the maximum. Only that of a low range, which is the largest pixel, may grow."""
        if self._shape and self._shape != base.shape:
            raise _make_mismatch_error(
                f"takes images of shape {base.shape}, but {self._source_name} has {self._shape}"
            )
        if self._max_pixel > max(base.maximum, _LOW_RANGE_MAX_PIXEL):
            raise _make_mismatch_error(
                f"takes pixels up to {base.maximum}, but {self._source_name} has {self._max_pixel}"
            )
        return max(base.maximum, self._max_pixel)

    def _record_shape(self, pixels: np.ndarray) -> np.ndarray:
        """Validate and record the shape of a chunk, and return the chunk with a channel axis."""
        prefix = f"{self._source_name} has shape {pixels.shape[1:]} for each image"
        if pixels.ndim == 3 and pixels.shape[2] == 3 and pixels.shape[1] > 16:
            raise InputError(
                f"{self._source_name} has shape {pixels.shape}, which looks like one color image. "
                "Pass a stack of images."
            )
        if pixels.ndim == 3:
            pixels = pixels[..., None]
        if pixels.ndim == 4 and pixels.shape[1] in (1, 3, 4) and pixels.shape[3] > 4:
            raise InputError(f"{prefix}, which is channels first. {CHANNELS_FIRST_REMEDY}")
        if pixels.ndim != 4 or pixels.shape[3] > 4:
            raise InputError(f"{prefix}. Pass [height, width], with up to 4 channels after it.")
        shape = (*(self._resize_shape or pixels.shape[1:3]), pixels.shape[3])
        if math.prod(shape) > limits.MAX_IMAGE_VALUE_COUNT:
            raise InputError(
                f"{prefix}; the limit is {limits.MAX_IMAGE_VALUE_COUNT:,} values. "
                f"Resize with an option such as {format_option('image_size', 32)}."
            )
        if self._shape and shape != self._shape:
            raise InputError(f"{prefix} in one chunk, and {self._shape} in another.")
        self._shape = shape
        return pixels

    def _convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Validate, resize and round a chunk, and record its largest pixel."""
        validate_pixel_range(pixels, _UINT16_MAX, self._source_name)
        if pixels.max() < 1.5 and np.any(pixels % 1):
            raise make_unit_range_error(self._source_name, _UINT8_MAX)
        if self._resize_shape:
            pixels = resize_pixels(pixels, self._resize_shape, self._bit_depth)
        if pixels.dtype.kind == "f":
            pixels = np.clip(np.rint(pixels), 0, _UINT16_MAX)
        self._max_pixel = max(self._max_pixel, int(pixels.max()))
        return pixels.astype(np.uint8 if self._max_pixel <= _UINT8_MAX else np.uint16)
