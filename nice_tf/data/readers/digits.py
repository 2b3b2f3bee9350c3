"""The UCI optical digits that scikit-learn ships."""

from nice_tf.data.readers.arrays import make_image_chunk_factory
from nice_tf.data.source import ImageSource


def open_digits() -> ImageSource:
    """Load 1,797 labeled images of 8 x 8 pixels, with values from 0 to 16."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return ImageSource("digits", make_image_chunk_factory(lambda: digits.images, digits.target))
