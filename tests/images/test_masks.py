import numpy as np
import pytest
from PIL import Image

from nice_tf import InputError
from nice_tf.core.options import MASK_NAMES
from nice_tf.images.masks import resolve_mask

SHAPE = (50, 8, 8, 3)


@pytest.mark.parametrize("name", MASK_NAMES)
def test_resolve_mask_covers_expected_fraction(name):
    expected = {"random_75": 0.75, "random_90": 0.9}.get(name, 0.5)
    assert resolve_mask(name, SHAPE, 0).mean() == pytest.approx(expected, abs=0.03)


def test_resolve_mask_reads_image_file():
    expected = resolve_mask("top-half", SHAPE, 0)
    assert expected[:, :4].all()
    Image.fromarray(expected[0, ..., 0]).save("mask.png")
    np.testing.assert_array_equal(resolve_mask("mask.png", SHAPE, 0), expected)


def test_resolve_mask_rejects_wrong_shape():
    with pytest.raises(InputError, match="does not fit"):
        resolve_mask(np.ones(8), SHAPE, 0)
