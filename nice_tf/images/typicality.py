"""How typical an image is, which is its anomaly score.

Likelihood is a poor ranking: a blank image is more likely than any real one. So a few summary
statistics of an image and of its latents are compared with those of the training images, and a
value that is too low counts as much as one that is too high. This is density of states estimation
(Morningstar et al., 2021), with a Gaussian mixture as the density of the summaries.
"""

import numpy as np
import tensorflow as tf

from nice_tf.models.flow_model import Arrays

_LATENT_OFFSET = 0.05
"""Keeps the logarithm of a latent near zero from amplifying rounding errors."""
_MAX_COMPONENT_COUNT, _MIN_ROWS_PER_COMPONENT = 8, 250
_MIN_STDDEV = 1e-3
_MIN_VARIANCE = 1e-3
"""Of a component in any direction, as a fraction of the summaries' own variance."""


def _compute_moments(values: tf.Tensor) -> list[tf.Tensor]:
    mean, variance = tf.nn.moments(values, [1])
    return [mean, tf.sqrt(variance)]


def compute_summaries(x: tf.Tensor, z: tf.Tensor, log_prob: tf.Tensor, maximum: int) -> tf.Tensor:
    """Return float32 `[batch_size, summary_count]` statistics, of which `log_prob` is the first.

    The others describe the size of the latents, and the brightness, contrast and roughness.

    Args:
        x: float32 `[batch_size, height, width, channels]` pixels.
        z: Their float32 `[batch_size, event_size]` latents.
        log_prob: Their `[batch_size]` log-density in nats.
        maximum: The largest valid pixel value.
    """
    x *= 255 / maximum
    differences = (x[:, 1:] - x[:, :-1], x[:, :, 1:] - x[:, :, :-1])
    summaries = [
        log_prob,
        tf.math.log(tf.reduce_mean(z * z, 1) + _LATENT_OFFSET**2),
        *_compute_moments(tf.math.log(tf.abs(z) + _LATENT_OFFSET)),
        *_compute_moments(tf.reshape(x, [-1, z.shape[1]])),
        *(
            tf.reduce_mean(tf.math.log(1 + tf.abs(difference)), [1, 2, 3])
            for difference in differences
            if difference.shape[1:].num_elements()
        ),
    ]
    return tf.stack(summaries, 1)


def fit_typicality(summaries: np.ndarray) -> Arrays:
    """Return the statistics of `compute_anomaly_score`, or none if no two rows are finite.

    Args:
        summaries: The result of `compute_summaries` for training images.
    """
    from sklearn.mixture import GaussianMixture  # It takes half a second to import.

    summaries = summaries[np.isfinite(summaries).all(1)].astype(np.float64)
    if len(summaries) < 2:
        return {}
    center, scale = summaries.mean(0), summaries.std(0) + _MIN_STDDEV
    unique_count = len(np.unique(summaries, axis=0))
    mixture = GaussianMixture(
        int(np.clip(unique_count // _MIN_ROWS_PER_COMPONENT, 1, _MAX_COMPONENT_COUNT)),
        reg_covar=_MIN_VARIANCE + 1 / len(summaries),
        max_iter=500,
        random_state=0,
    ).fit((summaries - center) / scale)
    factors = mixture.precisions_cholesky_
    arrays = {
        "means": center + scale * mixture.means_,
        "precision_cholesky": factors / scale[:, None],
        "log_weights": np.log(mixture.weights_) + np.linalg.slogdet(factors)[1],
    }
    return {f"typicality_{key}": array.astype(np.float32) for key, array in arrays.items()}


def compute_anomaly_score(summaries: tf.Tensor, statistics: Arrays) -> tf.Tensor:
    """Return the `[batch_size]` negative log-density of `summaries` in nats, up to a constant.

    A model whose `statistics` lack the result of `fit_typicality` gets `-log_prob` instead.
    """
    if "typicality_means" not in statistics:
        return -summaries[:, 0]
    centered = summaries - statistics["typicality_means"][:, None]
    whitened = tf.matmul(centered, statistics["typicality_precision_cholesky"])
    log_weights = statistics["typicality_log_weights"][:, None]
    return -tf.reduce_logsumexp(log_weights - 0.5 * tf.reduce_sum(whitened * whitened, 2), 0)
