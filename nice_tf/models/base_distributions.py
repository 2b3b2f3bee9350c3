"""The distributions of the latent values."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd


class Logistic(tfd.Logistic):
    """TFP's logistic without `softplus` and `log1p`, whose CPU kernels take twice `log`'s time."""

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        negative_z = -tf.abs((x - self.loc) / self.scale)
        return negative_z - 2 * tf.math.log(1 + tf.exp(negative_z)) - tf.math.log(self.scale)

    def _quantile(self, probability: tf.Tensor) -> tf.Tensor:
        return self.loc + self.scale * tf.math.log(probability / (1 - probability))

    def _sample_n(self, n: tf.Tensor, seed: Any = None) -> tf.Tensor:
        """TFP's own gives -87.3 when its uniform draw is 0, which ruins the whole image."""
        shape = tf.concat([[n], self.batch_shape_tensor()], 0)
        uniform = tf.random.stateless_uniform(shape, tfp.random.sanitize_seed(seed))
        return self.quantile(tf.cast(uniform + 2.0**-24, self.dtype))


@tfd.RegisterKL(Logistic, tfd.Logistic)
def compute_logistic_kl(p: Logistic, q: tfd.Logistic, name: str | None = None) -> tf.Tensor:
    """Return KL(p, q) by the trapezoid rule, as it has no closed form for unequal scales."""
    rank = tf.maximum(tf.size(p.batch_shape_tensor()), tf.size(q.batch_shape_tensor()))
    nodes = tf.constant(np.linspace(-20, 20, 801), p.dtype)
    nodes = tf.reshape(nodes, tf.concat([[-1], tf.ones([rank], tf.int32)], 0))
    weights = tf.nn.softmax(-tf.nn.softplus(nodes) - tf.nn.softplus(-nodes), axis=0)
    x = p.loc + p.scale * nodes
    return tf.reduce_sum(weights * (p.log_prob(x) - q.log_prob(x)), 0, name=name)


def build_standard_distribution(latent: str, dtype: tf.DType = tf.float32) -> tfd.Distribution:
    """Return the scalar distribution of one latent value: `logistic` or `normal`."""
    distribution_class = {"logistic": Logistic, "normal": tfd.Normal}[latent]
    return distribution_class(tf.zeros([], dtype), tf.ones([], dtype))


def build_base_distribution(latent: str, event_size: int) -> tfd.Distribution:
    """Return the distribution of `[event_size]` independent latent values."""
    scalar = build_standard_distribution(latent)
    return tfd.Independent(scalar.copy(loc=tf.zeros([event_size])), 1)
