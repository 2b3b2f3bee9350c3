"""Several replicas take the same steps as one device."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nice_tf
from tests.support import TINY_OPTIONS, assert_same_weights, find_free_port

# An eigenbasis, or bfloat16, would turn rounding in the sum of gradients into another path.
OPTIONS = {"preset": "classic", "precision": "float32", "max_iter": 600, **TINY_OPTIONS}
FAST_OPTIONS = {"precision": "bfloat16", "max_iter": 100, **TINY_OPTIONS}
TOLERANCE = {"atol": 2e-3, "rtol": 1e-3}

MIRRORED_SCRIPT = f"""
import nice_tf, tensorflow as tf
from nice_tf import report
report.write_report = lambda *_: None
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
nice_tf.fit("digits", strategy=strategy, out="run", export_dir="export", **{OPTIONS})
nice_tf.fit("digits", strategy=strategy, out="fast", **{FAST_OPTIONS})
"""

WORKER_SCRIPT = f"""
import nice_tf, sys, time
nice_tf.fit  # Starts TensorFlow quietly.
from nice_tf import report
from nice_tf.training import callbacks, trainer
report.write_report = lambda *_: None
trainer.CHECKPOINT_INTERVAL_SECONDS = 0
class Stall(callbacks.Callback):
    def on_steps_end(self, state, logs):
        time.sleep(100 * (sys.argv[1] == "stall" and state.step > 200))
nice_tf.fit("digits", out="run", resume=True, callbacks=[Stall()], **{OPTIONS | {"quiet": False}})
"""


@pytest.fixture(scope="module")
def single_device_flow():
    return nice_tf.fit("digits", **OPTIONS)


@pytest.mark.extended
def test_two_logical_devices_match_single_device(single_device_flow):
    subprocess.run([sys.executable, "-c", MIRRORED_SCRIPT], check=True, timeout=200)
    assert_same_weights(nice_tf.load("run"), single_device_flow, **TOLERANCE)
    assert Path("export/digits/1/saved_model.pb").exists()
    actual, expected = (
        flow.metrics["validation"]["bits_per_dim"]
        for flow in (nice_tf.load("fast"), nice_tf.fit("digits", **FAST_OPTIONS))
    )
    assert actual == pytest.approx(expected, abs=0.01)


def start_workers(mode):
    cluster = {"worker": [f"127.0.0.1:{find_free_port()}" for _ in range(2)]}
    workers = []
    for index in range(2):
        Path(f"worker{index}").mkdir(exist_ok=True)
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        workers.append(
            subprocess.Popen(
                [sys.executable, "-c", WORKER_SCRIPT, mode],
                cwd=f"worker{index}",
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"TF_CONFIG": config, "CUDA_VISIBLE_DEVICES": ""},
            )
        )
    return workers


@pytest.mark.extended
def test_two_workers_resume_after_kill_and_only_chief_writes(single_device_flow):
    workers = start_workers("stall")
    try:
        deadline = time.monotonic() + 150
        while not Path("worker0/run/checkpoints/000008.npz").exists():
            assert time.monotonic() < deadline
            assert [worker.poll() for worker in workers] == [None, None]
            time.sleep(0.1)
        for worker in reversed(workers):  # A scheduler kills the chief after a worker dies.
            worker.kill()
            worker.communicate()
        workers = start_workers("run")
        outputs = [worker.communicate(timeout=150)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    assert "2 replicas" in outputs[0]
    assert "from step 200" in outputs[0]
    assert not outputs[1]
    assert not os.listdir("worker1")
    assert_same_weights(nice_tf.load("worker0/run"), single_device_flow, **TOLERANCE)
