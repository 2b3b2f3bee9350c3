"""Glow's activation normalization: `z = (x + shift) exp(s)` for each channel."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow_probability import bijectors as tfb

from nice_tf.bijectors.base import CallOptions, FlowBijector, NamedWeights, ValueAndLogDet, to_shape
from nice_tf.bijectors.chain import Chain
from nice_tf.bijectors.split import Split


class ActNorm(FlowBijector):
    """A learned shift and scale of each channel. It starts as the identity; see `initialize`.

    Args:
        shape: The event shape, whose last axis is the channels.
        shift: A `[channels]` variable to use.
        log_scale: A `[channels]` variable to use for `s`.
        name: The name of its operations.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        shift: tf.Variable | None = None,
        log_scale: tf.Variable | None = None,
        name: str | None = None,
    ) -> None:
        zeros = tf.zeros(to_shape(shape)[-1:])
        shift = tf.Variable(zeros, name="shift") if shift is None else shift
        log_scale = tf.Variable(zeros, name="log_scale") if log_scale is None else log_scale
        parameters = {"shape": shape, "shift": shift, "log_scale": log_scale, "name": name}
        super().__init__(shape, parameters=parameters)
        self.shift, self.log_scale = shift, log_scale

    def get_named_weights(self) -> NamedWeights:
        return {"shift": self.shift, "log_scale": self.log_scale}

    def initialize(self, x: tf.Tensor) -> None:
        """Give each channel of the batch `x` mean 0 and, unless it is constant, variance 1."""
        values = tf.reshape(tf.cast(x, tf.float32), [-1, self.data_shape[-1]])
        mean, variance = tf.nn.moments(values, [0])
        is_constant = tf.reduce_all(values == values[:1], 0)
        self.shift.assign(-mean)
        self.log_scale.assign(tf.where(is_constant, 0.0, -0.5 * tf.math.log(variance)))

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        log_det = math.prod(self.data_shape[:-1]) * tf.reduce_sum(self.log_scale)
        return (x + self.shift) * tf.exp(self.log_scale), log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return z * tf.exp(-self.log_scale) - self.shift


def initialize_act_norms(bijector: tfb.Bijector, x: Any, condition: Any = None) -> None:
    """Initialize every `ActNorm` in `bijector` from what reaches it of the batch `x`.

    Args:
        bijector: An `ActNorm`, or one of our `Chain` and `Split` that holds some.
        x: `[batch_size, ...]` data.
        condition: `[batch_size, cond_dim]`, if the couplings need one.
    """
    x = tf.cast(x, tf.float32)
    if isinstance(bijector, ActNorm):
        bijector.initialize(x)
    elif isinstance(bijector, Split):
        initialize_act_norms(bijector.inner, bijector.prior.partition.split(x)[0], condition)
    elif isinstance(bijector, Chain):
        for step in bijector.bijectors:
            initialize_act_norms(step, x, condition)
            is_ours = isinstance(step, FlowBijector | Chain)
            x = step.inverse(x, condition=condition) if is_ours else step.inverse(x)
