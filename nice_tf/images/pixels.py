"""Validating and reshaping pixel arrays, so that no scaling or axis order is silently misread."""

import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.data.readers.image_decoding import UINT16_SCALE, resize_pixels
from nice_tf.data.schema import ImageSchema

CHANNELS_FIRST_REMEDY = "Pass numpy.moveaxis(images, 1, -1)."


def make_unit_range_error(source_name: str, maximum: int) -> InputError:
    """Return the error for images scaled to 0..1 where pixels run from 0 to `maximum`."""
    return InputError(
        f"{source_name} has an image scaled to 0..1, but pixels run from 0 to {maximum}. "
        f"Multiply by {maximum}."
    )


def validate_pixel_range(pixels: np.ndarray, maximum: int | None, source_name: str) -> None:
    """Raise `InputError` unless `pixels` are finite and round to 0..`maximum`, if one is given."""
    if pixels.dtype.kind not in "biuf":
        raise InputError(f"{source_name} holds {pixels.dtype} values, not pixels.")
    lowest, highest = float(pixels.min()), float(pixels.max())
    if not np.isfinite([lowest, highest]).all():
        raise InputError(f"{source_name} has pixels that are NaN or infinite.")
    if maximum is not None and (lowest < -0.5 or highest > maximum + 0.5):
        raise InputError(
            f"{source_name} has pixels from {lowest:g} to {highest:g}, out of the range 0 to "
            f"{maximum}. Pass raw pixel values: the model does its own scaling."
        )


def _has_unit_range_image(pixels: np.ndarray) -> bool:
    """Return whether any image lies within 0..1 and has a fractional pixel."""
    if pixels.dtype.kind != "f":
        return False
    flat_pixels = pixels.reshape(len(pixels), -1)
    is_in_unit_range = (flat_pixels.min(axis=1) >= 0) & (flat_pixels.max(axis=1) <= 1)
    return bool((flat_pixels[is_in_unit_range] % 1 > 0).any())


def validate_pixels(
    schema: ImageSchema, pixels: np.ndarray, source_name: str, *, bounded: bool = True
) -> None:
    """Raise `InputError` for images that the `score` signature would mark as invalid.

    Args:
        schema: The model's schema.
        pixels: `[image_count, *schema.shape]`.
        source_name: What the message calls the images.
        bounded: Whether pixels must lie from 0 to `schema.maximum`.
    """
    if not len(pixels):
        return
    validate_pixel_range(pixels, schema.maximum if bounded else None, source_name)
    if schema.maximum > 1 and _has_unit_range_image(pixels):
        raise make_unit_range_error(source_name, schema.maximum)


def match_file_depth(schema: ImageSchema, pixels: np.ndarray, source_name: str) -> np.ndarray:
    """Scale decoded 16-bit files for an 8-bit model. Raises `InputError` if that is lossy."""
    if schema.maximum > 255 or pixels.max() <= 255:
        return pixels
    if np.any(pixels % UINT16_SCALE):
        raise InputError(
            f"{source_name} has 16-bit pixels up to {pixels.max():,}, but the model takes 0 to "
            f"{schema.maximum}. To scale 65,535 to 255, pass {format_option('bit_depth', 8)}."
        )
    return pixels // UINT16_SCALE


def reshape_pixels(
    schema: ImageSchema,
    pixels: np.ndarray,
    source_name: str,
    bit_depth: str | None = None,
    *,
    from_files: bool = False,
) -> np.ndarray:
    """Bring input to the shape of a trained model, resizing it if training did.

    Args:
        schema: The model's schema.
        pixels: One image or a stack. A single channel needs no axis.
        source_name: What a message calls the images.
        bit_depth: See `resize_pixels`.
        from_files: Whether `pixels` were decoded from image files, in which case gray images are
            converted between one channel and three.

    Returns:
        `[image_count, *schema.shape]`.
    """
    height, width, channels = schema.shape
    accepted_shapes = [schema.shape, (height, width)] if channels == 1 else [schema.shape]
    if pixels.shape[1:] in accepted_shapes or pixels.shape in accepted_shapes:
        return pixels.reshape(-1, *schema.shape)
    if from_files and pixels.shape[1:3] == (height, width):
        if pixels.shape[3] == 1 and channels == 3:
            return np.repeat(pixels, 3, axis=-1)
        if channels == 1 and not np.ptp(pixels, axis=-1).any():
            return pixels[..., :1]
    if pixels.shape[1:] == (channels, height, width):
        raise InputError(
            f"{source_name} has shape {pixels.shape}, which is channels first. "
            f"{CHANNELS_FIRST_REMEDY}"
        )
    if schema.is_resized and pixels.ndim > 2 and (pixels.shape[3:] or (1,)) == (channels,):
        return resize_pixels(
            pixels.reshape(*pixels.shape[:3], channels), (height, width), bit_depth
        )
    raise InputError(
        f"{source_name} has shape {pixels.shape}, but the model takes images of height, width and "
        f"channels {schema.shape}."
    )
