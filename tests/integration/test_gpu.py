"""Training and inference on a GPU, beside the CPU. Skipped where TensorFlow sees none."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import nice_tf
from nice_tf.core.errors import SignalInterrupt
from nice_tf.training.callbacks import Callback
from tests.images.samples import make_photographs
from tests.support import (
    DIGITS,
    ENLARGED_DIGITS,
    ROOT,
    add_missing_values,
    assert_same_weights,
    make_shop_table,
)

pytestmark = pytest.mark.gpu

TABLE = make_shop_table(1000)
CASES = {
    "fast": (ENLARGED_DIGITS, {}),
    "best": (DIGITS, {"preset": "best"}),
    "best_photographs": (make_photographs(500), {"preset": "best"}),
    "fast_photographs": (make_photographs(1000), {}),
    "classic": (DIGITS, {"preset": "classic", "coupling": 2, "mid_dim": 64}),
    "paper": (DIGITS, {"preset": "paper", "coupling": 2, "mid_dim": 64}),
    "table": (add_missing_values(TABLE), {"coupling": 2}),
}


def train(name, **options):
    data, preset_options = CASES[name]
    # The budget ends inside a call, whose other steps are padding.
    return nice_tf.fit(data, max_iter=220, quiet=True, **preset_options, **options)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param, train(request.param)


def test_fit_improves_validation_likelihood(case):
    _, flow = case
    assert "GPU" in next(iter(flow.model.trainable_weights.values())).device
    assert flow.metrics["best_step"] >= 100


def test_inference_matches_cpu(case):
    name, flow = case
    x = add_missing_values(TABLE[:200], 0.05) if name == "table" else CASES[name][0][:200]
    complete = TABLE[:200] if name == "table" else x
    log_prob, z, samples = flow.log_prob(x), flow.encode(complete), flow.sample(200)
    np.testing.assert_allclose(flow.encode(flow.decode(z)), z, atol=0.01)
    flow.save("run")
    with tf.device("CPU"):
        on_cpu = nice_tf.load("run")
        assert "CPU" in next(iter(on_cpu.model.trainable_weights.values())).device
        np.testing.assert_allclose(on_cpu.log_prob(x), log_prob, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(on_cpu.encode(complete), z, atol=2e-3)
        assert np.mean(np.asarray(on_cpu.sample(200) == samples)) > 0.99


def test_export_runs_without_gpu(case):
    name, flow = case
    command = [sys.executable, ROOT / "tests/serving/run_export.py", flow.export(f"export/{name}")]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    (answers,) = json.loads(output)["outputs"]
    expected = flow.log_prob(flow.sample(1, temperature=0.7))
    np.testing.assert_allclose(answers["log_prob"]["log_prob"], expected, rtol=1e-3)


class InterruptAtStep100(Callback):
    def on_steps_end(self, state, logs):
        if state.step == 100:
            os.kill(os.getpid(), signal.SIGTERM)


def test_resumed_training_equals_uninterrupted_training(case, monkeypatch):
    name, flow = case
    monkeypatch.setattr("nice_tf.report.write_report", lambda *_: None)
    with pytest.raises(SignalInterrupt):
        train(name, out="run", callbacks=[InterruptAtStep100()])
    assert_same_weights(train(name, out="run", resume=True), flow)
