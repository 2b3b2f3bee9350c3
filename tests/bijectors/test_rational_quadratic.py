import numpy as np
import tensorflow as tf

from nice_tf.bijectors import rational_quadratic

X = np.linspace(-6, 6, 2001, dtype=np.float32)[:, None]


def test_invert_is_identity_for_zero_parameters():
    z, log_slope = rational_quadratic.invert(tf.constant(X), tf.zeros([2001, 23]))
    np.testing.assert_allclose(z, X, atol=1e-5)
    np.testing.assert_allclose(log_slope, 0, atol=1e-5)


def test_spline_is_finite_and_monotonic_for_extreme_parameters():
    raw = tf.constant(np.random.default_rng(0).normal(0, 50, (1, 23)).repeat(2001, 0), tf.float32)
    assert np.isfinite(rational_quadratic.invert(tf.constant(X), raw)).all()
    assert (np.diff(rational_quadratic.forward(tf.constant(X), raw)[:, 0]) >= -1e-5).all()
    tails = tf.fill([2001, 1], 1e6)
    np.testing.assert_array_equal(rational_quadratic.forward(tails, raw), tails)
