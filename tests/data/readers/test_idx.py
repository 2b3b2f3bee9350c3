import struct
from pathlib import Path

import numpy as np
import pytest

from nice_tf import InputError
from tests.data.samples import PIXEL_LABELS, PIXELS, read_splits, write_idx_directory
from tests.support import encode_idx


def test_open_idx_keeps_test_split_and_labels():
    write_idx_directory("idx")
    splits = read_splits("idx", condition="label")
    assert (len(splits.train), len(splits.validation.x), len(splits.test)) == (16, 4, 10)
    x, condition = splits.test.load()
    index_by_content = {image.tobytes(): index for index, image in enumerate(PIXELS)}
    indices = [index_by_content[image.tobytes()] for image in x]
    assert sorted(indices) == list(range(20, 30))
    np.testing.assert_array_equal(condition[:, 0], PIXEL_LABELS[indices])


@pytest.mark.parametrize("declared_count", [31, 2**32 - 1])
def test_read_idx_array_rejects_header_with_excess_count(declared_count):
    content = encode_idx(PIXELS)
    Path("x-idx3-ubyte").write_bytes(content[:4] + struct.pack(">I", declared_count) + content[8:])
    with pytest.raises(InputError, match="declares"):
        read_splits("x-idx3-ubyte")
