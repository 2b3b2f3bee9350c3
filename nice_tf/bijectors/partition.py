"""How a coupling splits the last axis in two."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

type Halves = tuple[tf.Tensor, tf.Tensor]


class Partition:
    """Half 0 holds the indices where `mask` is false, and half 1 the rest."""

    def __init__(self, mask: ArrayLike) -> None:
        mask = np.asarray(mask, bool).ravel()
        self.mask, self.order = mask, np.argsort(mask, kind="stable")
        self.sizes = (int(np.sum(~mask)), int(np.sum(mask)))
        self._is_contiguous = bool(np.all(mask[:-1] <= mask[1:]))

    @classmethod
    def alternating(cls, size: int) -> Self:
        """Split `size` values into those of even and of odd index."""
        return cls(np.arange(size) % 2)

    @classmethod
    def checkerboard(cls, image_shape: Sequence[int]) -> Self:
        """Split a flattened image so that a value's neighbors are in the other half."""
        return cls(np.indices(image_shape).sum(axis=0) % 2)

    @classmethod
    def contiguous(cls, first_size: int, second_size: int) -> Self:
        """Split after `first_size` values, which needs no gather."""
        return cls(np.arange(first_size + second_size) >= first_size)

    def split(self, x: tf.Tensor) -> Halves:
        if not self._is_contiguous:
            x = tf.gather(x, self.order, axis=-1)
        first, second = tf.split(x, self.sizes, axis=-1)
        return first, second

    def merge(self, halves: Halves) -> tf.Tensor:
        x = tf.concat(halves, axis=-1)
        return x if self._is_contiguous else tf.gather(x, np.argsort(self.order), axis=-1)
