"""NICE's diagonal scaling: `z = x exp(s)`, with log-determinant `sum(s)`."""

from collections.abc import Sequence

import tensorflow as tf

from nice_tf.bijectors.base import CallOptions, FlowBijector, NamedWeights, ValueAndLogDet, to_shape


class Scaling(FlowBijector):
    """One learned scale for each value.

    Args:
        shape: The event shape.
        log_scale: A variable of that shape to use for `s`; by default a new one of zeros.
        name: The name of its operations.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        log_scale: tf.Variable | None = None,
        name: str | None = None,
    ) -> None:
        if log_scale is None:
            log_scale = tf.Variable(tf.zeros(to_shape(shape)), name="log_scale")
        super().__init__(shape, parameters={"shape": shape, "log_scale": log_scale, "name": name})
        self.log_scale = log_scale

    def get_named_weights(self) -> NamedWeights:
        return {"log_scale": self.log_scale}

    def initialize(self, x: tf.Tensor, stddev: float = 1.0) -> None:
        """Set the scales so that each value of the batch `x` gets the root mean square `stddev`."""
        mean_square = tf.reduce_mean(tf.square(x), axis=0)
        log_scale = tf.math.log(stddev * tf.math.rsqrt(mean_square))
        self.log_scale.assign(tf.where(mean_square > 0, log_scale, 0.0))

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        return x * tf.exp(self.log_scale), tf.reduce_sum(self.log_scale)

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        return z * tf.exp(-self.log_scale)
