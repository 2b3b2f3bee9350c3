"""A Gaussian mixture that proposes values for missing cells, which the flow's density weights."""

import math

import tensorflow as tf

from nice_tf.bijectors.base import NamedWeights
from nice_tf.core import stateless_random


class GaussianMixtureProposal:
    """A mixture of `component_count` Gaussians over `size` Gaussianized columns."""

    def __init__(self, size: int, component_count: int) -> None:
        self.size, self.component_count = size, component_count
        self.log_weights = tf.Variable(tf.zeros([component_count]), trainable=False)
        self.means = tf.Variable(tf.zeros([component_count, size]), trainable=False)
        self.precision_cholesky = tf.Variable(tf.zeros([component_count, size, size]), False)

    def get_named_weights(self) -> NamedWeights:
        return {
            "proposal.log_weights": self.log_weights,
            "proposal.means": self.means,
            "proposal.precision_cholesky": self.precision_cholesky,
        }

    def _compute_log_joint(self, whitened: tf.Tensor) -> tf.Tensor:
        """Return each component's `log(weight * density)` from `[..., components, size]` values."""
        log_dets = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(self.precision_cholesky)), 1)
        constant = self.log_weights + log_dets - self.size / 2 * math.log(2 * math.pi)
        return constant - 0.5 * tf.reduce_sum(whitened * whitened, -1)

    def _compute_log_prob(self, u: tf.Tensor) -> tf.Tensor:
        matrix = tf.reshape(tf.transpose(self.precision_cholesky, [1, 0, 2]), [self.size, -1])
        shifts = tf.reshape(tf.einsum("kd,kde->ke", self.means, self.precision_cholesky), [-1])
        whitened = tf.nn.bias_add(tf.reshape(u, [-1, self.size]) @ matrix, -shifts)
        log_joint = self._compute_log_joint(
            tf.reshape(whitened, [-1, self.component_count, self.size])
        )
        return tf.reshape(tf.reduce_logsumexp(log_joint, 1), tf.shape(u)[:-1])

    def propose(
        self, u: tf.Tensor, is_unknown: tf.Tensor, seeds: tf.Tensor, count: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return `[batch_size, count, size]` completions of `u`, and their log-density."""
        mask, cholesky = tf.cast(is_unknown, tf.float32)[:, None], self.precision_cholesky
        precisions = tf.matmul(cholesky, cholesky, transpose_b=True)
        # The precision of the unknown cells, padded with the identity to one size for all rows.
        padding = tf.linalg.diag(1 - mask * (1 - 1e-4))
        lower = tf.linalg.cholesky(precisions * mask[..., None] * mask[:, :, None] + padding)
        residuals = (u[:, None] - self.means) * (1 - mask)
        gradients = tf.einsum("bkd,kde->bke", residuals, precisions) * mask
        residuals -= tf.linalg.cholesky_solve(lower, gradients[..., None])[..., 0]

        # p(observed) is p(observed, unknown) / p(unknown | observed) at each component's mode.
        log_diagonal = tf.math.log(tf.linalg.diag_part(lower))
        log_mode = tf.reduce_sum(log_diagonal - mask * math.log(2 * math.pi) / 2, -1)
        whitened = tf.einsum("bkd,kde->bke", residuals, cholesky)
        log_observed = self._compute_log_joint(whitened) - log_mode

        offsets = stateless_random.sample_uniform(stateless_random.fold_in(seeds, 1), 1)
        strata = (tf.range(count, dtype=tf.float32) + offsets) / count
        components = tf.searchsorted(tf.cumsum(tf.nn.softmax(log_observed), 1), strata)
        components = tf.minimum(components, self.component_count - 1)
        scales = tf.linalg.triangular_solve(
            lower, tf.broadcast_to(tf.eye(self.size), tf.shape(lower))
        )
        noise = stateless_random.sample_normal(
            stateless_random.fold_in(seeds, 2), count * self.size
        )
        draws = tf.einsum("bsd,bkde->bske", tf.reshape(noise, [-1, count, self.size]), scales)
        draws = tf.gather(draws, components, batch_dims=2)
        draws += tf.gather(self.means + residuals, components, batch_dims=1)
        completions = tf.where(is_unknown[:, None], draws, u[:, None])
        log_marginal = tf.reduce_logsumexp(log_observed, 1, keepdims=True)
        return completions, self._compute_log_prob(completions) - log_marginal
