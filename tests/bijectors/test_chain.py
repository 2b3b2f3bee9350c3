import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import stats

from nice_tf import bijectors as b
from nice_tf.models.distribution import FlowDistribution
from tests.bijectors.samples import DENSE, randomize_weights

tfb, tfd = tfp.bijectors, tfp.distributions
X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def build_base():
    return tfd.Sample(tfd.Normal(0.0, 1.0), [3])


@pytest.mark.parametrize("chain_class", [tfb.Chain, b.Chain])
def test_every_weight_of_mixed_chain_gets_gradient(chain_class):
    steps = [
        tfb.Shift(1.0),
        b.AdditiveCoupling(3, network=DENSE),
        b.AffineCoupling(3, moves=1, network=DENSE),
        b.SplineCoupling(3, network=DENSE),
        b.Scaling(3),
    ]
    distribution = tfd.TransformedDistribution(build_base(), randomize_weights(chain_class(steps)))
    assert len(distribution.trainable_variables) == 3 * 6 + 1
    with tf.GradientTape() as tape:
        log_prob = distribution.log_prob(distribution.sample([2, 8], seed=(0, 1)).numpy())
    gradients = tape.gradient(log_prob, distribution.trainable_variables)
    assert all(np.abs(gradient).max() > 0 for gradient in gradients)


@pytest.mark.parametrize("distribution_class", [tfd.TransformedDistribution, FlowDistribution])
def test_chain_holds_stock_bijectors(distribution_class):
    scaling = b.Scaling(3)
    scaling.log_scale.assign(np.log([2, 2, 2]))
    chain = b.Chain([tfb.Shift(1.0), scaling, tfb.Scale(6.0)])
    distribution = distribution_class(build_base(), chain)
    np.testing.assert_allclose(chain.forward(X), 1 + 3 * X, atol=1e-6)
    np.testing.assert_allclose(chain.forward_batch(X, b.CallOptions()), 1 + 3 * X, atol=1e-6)
    expected = stats.norm(1, 3).logpdf(X).sum(1)
    np.testing.assert_allclose(distribution.log_prob(X), expected, rtol=1e-5)


@pytest.mark.parametrize("scalar_type", [float, np.float32, np.float64, np.array])
@pytest.mark.parametrize("distribution_class", [tfd.TransformedDistribution, FlowDistribution])
def test_chain_counts_scalar_log_det(distribution_class, scalar_type):
    class Doubling(b.FlowBijector):
        def inverse_and_log_det(self, x, options):
            return 2 * x, scalar_type(3 * np.log(2))

        def forward_batch(self, z, options):
            return z / 2

    chain = b.Chain([Doubling(3, parameters={}), b.Scaling(3)])
    expected = stats.norm(0, 0.5).logpdf(X).sum(1)
    actual = distribution_class(build_base(), chain).log_prob(X)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("build_chain", [lambda steps: steps[0], b.Chain])
def test_results_follow_weight_update_despite_tfp_cache(build_chain):
    scaling = b.Scaling(2)
    chain, x = build_chain([scaling, b.Scaling(2)]), tf.ones([1, 2])
    z = chain.inverse(x)
    assert chain.inverse_log_det_jacobian(x) == 0
    scaling.log_scale.assign([1.0, 1.0])
    np.testing.assert_allclose(chain.inverse(x), np.e * x)
    np.testing.assert_allclose(chain.inverse_log_det_jacobian(x), [2])
    np.testing.assert_allclose(chain.forward(z), x / np.e, rtol=1e-6)
    assert b.Scaling(2) != b.Scaling(2)


@pytest.mark.parametrize("stock_steps", [[], [tfb.Shift(0.0)]], ids=["own_steps", "stock_step"])
def test_condition_reaches_couplings_through_stock_distribution(stock_steps):
    coupling = randomize_weights(b.AffineCoupling(3, network=DENSE, cond_dim=2))
    chain, condition = b.Chain([*stock_steps, coupling]), X[:, :2] + 1
    z, log_det = coupling.inverse_and_log_det(tf.constant(X), b.CallOptions(tf.constant(condition)))
    expected = stats.norm.logpdf(z).sum(1) + log_det

    routed = tfd.TransformedDistribution(build_base(), chain, kwargs_split_fn=b.route_condition)
    np.testing.assert_allclose(routed.log_prob(X, condition=condition), expected, rtol=1e-5)
    samples = [routed.sample(4, seed=(0, 1), condition=value) for value in (condition, -condition)]
    assert np.abs(samples[0] - samples[1]).max() > 0.01

    stock = tfd.TransformedDistribution(build_base(), chain)
    actual = stock.log_prob(X, bijector_kwargs={"condition": condition})
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    with pytest.raises(ValueError, match=r"drops `condition=`.*route_condition"):
        stock.log_prob(X, condition=condition)


def test_gradient_flows_through_chain_passed_to_tf_function():
    scaling = b.Scaling(3)
    function = tf.function(lambda chain: tf.reduce_sum(chain.inverse(X)), autograph=False)
    with tf.GradientTape() as tape:
        total = function(b.Chain([scaling]))
    np.testing.assert_allclose(tape.gradient(total, scaling.log_scale), X.sum(0), rtol=1e-5)
