"""A learned invertible linear map of the last axis (Glow: Kingma and Dhariwal, 2018).

    z = x P L U + shift

P is a fixed permutation, L is lower triangular with a unit diagonal, and U is upper triangular
with the diagonal `exp(s)`. The log-determinant is `sum(s)` at each position of the other axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
import tensorflow as tf
from numpy.typing import ArrayLike

from nice_tf.bijectors.base import (
    CallOptions,
    FlowBijector,
    NamedWeights,
    ValueAndLogDet,
    create_frozen_variable,
    to_shape,
)


class InvertibleLinearLU(FlowBijector):
    """An invertible linear map in LU form, which starts as a permutation.

    Args:
        shape: The event shape. Its last axis, of length `size`, is mixed.
        order: The permutation's `[size]` indices; by default the identity.
        factors: A `[size, size]` variable to use: L below the diagonal, `s` on it, and U above.
        shift: A `[size]` variable to use.
        name: The name of its operations.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        order: ArrayLike | None = None,
        factors: tf.Variable | None = None,
        shift: tf.Variable | None = None,
        name: str | None = None,
    ) -> None:
        size = to_shape(shape)[-1]
        factors = (
            tf.Variable(tf.zeros([size, size]), name="factors") if factors is None else factors
        )
        shift = tf.Variable(tf.zeros([size]), name="shift") if shift is None else shift
        parameters = {"shape": shape, "order": order, "factors": factors, "shift": shift}
        super().__init__(shape, parameters=parameters | {"name": name})
        columns = np.arange(size) if order is None else np.asarray(order)
        self.permutation = create_frozen_variable(np.eye(size)[:, columns], "permutation")
        self.factors, self.shift = factors, shift

    def get_named_weights(self) -> NamedWeights:
        return {"factors": self.factors, "shift": self.shift}

    def _compute_factors(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Return L, U and `sum(s)`."""
        size = self.data_shape[-1]
        eye, lower_mask = np.eye(size, dtype=np.float32), np.tri(size, k=-1, dtype=np.float32)
        log_diagonal = self.factors * eye
        upper = self.factors * lower_mask.T + tf.exp(log_diagonal) * eye
        return self.factors * lower_mask + eye, upper, tf.reduce_sum(log_diagonal)

    def _multiply(self, x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        if len(self.data_shape) == 1:
            return x @ matrix
        return tf.reshape(tf.reshape(x, [-1, self.data_shape[-1]]) @ matrix, [-1, *self.data_shape])

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        lower, upper, log_det = self._compute_factors()
        z = self._multiply(x, tf.matmul(self.permutation, lower) @ upper)
        return tf.nn.bias_add(z, self.shift), math.prod(self.data_shape[:-1]) * log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        lower, upper, _ = self._compute_factors()
        inverse = tf.linalg.triangular_solve(lower, tf.transpose(self.permutation))
        inverse = tf.linalg.triangular_solve(upper, inverse, lower=False)
        return self._multiply(z - self.shift, inverse)


class InvertibleConv1x1(InvertibleLinearLU):
    """Glow's invertible 1 x 1 convolution: it mixes the channels, and starts as a random rotation.

    Args:
        shape: `(height, width, channels)`.
        seed: For the initial orthogonal matrix.
        **options: The other arguments of `InvertibleLinearLU`. `factors` overrides `seed`.
    """

    def __init__(self, shape: Sequence[int], *, seed: int = 0, **options: Any) -> None:
        if options.get("factors") is None:
            normal = np.random.default_rng(seed).normal(size=(shape[-1], shape[-1]))
            permutation, lower, upper = scipy.linalg.lu(np.linalg.qr(normal)[0])
            # Negating columns keeps the matrix orthogonal, and makes the diagonal positive.
            upper *= np.sign(np.diag(upper))
            factors = np.tril(lower, -1) + np.diag(np.log(np.diag(upper))) + np.triu(upper, 1)
            options["order"] = permutation.argmax(0)
            options["factors"] = tf.Variable(factors, dtype=tf.float32, name="factors")
        super().__init__(shape, **options)
