"""The benchmarks compare equal models, and their harness isolates and times calls."""

import os

import numpy as np
import pytest

from benchmarks import harness
from benchmarks.ours import build_classic_training


@pytest.mark.skipif(
    not os.environ.get(harness.PEER_PYTHON_VARIABLE),
    reason=f"{harness.PEER_PYTHON_VARIABLE} does not name a Python with PyTorch; .ci/run sets it",
)
@pytest.mark.extended
def test_pytorch_peer_is_our_classic_model():
    shape, rng = (12, 2, 2, 8), np.random.default_rng(0)
    model = build_classic_training(shape).model
    model.scaling.log_scale.assign(rng.normal(size=12))
    x = rng.uniform(0, 255, (5, 12)).astype(np.float32)
    centered = (x - model.statistics["mean"]) / 256
    expected = harness.run_peer(
        "classic_torch.compute_log_prob", shape, model.get_weights(), centered
    )
    actual = model.distribution.log_prob(x.reshape(5, 2, 6, 1))
    np.testing.assert_allclose(actual, expected - 12 * np.log(256), rtol=1e-5)


@pytest.fixture
def other_checkout(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "benchmarks/stub.py").write_text(
        "from os import getpid\n"
        "from time import sleep\n"
        "def make_calls(seconds): return {'sleep': (lambda: sleep(seconds), 100)}\n"
    )
    return harness.OWN_ENVIRONMENT._replace(root=tmp_path)


def test_run_isolated_uses_new_process_and_reports_failure(other_checkout):
    assert harness.run_isolated("stub.getpid", environment=other_checkout) != os.getpid()
    with pytest.raises(RuntimeError, match=r"stub\.getpid failed"):
        harness.run_isolated("stub.getpid")


def test_measure_in_turns_divides_by_unit_count(other_checkout):
    (seconds,) = harness.measure_in_turns(
        [(other_checkout, "stub.make_calls")], 0.05, round_count=1
    )
    assert 0.0005 <= seconds["sleep"] < 0.005
