"""Using a model of images, from Python and from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nice_tf
from tests.support import DIGITS, LABELS


def test_save_and_load_keep_scores_and_invertibility(image_run):
    nice_tf.save(image_run.flow, "copy")
    loaded = nice_tf.load("copy")
    pd.testing.assert_frame_equal(loaded.score(DIGITS), image_run.flow.score(DIGITS))
    np.testing.assert_allclose(loaded.decode(loaded.encode(DIGITS[:9])), DIGITS[:9], atol=1e-3)
    z = np.random.default_rng(0).logistic(size=(4, 64))
    np.testing.assert_allclose(loaded.encode(loaded.decode(z)), z, atol=1e-3)


def test_sample_gives_valid_pixels_and_distinct_images_for_each_seed(image_run):
    first, second = image_run.flow.sample(50, seed=0), image_run.flow.sample(50, seed=1)
    assert set(np.unique(first)) <= set(range(17))
    assert len(np.unique(np.concatenate([first, second]), axis=0)) == 100
    assert image_run.flow.sample(50, temperature=0.3).std(0).mean() < 0.6 * first.std(0).mean()


def test_evaluate_reports_held_out_rows_in_all_units(image_run, run_cli):
    command = ["evaluate", image_run.run_directory, "--json"]
    metrics = json.loads(run_cli(*command)[1])
    assert metrics["rows"] == 180
    assert metrics["bits_per_dim"] == pytest.approx(-metrics["log_prob"] / 64 / np.log(2))
    assert metrics["nats"] == pytest.approx(metrics["log_prob"] + 64 * np.log(17))
    assert json.loads(run_cli(*command, "--dataset", "digits")[1]) == pytest.approx(metrics)


def test_evaluate_of_other_data_averages_dequantized_log_prob(image_run):
    noisy = DIGITS[:900] + np.random.default_rng(0).uniform(-0.5, 0.5, DIGITS[:900].shape)
    log_probs, metrics = image_run.flow.log_prob(noisy), image_run.flow.evaluate(DIGITS[:900])
    assert metrics["log_prob"] == pytest.approx(log_probs.mean(), abs=0.5)
    assert metrics["standard_error"] == pytest.approx(log_probs.std() / 30, rel=0.1)


def test_score_lists_files_of_directory(image_run, run_cli):
    Path("images").mkdir()
    noise = np.random.default_rng(0).integers(0, 17, (8, 8))
    for name, image in (("=a.png", DIGITS[0, ..., 0]), ("noise.PNG", noise)):
        Image.fromarray(image.astype(np.uint8)).save(f"images/{name}")
    assert run_cli("score", image_run.run_directory, "images", "--out", "s.csv")[0] == 0
    scores = pd.read_csv("s.csv")
    assert scores["file"].tolist() == ["'=a.png", "noise.PNG"]
    assert scores["log_prob"][0] == pytest.approx(image_run.flow.log_prob(DIGITS[0])[0])
    assert scores["quantile"][0] > 0.1
    assert scores["quantile"][1] == 0


@pytest.mark.parametrize(
    ("x", "expected_message"),
    [
        (DIGITS[:2] / 16, "0..1"),
        (DIGITS[:2] * 9, "out of the range"),
        (DIGITS[:2] * np.nan, "NaN"),
        (DIGITS[:2].transpose(0, 3, 1, 2), "channels first"),
        (DIGITS[:2].reshape(2, 64), "shape"),
        (DIGITS[:0], "no rows"),
    ],
)
def test_invalid_pixels_are_rejected_with_cause(image_run, run_cli, x, expected_message):
    with pytest.raises(nice_tf.InputError, match=expected_message):
        image_run.flow.log_prob(x)
    np.save("x.npy", x)
    exit_code, _, message = run_cli("score", image_run.run_directory, "x.npy", "--out", "s.csv")
    assert exit_code == 2
    assert expected_message in message
    assert not Path("s.csv").exists()


def test_conditional_log_prob_classifies_digits(conditional_image_run):
    flow = conditional_image_run.flow
    x, condition = flow.read_training_data().test.load()
    log_probs = [flow.log_prob(x, given={"label": label}) for label in range(10)]
    assert np.mean(np.argmax(log_probs, 0) == condition[:, 0]) > 0.85
    np.testing.assert_array_equal(
        flow.log_prob((DIGITS, LABELS)), flow.log_prob(DIGITS, given={"label": LABELS})
    )
    with pytest.raises(nice_tf.InputError, match="without a label"):
        flow.log_prob(x)


def test_conditional_sample_follows_and_requires_known_label(conditional_image_run, run_cli):
    command = ["sample", conditional_image_run.run_directory, "--count", 40, "--out", "s.npy"]
    assert run_cli(*command, "--given", "label=0")[0] == 0
    class_means = np.stack([DIGITS[label == LABELS].mean(0) for label in range(10)])
    assert np.argmin(np.sum((class_means - np.load("s.npy").mean(0)) ** 2, (1, 2, 3))) == 0
    assert "--given label=VALUE" in run_cli(*command)[2]
    assert "'11' is unknown" in run_cli(*command, "--given", "label=11")[2]


def test_report_is_self_contained(image_run):
    page = (image_run.run_directory / "report.html").read_text()
    for title in (
        *("Training", "Samples", "Spectrum", "Latent sphere"),
        *("Interpolations", "Inpainting", "Extremes"),
    ):
        assert f"<h2>{title}" in page
    assert "full-covariance Gaussian" in page
    assert page.count("src=") == page.count('src="data:image/png') > 9


def test_report_works_without_training_data(image_run, run_cli):
    flow = nice_tf.load(image_run.run_directory)
    flow.metadata.source = "moved.npy"
    flow.save("run")
    assert run_cli("report", "run")[0] == 0
    assert "training data was not found" in Path("run/report.html").read_text()
