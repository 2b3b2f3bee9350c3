"""The architectures of the image presets."""

import numpy as np
import pytest
from scipy import stats

from nice_tf.core.options import TrainOptions
from nice_tf.images.preset_architectures import choose_architecture
from nice_tf.modality import read_training_data
from nice_tf.models.batch_predictor import BatchPredictor
from tests.images.samples import make_photographs
from tests.models.samples import build_untrained_model, compute_log_prob


@pytest.mark.parametrize(("latent", "mask_config"), [("logistic", 1), ("normal", 0)])
def test_classic_log_prob_matches_float64_numpy(latent, mask_config):
    pixels = np.random.default_rng(0).integers(0, 256, (50, 3, 5, 1))
    model = build_untrained_model(
        pixels, 0.1, preset="classic", mid_dim=9, hidden=2, latent=latent, mask_config=mask_config
    )
    weights = {key: array.astype(float) for key, array in model.get_weights().items()}
    flat = (pixels.reshape(50, -1) - model.statistics["mean"].astype(float)) / 256
    halves = [flat[:, 0::2], flat[:, 1::2]]
    for index in range(4):
        transformed_half = (index + 1 - mask_config) % 2
        h = halves[1 - transformed_half]
        for layer in range(3):
            h = (np.maximum(h, 0) if layer else h) @ weights[f"coupling_{index}.kernel_{layer}"]
            h += weights[f"coupling_{index}.bias_{layer}"]
        halves[transformed_half] = halves[transformed_half] + h
    s = weights["scaling.log_scale"]
    base = stats.logistic if latent == "logistic" else stats.norm
    expected = base.logpdf(np.hstack(halves) * np.exp(s)).sum(1) + s.sum() - 15 * np.log(256)
    np.testing.assert_allclose(compute_log_prob(model, pixels), expected, rtol=1e-5)


def test_classic_preset_has_published_size():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 28, 28))
    weights = build_untrained_model(pixels, preset="classic").trainable_weights
    assert sum(weight.shape.num_elements() for weight in weights.values()) == 19_158_352
    assert np.abs(weights["coupling_0.kernel_5"]).max() == pytest.approx(1000**-0.5, rel=1e-3)


def test_paper_preset_has_published_size_for_color_images():
    options = TrainOptions(preset="paper")
    splits = read_training_data(np.full((9, 32, 32, 3), 99), options)
    architecture = choose_architecture(splits, options)
    assert (architecture.hidden_layer_count, architecture.hidden_units) == (4, 2000)
    assert architecture.preprocessing == "zca"


@pytest.mark.parametrize("shape", [(4, 8, 3), (2, 6, 1), (3, 5, 1), (1, 1, 1)])
def test_best_preset_inverts_images_of_any_shape(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (30, *shape))
    model = build_untrained_model(pixels, 0.02, preset="best", coupling=2, mid_dim=4)
    predictor, condition = BatchPredictor(model), np.zeros((30, 0))
    decoded = predictor.decode(predictor.encode(pixels, condition), condition)
    np.testing.assert_allclose(decoded, pixels, atol=0.02)


@pytest.mark.parametrize("preprocessing", ["center", "zca"])
def test_fast_preset_with_convolutions_is_invertible_with_constant_log_det(preprocessing):
    pixels = make_photographs(700, 10)
    if preprocessing == "center":
        pixels = (pixels > 127) * 255
    model = build_untrained_model(pixels, 0.02)
    architecture = model.architecture
    assert architecture.preprocessing == preprocessing
    assert architecture.local_coupling_count == {"center": 2, "zca": 8}[preprocessing]
    x, bijector = np.float32(pixels[:30]), model.distribution.bijector
    np.testing.assert_allclose(bijector.forward(bijector.inverse(x)), x, atol=0.02)
    stddevs = np.sqrt(model.statistics.get("variances", np.full(300, 256.0**2)))
    expected = np.sum(model.scaling.log_scale) - np.log(stddevs).sum()
    np.testing.assert_allclose(bijector.inverse_log_det_jacobian(x, 3), expected, rtol=1e-5)
