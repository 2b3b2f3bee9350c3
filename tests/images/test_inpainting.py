import numpy as np
import pytest
from sklearn.datasets import load_sample_images

import nice_tf
from benchmarks.images import inpaint_with_full_covariance, sample_patches
from nice_tf.images.masks import resolve_mask
from tests.support import DIGITS


@pytest.fixture(scope="module")
def held_out_images(image_run):
    return image_run.flow.read_training_data().test.load().x.astype(np.float32)


@pytest.mark.parametrize(("mask_name", "max_error_ratio"), [("random_75", 0.72), ("top", 0.8)])
def test_inpaint_fills_masked_pixels_without_reading_them(
    image_run, held_out_images, mask_name, max_error_ratio
):
    x = held_out_images[:60]
    mask = resolve_mask(mask_name, x.shape, 0)
    filled = image_run.flow.inpaint(np.where(mask, np.nan, x), mask)
    np.testing.assert_array_equal(filled[~mask], x[~mask])
    mean_image_error = np.mean((DIGITS.mean(0) - x)[mask] ** 2)
    assert np.mean((filled - x)[mask] ** 2) < max_error_ratio * mean_image_error
    np.testing.assert_array_equal(image_run.flow.inpaint(x, mask_name), filled)


def test_paper_method_raises_likelihood(image_run, run_cli):
    np.save("x.npy", DIGITS[:8])
    flags = ["--mask", "top", "--method", "paper", "--out", "y.npy"]
    assert run_cli("inpaint", image_run.run_directory, "x.npy", *flags)[0] == 0
    filled, random = np.load("y.npy"), DIGITS[:8].copy()
    np.testing.assert_array_equal(filled[:, 4:], DIGITS[:8, 4:])
    random[:, :4] = np.random.default_rng(0).integers(0, 17, (8, 4, 8, 1))
    assert image_run.flow.log_prob(filled).mean() > image_run.flow.log_prob(random).mean() + 50


def test_inpaint_improves_on_gaussian_prior(image_run, held_out_images):
    x, mask = held_out_images, resolve_mask("random_75", held_out_images.shape, 0)
    inpainter = image_run.flow.model.inpainter
    prior_mean = inpainter.compute_gaussian_mean(x.reshape(-1, 64), mask.reshape(-1, 64))
    flow_error = np.mean((image_run.flow.inpaint(x, mask) - x) ** 2)
    assert flow_error < np.mean((np.reshape(prior_mean, x.shape) - x) ** 2)


@pytest.mark.extended
def test_inpaint_beats_full_covariance_gaussian_on_few_photographs():
    train, x = sample_patches(np.stack(load_sample_images().images), 12)
    train, x = train[:1500], x[:100]
    mask = resolve_mask("random_75", x.shape, 0)
    filled = nice_tf.fit(train, coupling=2, max_iter=50, quiet=True).inpaint(x, mask)
    train, x, filled = (part.reshape(len(part), -1).astype(float) for part in (train, x, filled))
    mask = mask.reshape(x.shape)
    baseline = inpaint_with_full_covariance(train, x, mask)
    assert np.mean((filled - x)[mask] ** 2) < np.mean((baseline - x)[mask] ** 2)
