"""The multi-scale flow is a normalized, invertible density of pixels."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors as b
from nice_tf.models.distribution import FlowDistribution
from tests.bijectors.samples import CONVOLUTIONAL, randomize_weights


def build_distribution(shape, level_count):
    pyramid = randomize_weights(b.PyramidFlow(shape, level_count, network=CONVOLUTIONAL))
    pyramid.log_widths.assign_sub(
        tf.fill(pyramid.log_widths.shape, np.log(level_count / 4, dtype="f"))
    )
    base = tfd.Sample(tfd.Normal(0.0, 1.0), pyramid.latent_shape)
    return FlowDistribution(base, b.Chain([pyramid]))


@pytest.mark.parametrize(
    ("shape", "level_count"), [((3, 2, 1), 3), ((1, 2, 3), 3), ((1, 1, 1), 65_536)]
)
def test_probabilities_of_all_images_sum_to_one(shape, level_count):
    images = list(itertools.product(range(level_count), repeat=np.prod(shape)))
    log_prob = build_distribution(shape, level_count).log_prob(np.reshape(images, (-1, *shape)))
    assert np.exp(log_prob, dtype=float).sum() == pytest.approx(1, abs=2e-4)


def test_sample_frequencies_match_probabilities():
    distribution = build_distribution((1, 2, 2), 2)
    samples = np.clip(np.rint(distribution.sample(20_000, seed=(0, 1))), 0, 1)
    images, counts = np.unique(samples, axis=0, return_counts=True)
    np.testing.assert_allclose(counts / 20_000, distribution.prob(images), atol=0.012)


@pytest.mark.parametrize(
    ("shape", "level_count", "tolerance"),
    [((5, 7, 3), 256, 0.02), ((1, 6, 1), 17, 0.01), ((4, 3, 2), 65_536, 65.0)],
)
def test_forward_inverts_images_of_any_shape_and_depth(shape, level_count, tolerance):
    """A float32 latent resolves an improbable 16-bit value only to tens of levels."""
    distribution = build_distribution(shape, level_count)
    for variable in distribution.trainable_variables:
        variable.assign(variable * (1 if "log_widths" in variable.name else 0.2))
    x = np.random.default_rng(0).integers(0, level_count, (20, *shape)).astype(np.float32)
    decoded = distribution.bijector.forward(distribution.bijector.inverse(x))
    np.testing.assert_allclose(decoded, x, atol=tolerance)


def test_invalid_value_affects_only_its_own_image():
    distribution, x = build_distribution((2, 2, 1), 256), np.full((4, 2, 2, 1), 7.0, np.float32)
    x[1:, 0, 0, 0] = -300, np.inf, np.nan
    log_prob = distribution.log_prob(x).numpy()
    assert log_prob[0] == pytest.approx(float(distribution.log_prob(x[0])), rel=1e-5)
    assert -np.inf < log_prob[1] < -40_000
    assert not np.isfinite(log_prob[2:]).any()
