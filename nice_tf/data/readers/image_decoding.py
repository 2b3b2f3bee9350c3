"""Decoding and resizing one image file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_UINT16_MAX = 65_535
UINT16_SCALE = 257
"""What an 8-bit value is multiplied by when it is saved with 16 bits."""


class ImageInfo(NamedTuple):
    """An image's `(height, width)` after EXIF rotation, and its pixel format."""

    shape: tuple[int, int]
    has_color: bool
    is_16_bit: bool
    is_animated: bool


@contextmanager
def _open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    size_message = (
        f"{path} unpacks to over {limits.MAX_FILE_PIXEL_COUNT:,} pixels. Downscale or remove it."
    )
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > limits.MAX_FILE_PIXEL_COUNT:
                raise InputError(size_message)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(size_message) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path} is not a readable image ({error}). Remove it.") from error


def _is_16_bit(image: ImageFile.ImageFile) -> bool:
    """Pillow opens 16-bit color as an 8-bit mode, and only the raw mode shows the difference."""
    has_deep_color = image.format in ("PNG", "TIFF") and ";16" in str(image.tile[:1])
    return image.mode.startswith("I") or has_deep_color


def _validate_single_page(path: Path, image: ImageFile.ImageFile) -> None:
    """Raise `InputError` for a TIFF stack. Type bit 0 marks a thumbnail, and bit 2 a mask."""
    pages = ImageSequence.Iterator(image)
    page_types = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in pages]
    if any(not page_type & 0b101 for page_type in page_types[1:]):
        raise InputError(
            f"{path} is a TIFF of {len(page_types):,} pages. Save each page as a file of its own, "
            "or all as a .npy array of shape [count, height, width]."
        )
    image.seek(0)


def read_image_info(path: Path) -> ImageInfo:
    """Return a file's `ImageInfo`. Only a palette image has to be decoded for this."""
    with _open_image(path) as image:
        if image.format == "TIFF":
            _validate_single_page(path, image)
        is_animated = image.format in ("GIF", "PNG", "WEBP") and getattr(
            image, "is_animated", False
        )
        is_16_bit = _is_16_bit(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        has_color = Image.getmodebase(image.mode) != "L"
        if image.mode == "P":
            has_color = bool(np.ptp(np.asarray(image.convert("RGB")), axis=-1).any())
        width, height = image.size
        # Pillow gives the size of a TIFF after its rotation.
        is_transposed = orientation in _TRANSPOSED_ORIENTATIONS and image.format != "TIFF"
        shape = (width, height) if is_transposed else (height, width)
        return ImageInfo(shape, has_color, is_16_bit, is_animated)


def resize_and_crop(image: Image.Image, shape: tuple[int, int]) -> Image.Image:
    """Scale `image` to cover `shape`, which is `(height, width)`, and crop it to the center."""
    height, width = shape
    if image.size == (width, height):
        return image
    return ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)


def resize_pixels(
    pixels: np.ndarray, shape: tuple[int, int], bit_depth: str | None = None
) -> np.ndarray:
    """Apply `resize_and_crop` to each channel, rounding within the range of each image.

    Args:
        pixels: `[image_count, height, width, channels]`.
        shape: The new `(height, width)`.
        bit_depth: With "8", the range is that of all the images, as such runs were trained.
    """
    if pixels.shape[1:3] == shape:
        return pixels
    planes = np.moveaxis(pixels, -1, 1).astype(np.float32)
    resized = np.array(
        [[resize_and_crop(Image.fromarray(plane), shape) for plane in image] for image in planes]
    )
    axes = None if bit_depth == "8" else (1, 2, 3)
    bounds = planes.min(axes, keepdims=True), planes.max(axes, keepdims=True)
    return np.moveaxis(np.rint(np.clip(resized, *bounds)), 1, -1)


def _decode_16_bit_color(path: Path, image: Image.Image) -> np.ndarray:
    """Return uint16 `[height, width, 3]`, upright and composited over white."""
    if image.format != "PNG":
        raise InputError(
            f"{path} is a color TIFF with 16 bits. Save it as PNG or .npy to keep them, or pass "
            f"{format_option('bit_depth', 8)}."
        )
    import tensorflow as tf

    image.load()  # A corrupt file raises Pillow's error.
    pixels = tf.io.decode_png(path.read_bytes(), 4, tf.uint16).numpy().astype(np.int32)
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
    for plane in planes:
        plane.info["exif"] = image.getexif().tobytes()
    rgba = np.dstack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes])
    opacity = rgba[..., 3:] / _UINT16_MAX
    return np.rint(rgba[..., :3] * opacity + _UINT16_MAX * (1 - opacity)).astype(np.uint16)


def _decode_16_bit_gray(image: Image.Image) -> np.ndarray:
    """Return upright `[height, width]` pixels. Pillow inverts a WhiteIsZero TIFF only to 8 bits."""
    tags = image.getexif() if image.format == "TIFF" else Image.Exif()
    is_white_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    pixels = np.asarray(ImageOps.exif_transpose(image))
    return _UINT16_MAX - pixels if is_white_zero else pixels


def _decode_16_bit(path: Path, image: Image.Image, channel_count: int) -> np.ndarray:
    if image.mode.startswith("I"):
        pixels = np.atleast_3d(_decode_16_bit_gray(image))
    else:
        pixels = _decode_16_bit_color(path, image)
    if pixels.min() < 0 or pixels.max() > _UINT16_MAX:
        raise InputError(f"{path} has pixels outside 0 to 65,535. Save it with 8 or 16 bits.")
    pixels = pixels[..., :channel_count].astype(np.uint16)
    return np.repeat(pixels, channel_count // pixels.shape[2], axis=2)


def _convert_to_8_bits(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):
        pixels = np.rint(np.clip(_decode_16_bit_gray(image) / UINT16_SCALE, 0, 255))
        image = Image.fromarray(pixels.astype(np.uint8))
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert(mode)


def decode_image(
    path: Path, resize_shape: tuple[int, int] | None, bit_depth: str | None, *, rgb: bool
) -> np.ndarray:
    """Decode an image file, applying its EXIF rotation and compositing it over white.

    Args:
        path: The file.
        resize_shape: The `(height, width)` to resize to, or None to keep the size.
        bit_depth: "8" scales 16-bit values to 8 bits, and resizes in 8-bit arithmetic. Otherwise
            the result is that of an array of the same pixels.
        rgb: Whether to return three channels instead of one.

    Returns:
        uint8 or uint16 `[height, width, channels]`.
    """
    with _open_image(path) as image:
        if resize_shape:
            # A JPEG decodes much faster at 1/2 to 1/8 of its size.
            image.draft(None, (2 * max(resize_shape),) * 2)
        if image.mode == "F":
            raise InputError(f"{path} holds floating-point pixels. Save it with 8 or 16 bits.")
        if bit_depth != "8" and _is_16_bit(image):
            pixels = _decode_16_bit(path, image, 3 if rgb else 1)
        else:
            converted = _convert_to_8_bits(image, "RGB" if rgb else "L")
            if resize_shape and bit_depth == "8":
                converted = resize_and_crop(converted, resize_shape)
            pixels = np.atleast_3d(np.asarray(converted))
    if resize_shape:
        return resize_pixels(pixels[None], resize_shape)[0].astype(pixels.dtype)
    return pixels
