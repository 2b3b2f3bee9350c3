"""A Gaussian of images, whose conditional mean starts and corrects the inpainting chains.

    covariance = F F' + R C' diag(spectrum) C R

The factors F hold what is tied to a position, such as the strokes of centered digits. The rest is
stationary, as in photographs: C is the cosine transform, and R holds a standard deviation for each
pixel. That needs few images to fit, and no matrix of pixels by pixels.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import fft

from nice_tf.bijectors.base import Shape
from nice_tf.models.flow_model import Arrays

DEQUANTIZATION_VARIANCE = 1 / 12

_MAX_FACTOR_COUNT = 192
_FACTOR_WEIGHTS = (0.0, 0.5, 0.8, 0.9, 0.97)
_FACTOR_PENALTY = 0.1
"""In nats a pixel. Factors that gain less likelihood than this make the imputation worse."""
_MAX_DCT_LENGTH = 1024
_MAX_ITERATIONS = 400
_RELATIVE_TOLERANCE = 1e-9
_PRECONDITIONER_POWER = 0.6
"""Of the covariance. Scattered holes converge fastest near 0.3, and one large hole near 1."""


def _apply_dct(x: tf.Tensor, shape: Shape, *, inverse: bool = False) -> tf.Tensor:
    """Return the orthonormal cosine transform of flattened images, along all but huge axes."""
    for length in reversed(shape):
        x = tf.reshape(x, [-1, length])
        if 1 < length <= _MAX_DCT_LENGTH:
            matrix = fft.dct(np.eye(length, dtype=np.float32), norm="ortho")
            x = x @ (matrix.T if inverse else matrix)
        if length > 1:  # Move the next axis to the end.
            x = tf.transpose(tf.reshape(x, [-1, np.prod(shape) // length, length]), [0, 2, 1])
    return tf.reshape(x, [-1, np.prod(shape)])


def _invert_low_rank(factors: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float]:
    """Invert `F F' + diag(variances)` as `diag(1 / variances) - W W'`. Return W and the log det."""
    scaled = factors / variances.astype(np.float64)[:, None]
    lower = np.linalg.cholesky(factors.T @ scaled + np.eye(factors.shape[1]))
    log_det = np.log(variances).sum() + 2 * np.log(lower.diagonal()).sum()
    return (scaled @ np.linalg.inv(lower).T).astype(np.float32), float(log_det)


def fit_gaussian_prior(centered: np.ndarray, shape: Shape) -> Arrays:
    """Fit the Gaussian to float32 `[row_count, size]` pixels of mean zero.

    Held-out rows choose the weight of the factors.
    """
    from sklearn.utils.extmath import randomized_svd  # Only training pays for this import.

    held_out, rows = np.split(centered, [min(500, len(centered) // 8 + 1)])
    rank = max(1, min(_MAX_FACTOR_COUNT, rows.shape[1] // 2, len(rows) // 4))
    _, singular_values, directions = randomized_svd(rows, rank, n_iter=1, random_state=0)
    factors = directions.T * singular_values / np.float32(np.sqrt(len(rows)))
    variances = np.mean(centered**2, axis=0) + DEQUANTIZATION_VARIANCE
    residual_variances = variances + variances.mean() / 20
    rows, held_out, dct_factors = (
        _apply_dct(part / np.sqrt(residual_variances), shape).numpy()
        for part in (rows, held_out, factors.T)
    )
    total_power, factor_power = np.mean(rows**2, axis=0), np.sum(dct_factors**2, axis=0)
    noise_power = DEQUANTIZATION_VARIANCE / residual_variances.mean()

    def compute_spectrum(weight: float) -> np.ndarray:
        return np.maximum(total_power - weight * factor_power, 0) + noise_power

    def compute_penalized_loss(weight: float) -> float:
        spectrum = compute_spectrum(weight)
        correction, log_det = _invert_low_rank(dct_factors.T * weight**0.5, spectrum)
        squares = np.sum(held_out**2 / spectrum) - np.sum((held_out @ correction) ** 2)
        loss = (squares / len(held_out) + log_det) / len(spectrum)
        return float(loss + _FACTOR_PENALTY * weight)

    weight = min(_FACTOR_WEIGHTS, key=compute_penalized_loss)
    return {
        "factors": factors * weight**0.5,
        "residual_variances": residual_variances,
        "spectrum": compute_spectrum(weight),
        "stddevs": np.sqrt(variances),
    }


def _dot_rows(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(first * second, 1, keepdims=True)


def build_conditional_mean_fn(
    statistics: Arrays, shape: Shape
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Return a function that fills masked offsets from the mean with their conditional mean.

    It takes float32 offsets and a bool mask, both `[batch_size, size]`. It runs conjugate
    gradients, and each row stops on its own, so no row depends on another.
    """
    stddevs = np.sqrt(statistics["residual_variances"]).astype(np.float32)
    spectrum = statistics["spectrum"].astype(np.float32)
    with tf.init_scope():
        scaled_factors = (statistics["factors"].T / stddevs).astype(np.float32)
        dct_factors = _apply_dct(scaled_factors, shape).numpy()
    correction = _invert_low_rank(dct_factors.T, spectrum)[0]
    gains = (spectrum + np.sum(dct_factors**2, axis=0)) ** _PRECONDITIONER_POWER

    def compute_conditional_mean(offsets: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        is_free, matrix = tf.cast(mask, tf.float32), tf.constant(correction)

        def multiply_by_precision(x: tf.Tensor) -> tf.Tensor:
            x = _apply_dct(x, shape)
            x = x / spectrum - tf.matmul(x @ matrix, matrix, transpose_b=True)
            return is_free * _apply_dct(x, shape, inverse=True)

        def precondition(gradient: tf.Tensor) -> tf.Tensor:
            return is_free * _apply_dct(_apply_dct(gradient, shape) * gains, shape, inverse=True)

        def iterate(
            x: tf.Tensor, gradient: tf.Tensor, direction: tf.Tensor, residual_norm: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            is_active = residual_norm > tolerance
            product = multiply_by_precision(direction)
            step_size = tf.where(is_active, residual_norm / _dot_rows(direction, product), 0.0)
            gradient -= step_size * product
            preconditioned = precondition(gradient)
            new_norm = tf.where(is_active, _dot_rows(gradient, preconditioned), 0.0)
            new_direction = preconditioned + new_norm / (residual_norm + 1e-30) * direction
            return x - step_size * direction, gradient, new_direction, new_norm

        x = tf.where(mask, 0.0, offsets / stddevs)
        gradient = multiply_by_precision(x)
        direction = precondition(gradient)
        residual_norm = _dot_rows(gradient, direction)
        tolerance = _RELATIVE_TOLERANCE * residual_norm + 1e-12
        x, *_ = tf.while_loop(
            lambda *state: tf.reduce_any(state[-1] > tolerance),
            iterate,
            (x, gradient, direction, residual_norm),
            maximum_iterations=_MAX_ITERATIONS,
        )
        return stddevs * x

    specs = [tf.TensorSpec([None, len(stddevs)], dtype) for dtype in (tf.float32, tf.bool)]
    return tf.function(compute_conditional_mean, specs, autograph=False)
