"""The parts that the page template renders."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image


class EmbeddedImage(NamedTuple):
    """A PNG image with a caption."""

    caption: str
    data_uri: str


class Section(NamedTuple):
    """A heading and a paragraph, followed by any images and then by any table."""

    title: str
    text: str
    images: Sequence[EmbeddedImage] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def embed_image(caption: str, image: Image.Image) -> EmbeddedImage:
    """Encode `image` as a data URI, so that the page needs no other file."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return EmbeddedImage(caption, f"data:image/png;base64,{encoded}")
