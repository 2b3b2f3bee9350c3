"""The multi-scale flow is a normalized, invertible density of pixels."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors as b
from nice_tf.bijectors.scans import plan_scans
from nice_tf.models.distribution import FlowDistribution
from tests.bijectors.samples import build_pyramid, randomize_weights


@pytest.fixture(params=[None, "tiles", "wavefront"])
def scan(request):
    return request.param


def build_distribution(shape, level_count, scan):
    pyramid = randomize_weights(build_pyramid(shape, level_count, scan))
    pyramid.log_widths.assign_sub(
        tf.fill(pyramid.log_widths.shape, np.log(level_count / 4, dtype="f"))
    )
    base = tfd.Sample(tfd.Normal(0.0, 1.0), pyramid.latent_shape)
    return FlowDistribution(base, b.Chain([pyramid]))


@pytest.mark.parametrize(
    ("shape", "level_count"), [((3, 2, 1), 3), ((1, 2, 3), 3), ((1, 1, 1), 65_536)]
)
def test_probabilities_of_all_images_sum_to_one(shape, level_count, scan):
    images = list(itertools.product(range(level_count), repeat=np.prod(shape)))
    log_prob = build_distribution(shape, level_count, scan).log_prob(
        np.reshape(images, (-1, *shape))
    )
    assert np.exp(log_prob, dtype=float).sum() == pytest.approx(1, abs=2e-4)


def test_sample_frequencies_match_probabilities(scan):
    distribution = build_distribution((1, 2, 2), 2, scan)
    samples = np.clip(np.rint(distribution.sample(20_000, seed=(0, 1))), 0, 1)
    images, counts = np.unique(samples, axis=0, return_counts=True)
    np.testing.assert_allclose(counts / 20_000, distribution.prob(images), atol=0.012)


def make_mild_distribution(shape, level_count, scan):
    """Return a distribution and random images, of which it finds few improbable."""
    distribution = build_distribution(shape, level_count, scan)
    for variable in distribution.trainable_variables:
        variable.assign(variable * (1 if "log_widths" in variable.name else 0.2))
    x = np.random.default_rng(0).integers(0, level_count, (20, *shape)).astype(np.float32)
    return distribution, x


@pytest.mark.parametrize(("shape", "level_count"), [((5, 7, 3), 256), ((1, 6, 1), 17)])
def test_forward_inverts_images_of_any_shape(shape, level_count, scan):
    distribution, x = make_mild_distribution(shape, level_count, scan)
    decoded = distribution.bijector.forward(distribution.bijector.inverse(x))
    np.testing.assert_allclose(decoded, x, atol=0.02)


def test_forward_inverts_16_bit_latents(scan):
    """Pixels cannot be compared. An improbable level has 1.5e-9 of the mass, and a float32
    probability near 0.5 resolves 6e-8, which is 40 such levels.
    """
    distribution, _ = make_mild_distribution((4, 3, 2), 65_536, scan)
    z = np.random.default_rng(0).normal(size=(20, 24)).astype(np.float32)
    x = distribution.bijector.forward(z)
    encoded = distribution.bijector.inverse(x)
    np.testing.assert_allclose(special.ndtr(encoded), special.ndtr(z), atol=2e-3)


@pytest.mark.parametrize("name", ["tiles", "wavefront"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (13, 10)])
def test_scans_visit_each_pixel_once_after_its_neighbors(name, shape):
    spacing, scans = plan_scans(name, *shape, 40)
    is_known = np.zeros(shape, bool)
    is_known[::spacing, ::spacing] = True
    for scan in scans:
        for start, stop in itertools.pairwise(scan.stage_bounds):
            slots = scan.slots[start:stop]
            (group,) = set(slots // scan.stages.shape[1])
            pixels = scan.coordinates.reshape(2, -1)[:, slots]
            neighbors = (pixels[..., None] + scan.neighbor_offsets[:, group, None]).reshape(2, -1)
            is_inside = np.all((neighbors.T >= 0) & (shape > neighbors.T), 1)
            assert is_known[*neighbors[:, is_inside]].all()
            assert not is_known[*pixels].any()
            is_known[*pixels] = True
    assert is_known.all()


def test_invalid_value_affects_only_its_own_image(scan):
    distribution, x = (
        build_distribution((2, 2, 1), 256, scan),
        np.full((4, 2, 2, 1), 7.0, np.float32),
    )
    x[1:, 0, 0, 0] = -300, np.inf, np.nan
    log_prob = distribution.log_prob(x).numpy()
    assert log_prob[0] == pytest.approx(float(distribution.log_prob(x[0])), rel=1e-5)
    assert -np.inf < log_prob[1] < -40_000
    assert not np.isfinite(log_prob[2:]).any()
