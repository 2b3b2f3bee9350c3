"""Images for the tests."""

import numpy as np
from sklearn.datasets import load_sample_image


def make_photographs(count, side=12, seed=0):
    """Return uint8 `[count, side, side, 3]` patches of scikit-learn's photograph of a temple."""
    image = load_sample_image("china.jpg")[::2, ::2]
    windows = np.lib.stride_tricks.sliding_window_view(image, (side, side, 3))
    rng = np.random.default_rng(seed)
    return windows[*(rng.integers(length, size=count) for length in windows.shape[:3])]
