"""Data and helpers that several test files use."""

import json
import re
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from unittest import mock

import numpy as np
import pandas as pd
from filelock import FileLock
from sklearn.datasets import load_digits
from waitress import wasyncore

import nice_tf

ROOT = Path(__file__).parent.parent
NICE_TF_COMMAND = [sys.executable, "-m", "nice_tf"]
TINY_OPTIONS = {"coupling": 2, "hidden": 1, "mid_dim": 8, "quiet": True}
TINY_FLAGS = ["--coupling", "2", "--hidden", "1", "--mid_dim", "8"]
RUN_NAMES = ("image_run", "conditional_image_run", "table_run")

DIGITS = load_digits().images[..., None].astype(np.float32)
ENLARGED_DIGITS = np.kron(DIGITS[:300], np.ones((2, 2, 1), np.float32))
LABELS = load_digits().target


class TrainedRun:
    """A flow with its run directory. It is exported when a test first needs the export."""

    def __init__(self, directory):
        self.run_directory = directory / "run"
        self.flow = nice_tf.load(self.run_directory)

    @cached_property
    def export_directory(self):
        model_directory = self.run_directory.parent / "export" / self.flow.metadata.name
        with FileLock(self.run_directory.parent / "export.lock"):
            if not (model_directory / "1").exists():
                self.flow.export(model_directory)
        return model_directory / "1"


def train_run(name, directory):
    directory.mkdir(parents=True, exist_ok=True)
    fit = partial(nice_tf.fit, coupling=4, max_iter=500, quiet=True, out=directory / "run")
    if name == "table_run":
        add_missing_values(make_shop_table(3000)).to_csv(directory / "shop.csv", index=False)
        fit(directory / "shop.csv")
    elif name == "best_run":
        options = {"preset": "best", "coupling": None, "mid_dim": 8, "max_iter": 300}
        fit(make_color_patches(1000), condition="label", **options)
    elif name == "best_digits_run":
        with mock.patch("nice_tf.report.write_report"):
            fit("digits", preset="best", coupling=None, max_iter=400)
    elif name == "image_run":
        fit("digits")
    else:
        with mock.patch("nice_tf.report.write_report"):
            fit("digits", condition="label")
    return TrainedRun(directory)


def build_untrained_flow(data, weight_stddev=0.0, **keywords):
    """Return a flow that can be queried, saved and exported, without a training step.

    It has the initial weights of `fit(data, **keywords)`, plus Gaussian noise of `weight_stddev`.
    """
    from nice_tf.core.options import TrainOptions
    from nice_tf.training.state import TrainingState
    from nice_tf.training.strategy_context import StrategyContext
    from nice_tf.workflow import finalization, initialization, run_resolution

    options, inputs = TrainOptions.from_keywords(keywords), run_resolution.InMemoryInputs()
    run = run_resolution.resolve_run(data, options, None, None, inputs)
    flow = initialization.build_initial_flow(run, None, StrategyContext())
    rng = np.random.default_rng(0)
    for weight in flow.model.trainable_weights.values() if weight_stddev else ():
        weight.assign_add(rng.normal(0, weight_stddev, weight.shape))
    finalization.finalize_flow(run, flow, None, TrainingState())
    return flow


def make_color_patches(count, seed=0):
    """Return nearly flat 16-bit images of 3 x 1 x 3, and labels that set their brightness."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    brightness = rng.normal(20_000 + 25_000 * labels, 3000)[:, None, None, None]
    return rng.normal(brightness, 2000, (count, 3, 1, 3)).astype(np.uint16), labels


def make_shop_table(row_count, seed=0):
    """Columns of every kind, with awkward names. `unit price` and `class` follow from `size`."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(1, 0.5, row_count).round(2)
    return pd.DataFrame({
        "size": size,
        "unit price": np.minimum(10 * size + rng.normal(0, 1, row_count), 60).round(1),
        "seed": rng.poisson(3, row_count),
        "время": 1.7e9 + rng.normal(0, 3, row_count).round(3),
        "class": np.where(size > 3, "Large", rng.choice(["small", "=1+1", "<b>x</b>"], row_count)),
        "day": (np.datetime64("2024-01-01") + rng.integers(0, 366, row_count)).astype(str),
        "site": "north",
    })  # fmt: skip


def make_square_wave_table(row_count, seed=0):
    """`y` is a square wave of `a`, and `b` is noise."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, row_count))
    return pd.DataFrame({"a": a, "b": b, "y": np.floor(3 * a) % 2 + 0.25 * noise})


def add_missing_values(frame, fraction=0.02):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < fraction)


def encode_idx(array):
    header = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def start_dev_server(export_dir):
    """Run `nice-tf serve` in a process of its own, and yield its URL."""
    command = [*NICE_TF_COMMAND, "serve", str(export_dir), "--local", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"http://[\d.:]+", line) for line in process.stdout)
            yield next(match[0] for match in matches if match)
        finally:
            process.terminate()


@contextmanager
def serve_in_thread(export_dir):
    """Run the development server in this process, and yield its URL.

    It skips Grappler, which takes seconds for each signature.
    """
    from nice_tf.serving.dev_server import app, version_watcher

    watcher, sockets, stop_event = version_watcher.VersionWatcher(Path(export_dir)), {}, Event()
    server = app._create_http_server(app.create_app(watcher), "127.0.0.1", 0, sockets)

    def run_event_loop():
        while not stop_event.is_set():
            wasyncore.loop(0.05, map=sockets, count=1)

    create_session = partial(version_watcher.SavedModelSession, optimize=False)
    with mock.patch.object(version_watcher, "SavedModelSession", create_session):
        watcher.refresh_models()
        with watcher.poll_in_background(), ThreadPoolExecutor(1) as pool:
            event_loop = pool.submit(run_event_loop)
            try:
                yield f"http://127.0.0.1:{server.effective_port}"
            finally:
                stop_event.set()
                event_loop.result()
                server.task_dispatcher.shutdown()
                server.close()


def assert_same_weights(actual_flow, expected_flow, **tolerance):
    actual, expected = actual_flow.model.get_weights(), expected_flow.model.get_weights()
    assert actual.keys() == expected.keys()
    for key in actual:
        np.testing.assert_allclose(
            actual[key], expected[key], **({"rtol": 0} | tolerance), err_msg=key
        )


def read_files(directory):
    """Return the content of every file under `directory`, except for a run's lock."""
    paths = filter(Path.is_file, Path(directory).rglob("*"))
    return {path: path.read_bytes() for path in paths if path.name != ".lock"}


def edit_json(path, edit):
    """Rewrite a JSON file after `edit` has changed its record in place."""
    record = json.loads(Path(path).read_text("utf-8"))
    edit(record)
    Path(path).write_text(json.dumps(record))
