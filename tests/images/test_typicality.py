"""The anomaly score of images."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from nice_tf.images.typicality import compute_anomaly_score, compute_summaries, fit_typicality
from nice_tf.serving.saved_model_session import SavedModelSession
from tests.support import DIGITS

BLANK_IMAGES = np.float32([0, 8, 16])[:, None, None, None] * np.ones_like(DIGITS[:1])


def test_blank_noise_and_faint_images_are_flagged(image_run):
    noise = np.random.default_rng(0).integers(0, 17, (20, 8, 8, 1))
    scores = image_run.flow.score(np.concatenate([BLANK_IMAGES, noise, DIGITS[:50] // 4]))
    assert scores["quantile"].max() < 0.01
    assert scores["anomaly_score"].is_unique


def test_quantile_of_test_images_is_uniform(image_run):
    flow = image_run.flow
    quantiles = flow.score(flow.read_training_data().test.load().x)["quantile"]
    assert stats.kstest(quantiles, "uniform").statistic < 0.15


def test_export_gives_same_scores(image_run):
    x = np.concatenate([BLANK_IMAGES, DIGITS[:5]])
    actual = SavedModelSession(image_run.export_directory, optimize=False).run("score", {"x": x})
    expected = image_run.flow.score(x)
    for name in ("log_prob", "anomaly_score"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(expected["log_prob"], image_run.flow.log_prob(x), rtol=1e-5)


def test_anomaly_score_of_one_component_is_gaussian_log_density():
    summaries = np.random.default_rng(0).normal(size=(400, 2)) @ [[30, 0.1], [10, 0.5]] + [-900, 2]
    actual = compute_anomaly_score(tf.constant(summaries, tf.float32), fit_typicality(summaries))
    expected = -stats.multivariate_normal(summaries.mean(0), np.cov(summaries.T)).logpdf(summaries)
    np.testing.assert_allclose(
        actual - np.min(actual), expected - expected.min(), rtol=0.02, atol=0.01
    )


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 3), (4, 4, 1)])
def test_identical_training_images_of_any_shape_give_finite_scores(shape):
    def summarize(value):
        x = tf.fill([600, *shape], value)
        return compute_summaries(x, tf.reshape(x, [600, -1]), tf.zeros(600), 255)

    statistics = fit_typicality(summarize(0.0).numpy())
    same, other = (compute_anomaly_score(summarize(value), statistics)[0] for value in (0.0, 9.0))
    assert -np.inf < same < other < np.inf
