import numpy as np
import pytest

from nice_tf import InputError
from tests.data.samples import PIXELS, read_splits


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (PIXELS / 255, "scaled to 0..1"),
        (PIXELS / 127.5 - 1, "out of the range"),
        (np.stack([PIXELS] * 3, 1), "channels first"),
        (np.where(PIXELS > 9, PIXELS, np.inf), "infinite"),
        (PIXELS[:1], "has 1 rows"),
        (PIXELS[:0], "has 0 rows"),
        (np.zeros((2, 2, 2, 2, 2)), "has shape"),
        (np.zeros((40, 40, 3)), "one color image"),
        (np.zeros((5, 300, 300), np.uint8), "image_size=32"),
        (np.array([{}] * 9), "objects"),
        (np.array([["a", "b"]] * 9), "not numbers"),
    ],
)
def test_read_splits_rejects_invalid_pixel_array(array, message):
    np.save("a.npy", array)
    with pytest.raises(InputError, match=message):
        read_splits("a.npy")
