"""What is particular to `ActNorm`, `InvertibleConv1x1` and `Split`."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors as b


def test_initialize_act_norms_standardizes_nested_channels():
    x = np.random.default_rng(0).normal([5, -2, 0, 1], [3, 0.1, 1, 1], (500, 2, 2, 4))
    steps = [b.InvertibleConv1x1((2, 2, 4)), b.Split((2, 2, 4), inner=b.ActNorm((2, 2, 2)))]
    chain = b.Chain(steps)
    b.initialize_act_norms(chain, x)
    kept = chain.inverse(np.float32(x)).numpy()[:, :8].reshape(-1, 2)
    np.testing.assert_allclose([kept.mean(0), kept.std(0)], [[0, 0], [1, 1]], atol=1e-4)


def test_act_norm_keeps_scale_of_constant_channel():
    act_norm = b.ActNorm(2)
    act_norm.initialize(np.array([[0.1, 1.0], [0.1, 5.0], [0.1, 3.0]]))
    assert act_norm.log_scale[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_invertible_conv_1x1_starts_orthogonal(seed):
    matrix = b.InvertibleConv1x1((1, 1, 5), seed=seed).inverse(tf.eye(5)[:, None, None])[:, 0, 0]
    np.testing.assert_allclose(matrix @ tf.transpose(matrix), np.eye(5), atol=1e-5)
    assert np.count_nonzero(matrix) == 25


def test_split_gives_second_half_a_learned_gaussian_prior():
    split, x = b.Split(2), np.array([[0.5, 2.0], [-1.0, 0.3]], np.float32)
    split.get_named_weights()["prior.kernel_0"].assign([[-3.0, 0.4]])
    distribution = tfd.TransformedDistribution(tfd.Sample(tfd.Normal(0.0, 1.0), 2), split)
    prior = stats.norm(3 * x[:, 0], np.exp(-2 * np.tanh(0.2 * x[:, 0])))
    expected = stats.norm.logpdf(x[:, 0]) + prior.logpdf(x[:, 1])
    np.testing.assert_allclose(distribution.log_prob(x), expected, rtol=1e-5)


def test_split_rejects_prior_that_moves_first_half():
    with pytest.raises(ValueError, match="moves=1"):
        b.Split(4, prior=b.AffineCoupling(4, moves=0))
