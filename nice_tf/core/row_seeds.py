"""The seed of each row of a draw, without TensorFlow."""

import numpy as np

ROW_STRIDE = 2**32
"""Row `i` of a draw with seed `s` has seed `s + i * ROW_STRIDE`, so no two draws share a row."""


def list_row_seeds(seed: int, row_count: int, first_row: int = 0) -> np.ndarray:
    """Return the int64 `[row_count]` seeds of one draw's rows, starting at `first_row`."""
    return int(seed) + np.arange(first_row, first_row + row_count, dtype=np.int64) * ROW_STRIDE
