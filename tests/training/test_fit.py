"""What `fit` learns."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import nice_tf
from benchmarks.ours import build_training
from nice_tf.training.callbacks import Callback
from tests.models.samples import compute_log_prob
from tests.support import DIGITS, TINY_OPTIONS, assert_same_weights


def test_run_directory_holds_logs_samples_and_best_weights(image_run):
    directory = image_run.run_directory
    records = list(map(json.loads, (directory / "metrics.jsonl").read_text().splitlines()))
    assert records[-1]["train_bits_per_dim"] < records[0]["train_bits_per_dim"] - 0.3
    best = max(record.get("validation_log_prob", -np.inf) for record in records)
    assert image_run.flow.metrics["validation"]["log_prob"] == pytest.approx(best)
    assert (directory / "samples.png").exists()
    (events,) = (directory / "tensorboard").iterdir()
    assert b"validation/bits_per_dim" in events.read_bytes()


def test_dequantization_noise_differs_in_every_step():
    """On one image, a constant noise could be learned, and would beat the bound of 0 bits."""
    flow = nice_tf.fit(np.full((20, 2, 2), 200), max_iter=400, **TINY_OPTIONS)
    assert 0 < flow.metadata.history[-1]["train"] / -4 < 0.4
    assert 0 < flow.metrics["validation"]["bits_per_dim"] < 0.8


@pytest.mark.extended
def test_activation_noise_reduces_overfitting():
    table, log_probs = load_breast_cancer().data, []
    options = {"transform": "affine", "coupling": 2, "max_iter": 400}
    for config in ({}, {"activation_noise_stddev": 0.0}):
        model, trainer = build_training(table[:300], options, config=config)
        trainer.train()
        log_probs.append(compute_log_prob(model, table[300:]).mean())
    assert log_probs[0] > log_probs[1] + 1


def test_test_rows_do_not_affect_weights():
    flows = []
    for test in (DIGITS[:50], DIGITS[50:90]):
        np.savez("data.npz", x_train=DIGITS[100:], x_test=test)
        flows.append(nice_tf.fit("data.npz", max_iter=50, **TINY_OPTIONS))
    assert_same_weights(*flows)
    assert [flow.metrics["test"]["rows"] for flow in flows] == [50, 40]


def test_checkpoint_never_holds_diverged_weights(uninterrupted_flow, monkeypatch, capsys):
    largest_weights = []

    class WeightRecorder(Callback):
        def on_checkpoint(self, snapshot):
            largest_weights.append(np.max([np.abs(w).max() for w in snapshot.weights.values()]))

    monkeypatch.setattr("nice_tf.training.trainer.CHECKPOINT_INTERVAL_SECONDS", 0)
    options = TINY_OPTIONS | {"quiet": False, "max_iter": 300, "lr": 10, "batch_size": 256}
    flow = nice_tf.fit("digits", callbacks=[WeightRecorder()], **options)
    assert "diverged" in capsys.readouterr().out
    assert len(largest_weights) >= 12
    assert np.max(largest_weights) < 50
    expected = uninterrupted_flow.metrics["test"]["bits_per_dim"]
    assert flow.metrics["test"]["bits_per_dim"] < expected + 0.3


@pytest.mark.extended
def test_bfloat16_reaches_float32_likelihood(uninterrupted_flow):
    mixed = nice_tf.fit("digits", max_iter=300, precision="bfloat16", **TINY_OPTIONS)
    actual, expected = (
        flow.metrics["validation"]["bits_per_dim"] for flow in (mixed, uninterrupted_flow)
    )
    assert actual != expected
    assert actual == pytest.approx(expected, abs=0.02)
    assert all(array.dtype == np.float32 for array in mixed.model.get_weights().values())


@pytest.mark.extended
def test_convolutional_splines_improve_likelihood():
    flow = nice_tf.fit("digits", preset="best", transform="spline", max_iter=100, **TINY_OPTIONS)
    assert flow.metadata.architecture.is_convolutional
    assert flow.metadata.history[-1]["validation"] > flow.metadata.history[0]["train"] + 3
