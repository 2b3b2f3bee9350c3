import numpy as np
import pytest
from scipy import fft

from nice_tf.images.gaussian_prior import build_conditional_mean_fn, fit_gaussian_prior
from tests.support import DIGITS


@pytest.mark.parametrize("shape", [(8, 8, 1), (4, 8, 2), (1, 64, 1)])
def test_conditional_mean_matches_dense_solution(shape):
    rows = (DIGITS - DIGITS.mean(0)).reshape(-1, 64)
    prior = fit_gaussian_prior(rows, shape)
    basis = fft.idctn(np.eye(64).reshape(64, *shape), axes=(1, 2, 3), norm="ortho").reshape(64, 64)
    basis *= np.sqrt(prior["residual_variances"])
    covariance = prior["factors"] @ prior["factors"].T + basis.T * prior["spectrum"] @ basis
    known = np.random.default_rng(0).random(64) < 0.4
    expected = rows[:5, known] @ np.linalg.solve(covariance[known][:, known], covariance[known])
    actual = build_conditional_mean_fn(prior, shape)(rows[:5], np.tile(~known, (5, 1)))
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3000, 1), (5, 3, 3)])
def test_conditional_mean_is_prior_mean_without_observed_offsets(shape):
    """The first image is fully masked, and the second equals the mean wherever it is observed."""
    size = np.prod(shape)
    prior = fit_gaussian_prior(np.zeros((3, size), np.float32), shape)
    mask = np.stack([np.ones(size, bool), np.arange(size) % 2 == 0])
    offsets = np.where(mask, np.float32(7), np.float32(0))
    np.testing.assert_array_equal(build_conditional_mean_fn(prior, shape)(offsets, mask), 0)
