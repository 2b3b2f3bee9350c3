"""A mixture of logistic distributions, with the quantile function that TFP's mixtures lack."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

_MIN_LOG_SCALE, _INITIAL_LOG_SCALE = -7.0, -1.2
_BISECTION_STEP_COUNT = 18
_MIN_PROBABILITY = 1e-12


class LogisticMixture(NamedTuple):
    """Every field is `[..., component_count]`. Methods take and return `[...]`."""

    log_weights: tf.Tensor
    means: tf.Tensor
    log_scales: tf.Tensor

    @classmethod
    def from_raw(cls, raw: tf.Tensor) -> Self:
        """Build from `[..., 3 * component_count]` network outputs. Zeros give about N(0, 1)."""
        logits, means, log_scales = tf.split(raw, 3, axis=-1)
        count = logits.shape[-1]
        initial_means = (2.6 * (np.arange(count) + 0.5) / count - 1.3).astype(np.float32)
        log_scales = tf.minimum(tf.maximum(log_scales + _INITIAL_LOG_SCALE, _MIN_LOG_SCALE), 2.0)
        return cls(tf.nn.log_softmax(logits), means + initial_means, log_scales)

    def to_float64(self) -> LogisticMixture:
        log_weights, means, log_scales = (tf.cast(field, tf.float64) for field in self)
        return LogisticMixture(tf.nn.log_softmax(log_weights), means, log_scales)

    def _standardize(self, x: tf.Tensor) -> tf.Tensor:
        return (x[..., None] - self.means) * tf.exp(-self.log_scales)

    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        negative_z = -tf.abs(self._standardize(x))
        log_densities = negative_z - 2 * tf.math.log(1 + tf.exp(negative_z)) - self.log_scales
        return tf.reduce_logsumexp(self.log_weights + log_densities, -1)

    def cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.exp(self.log_weights) * tf.sigmoid(self._standardize(x)), -1)

    def quantile(self, probability: tf.Tensor) -> tf.Tensor:
        """Invert `cdf` by bisection, and by one Newton step that carries the gradient."""
        probability = tf.clip_by_value(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        target = tf.stop_gradient(probability)
        frozen = LogisticMixture(*map(tf.stop_gradient, self))
        logits = tf.math.log(target / (1 - target))[..., None]
        by_component = frozen.means + tf.exp(frozen.log_scales) * logits
        lower = tf.reduce_min(by_component, -1)
        half_width = (tf.reduce_max(by_component, -1) - lower) / 2

        def bisect(x: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return x + tf.sign(target - frozen.cdf(x)) * step, step / 2

        x, step = tf.nest.map_structure(
            tf.stop_gradient,
            tf.while_loop(
                lambda *_: True,
                bisect,
                (lower + half_width, half_width / 2),
                maximum_iterations=_BISECTION_STEP_COUNT,
            ),
        )
        newton_step = (probability - self.cdf(x)) * tf.exp(-frozen.log_prob(x))
        return x + tf.clip_by_value(newton_step, -2 * step - 1e-6, 2 * step + 1e-6)
