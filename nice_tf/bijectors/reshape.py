"""Bijectors that only rearrange values, with log-determinant zero."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.bijectors.base import CallOptions, FlowBijector, ValueAndLogDet


class FlattenPermute(FlowBijector):
    """Flattens data of `shape`, and then gathers the indices in `order` if that is given."""

    def __init__(
        self, shape: Sequence[int], *, order: np.ndarray | None = None, name: str | None = None
    ) -> None:
        parameters = {"shape": shape, "order": order, "name": name}
        super().__init__(shape, math.prod(shape), parameters=parameters)
        self.order = None if order is None else order.astype(np.int32)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        x = tf.reshape(x, [-1, *self.latent_shape])
        return (x if self.order is None else tf.gather(x, self.order, axis=1)), 0.0

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        if self.order is not None:
            z = tf.gather(z, np.argsort(self.order).astype(np.int32), axis=1)
        return tf.reshape(z, [-1, *self.data_shape])


class Squeeze(FlowBijector):
    """Turns each 2 x 2 patch of a `(height, width, channels)` image into channels (Real NVP)."""

    def __init__(self, shape: Sequence[int], *, name: str | None = None) -> None:
        height, width, channel_count = shape
        if height % 2 or width % 2:
            raise ValueError(f"shape must have an even height and width; got {tuple(shape)}.")
        latent_shape = (height // 2, width // 2, 4 * channel_count)
        super().__init__(shape, latent_shape, parameters={"shape": shape, "name": name})

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        return tf.nn.space_to_depth(x, 2), 0.0

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return tf.nn.depth_to_space(z, 2)
