import numpy as np
import pytest
import tensorflow as tf
from scipy import integrate, stats
from tensorflow_probability import distributions as tfd

from nice_tf.models.base_distributions import Logistic, build_base_distribution


def test_logistic_sample_is_bounded_when_uniform_draw_is_zero(monkeypatch):
    monkeypatch.setattr(tf.random, "stateless_uniform", lambda shape, seed: tf.zeros(shape))
    assert -17 < Logistic(0.0, 1.0).sample(1)[0] < -16


def test_logistic_matches_scipy_in_far_tails():
    base = Logistic(0.0, 1.0)
    z = np.float32([-1e4, -90, -3, 0, 1e-3, 20, 1e4])
    np.testing.assert_allclose(base.log_prob(z), stats.logistic.logpdf(z), rtol=1e-6)
    probabilities = np.float32([2**-24, 0.01, 0.5, 0.7, 1 - 2**-24])
    expected = stats.logistic.ppf(probabilities)
    np.testing.assert_allclose(base.quantile(probabilities), expected, rtol=1e-6)


def integrate_kl(loc, scale, other_loc, other_scale):
    p, q = stats.logistic(loc, scale), stats.logistic(other_loc, other_scale)
    bounds = loc - 40 * scale, loc + 40 * scale
    return integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *bounds, limit=200)[0]


@pytest.mark.parametrize("classes", [(Logistic, Logistic), (Logistic, tfd.Logistic)])
def test_logistic_kl_divergence_matches_quadrature(classes):
    parameters = np.float32([[0, 1, 0, 1], [0, 1, 2, 1], [1, 3, -1, 0.5], [-2, 0.1, 0, 4]])
    p, q = classes[0](*parameters.T[:2]), classes[1](*parameters.T[2:])
    expected = [integrate_kl(*row) for row in parameters.astype(float)]
    np.testing.assert_allclose(tfd.kl_divergence(p, q), expected, rtol=1e-4, atol=1e-5)


def test_base_distribution_kl_divergence_sums_over_event():
    other = tfd.Independent(tfd.Logistic(tf.ones(3), 2.0), 1)
    actual = tfd.kl_divergence(build_base_distribution("logistic", 3), other)
    assert actual.numpy() == pytest.approx(3 * integrate_kl(0, 1, 1, 2), rel=1e-4)
