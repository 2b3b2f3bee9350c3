"""`--preset best`, from the choice of its model to what it learns."""

import numpy as np
import pytest

import nice_tf
from nice_tf.core.options import TrainOptions
from nice_tf.images.masks import resolve_mask
from nice_tf.images.preset_architectures import choose_architecture
from nice_tf.modality import read_training_data
from tests.images.samples import make_photographs
from tests.support import DIGITS, make_color_patches


@pytest.mark.extended
def test_best_preset_learns_channels_neighbors_and_labels(best_run):
    images, labels = make_color_patches(200, seed=1)
    log_prob = best_run.flow.log_prob(images, given={"label": labels})
    bits_per_value = -log_prob.mean() / images[0].size / np.log(2)
    assert bits_per_value < 13.7  # Independent values need 14.9 bits, and the noise 13.0.
    assert np.mean(log_prob > best_run.flow.log_prob(images, given={"label": 1 - labels})) > 0.95
    for label, mean in enumerate((20_000, 45_000)):
        samples = best_run.flow.sample(200, given={"label": label})
        assert samples.mean() == pytest.approx(mean, abs=2500)


@pytest.mark.extended
def test_best_preset_inpaints_and_reports(best_run):
    images, labels = make_color_patches(8, seed=1)
    filled = best_run.flow.inpaint(images, "odd", given={"label": labels})
    assert 0 < np.abs(filled - images).mean() < 2000
    assert "Inpainting" in (best_run.run_directory / "report.html").read_text("utf-8")
    with pytest.raises(nice_tf.InputError, match="no gradient"):
        best_run.flow.inpaint(images, "odd", method="paper", given={"label": labels})


@pytest.mark.extended
def test_best_preset_inpaints_drawings_better_than_gaussian_prior(get_run):
    flow = get_run("best_digits_run").flow
    x = flow.read_training_data().test.load().x.astype(np.float32)
    mask = resolve_mask("random_75", x.shape, 0)
    prior_mean = flow.model.inpainter.compute_gaussian_mean(x.reshape(-1, 64), mask.reshape(-1, 64))
    prior_error = np.mean((np.rint(prior_mean).reshape(x.shape) - x) ** 2)
    assert np.mean((flow.inpaint(x, mask) - x) ** 2) < 0.98 * prior_error


@pytest.mark.extended
def test_best_preset_learns_that_drawings_repeat_their_levels():
    rng = np.random.default_rng(0)
    images = rng.integers(1, 256, (2000, 1, 1)) * rng.integers(2, size=(2000, 4, 4))
    flow = nice_tf.fit(images, preset="best", mid_dim=16, max_iter=300, quiet=True)
    # One bit a pixel and one level make 1.5. Without copies, each pixel's level adds bits.
    assert flow.metrics["test"]["bits_per_dim"] < 1.8


def test_best_preset_scans_photographs_and_drawings_differently():
    options = TrainOptions(preset="best")
    scans = [
        choose_architecture(read_training_data(images, options), options).scan
        for images in (make_photographs(20), DIGITS)
    ]
    assert scans == ["wavefront", "tiles"]


@pytest.mark.parametrize(("has_gpu", "expected_units"), [(False, 32), (True, 96)])
def test_best_preset_is_larger_on_gpu(monkeypatch, has_gpu, expected_units):
    monkeypatch.setattr("nice_tf.core.runtime.has_gpu", lambda: has_gpu)
    options = TrainOptions(preset="best")
    splits = read_training_data(np.full((7000, 16, 16), 99, np.uint8), options)
    assert choose_architecture(splits, options).hidden_units == expected_units


def test_best_preset_builds_couplings_for_explicit_transform():
    options = TrainOptions(preset="best", transform="affine")
    architecture = choose_architecture(read_training_data(DIGITS, options), options)
    assert (architecture.transform, architecture.preprocessing) == ("affine", "logit")
