"""Soak and install checks. Run them with `pytest -m slow`."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import requests

import nice_tf
from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.versions import list_versions
from tests import support
from tests.support import ROOT, TINY_OPTIONS, assert_same_weights

pytestmark = pytest.mark.slow

# The small batch keeps training from stopping early, before the last kill.
OPTIONS = {"max_iter": 3000, "batch_size": 16, **TINY_OPTIONS}

# Training is slowed a little and saves at every call, so that kills fall in every part of it.
# The child prints each phase that it reaches, and is killed after a random delay.
TRAINING_SCRIPT = f"""
import nice_tf, time
nice_tf.fit  # Starts TensorFlow quietly.
from nice_tf.core import atomic_write
from nice_tf import flow
from nice_tf.training import callbacks, trainer
trainer.CHECKPOINT_INTERVAL_SECONDS = 0
def announce_phase(owner, name, phase):
    original = getattr(owner, name)
    def wrapped(*arguments, **options):
        print(phase, flush=True)
        time.sleep(0.01)
        return original(*arguments, **options)
    setattr(owner, name, wrapped)
callback = callbacks.Callback()
announce_phase(atomic_write, "fsync_file", "write")
announce_phase(callback, "on_steps_end", "step")
announce_phase(flow, "publish", "export")
options = {OPTIONS}
nice_tf.fit("digits", out="run", export_dir="export", resume=True, callbacks=[callback], **options)
"""


def test_resume_after_30_sigkills_gives_same_weights():
    rng = random.Random(0)
    for phase in ["write"] * 4 + ["step", "write"] * 10 + ["export"] * 6:
        with subprocess.Popen(
            [sys.executable, "-c", TRAINING_SCRIPT], stdout=subprocess.PIPE, text=True
        ) as process:
            reached = (line for line in process.stdout if line == f"{phase}\n")
            for _ in range(1 if phase == "export" else rng.randint(1, 6)):
                assert next(reached)
            time.sleep(rng.uniform(0, {"write": 0.005, "step": 0.05, "export": 2.5}[phase]))
            process.kill()
    resumed = nice_tf.fit(out="run", export_dir="export", resume=True, quiet=True)
    assert_same_weights(resumed, nice_tf.fit("digits", **OPTIONS))
    for version in list_versions(Path("export/digits")).values():
        np.testing.assert_array_equal(
            SavedModelSession(version).run("sample", {"seed": [0]})["x"], resumed.sample(1)
        )
    assert not list(Path("run").rglob(".partial-*"))


def run_process(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


@pytest.mark.parametrize("method", ["wheel", "git", "slim"])
def test_install_trains_exports_and_serves(method, monkeypatch):
    run_process("uv", "venv", "--python", sys.executable, "env")
    install = ["uv", "pip", "install", "--python", "env"]
    if method == "wheel":
        run_process("uv", "build", "--wheel", "--out-dir", Path.cwd(), ROOT)
        run_process(*install, *Path().glob("*.whl"))
    elif method == "git":
        run_process(*install, f"git+{ROOT.resolve().as_uri()}")
    else:
        run_process(*install, "--overrides", ROOT / "slim.txt", ROOT)
        assert not list(Path("env").rglob("nvidia*cublas*"))
    program = str(Path("env/bin/nice-tf").resolve())
    run_process(program, "train", "--max_iter", 100)
    run_process(program, "export", "runs/digits")
    monkeypatch.setattr(support, "NICE_TF_COMMAND", [program])
    with support.start_dev_server("export") as url:
        response = requests.post(
            f"{url}/v1/models/digits/versions/2:predict",
            json={"signature_name": "sample", "instances": [1]},
        )
    assert np.shape(response.json()["predictions"]) == (1, 8, 8, 1)
    shutil.rmtree("env")


def test_readme_commands_run_in_fresh_clone_with_empty_home():
    run_process("git", "clone", ROOT, "clone")
    Path("home").mkdir()
    cache = subprocess.run(
        ["uv", "cache", "dir"], capture_output=True, text=True, check=True
    ).stdout.strip()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NICE_TF", "VIRTUAL_ENV", "PYTEST", "TF_"))
    }
    environment |= {"HOME": str(Path("home").resolve()), "UV_CACHE_DIR": cache}
    run_process("uv", "run", "train.py", cwd="clone", env=environment)
    assert Path("clone/export/digits/1/saved_model.pb").exists()
    run_process("uv", "run", "pytest", cwd="clone", env=environment)
