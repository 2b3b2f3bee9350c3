"""Resuming: an interruption changes no weight, and no path replaces a finished run's weights."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import nice_tf
from nice_tf.core.errors import SignalInterrupt
from nice_tf.storage.versioned_files import FORMAT_VERSION
from nice_tf.training.callbacks import Callback
from tests.support import (
    DIGITS,
    LABELS,
    ROOT,
    TINY_OPTIONS,
    add_missing_values,
    assert_same_weights,
    make_shop_table,
    read_files,
)

SAMPLES = ROOT / "tests/formats" / str(FORMAT_VERSION)

pytestmark = pytest.mark.usefixtures("skip_reports")


@pytest.fixture
def checkpoint_every_call(monkeypatch):
    monkeypatch.setattr("nice_tf.training.trainer.CHECKPOINT_INTERVAL_SECONDS", 0)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-999])


@pytest.mark.usefixtures("checkpoint_every_call")
def test_resume_after_sigint_skips_damaged_checkpoint(uninterrupted_flow, capsys):
    class SignalSender(Callback):
        def on_steps_end(self, state, logs):
            if state.step == 125:
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(SignalInterrupt, match=r"step 125.\n.*resume=True out='run'"):
        nice_tf.fit("digits", out="run", max_iter=300, callbacks=[SignalSender()], **TINY_OPTIONS)
    with pytest.raises(nice_tf.InputError, match="has not finished"):
        nice_tf.load("run")
    truncate_file(max(Path("run/checkpoints").iterdir()))
    assert_same_weights(nice_tf.fit(out="run", resume=True), uninterrupted_flow)
    output = capsys.readouterr().out
    assert "is damaged" in output
    assert "from step 100" in output
    lines = Path("run/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == list(range(25, 301, 25))


@pytest.mark.extended
@pytest.mark.usefixtures("checkpoint_every_call")
def test_resume_of_table_with_missing_values_is_exact():
    class RunCopier(Callback):
        def on_checkpoint(self, snapshot):
            if snapshot.state.step == 100:
                shutil.copytree("run", "interrupted")

    table = add_missing_values(make_shop_table(300), 0.1)
    options = {"max_iter": 175, "transform": "affine", **TINY_OPTIONS}
    expected = nice_tf.fit(table, out="run", callbacks=[RunCopier()], **options)
    assert expected.metrics["best_step"] > 100
    assert_same_weights(nice_tf.fit(table, out="interrupted", resume=True, quiet=True), expected)


@pytest.mark.usefixtures("checkpoint_every_call")
def test_full_disk_keeps_last_checkpoint(uninterrupted_flow, monkeypatch):
    def fail_third_checkpoint(path):
        if len(list(path.parent.glob("0*.npz"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("nice_tf.core.atomic_write.fsync_file", fail_third_checkpoint)
        with pytest.raises(nice_tf.TrainingError, match=r"No space left.*\n.*last good checkpoint"):
            nice_tf.fit("digits", out="run", max_iter=300, **TINY_OPTIONS)
    assert sorted(os.listdir("run/checkpoints")) == ["000001.npz", "000002.npz"]
    shutil.copytree("run/checkpoints", "older_checkpoints")
    assert_same_weights(nice_tf.fit(out="run", resume=True, quiet=True), uninterrupted_flow)

    # The finished run is left with the checkpoints up to step 50, and a budget that ends worse.
    shutil.rmtree("run/checkpoints")
    Path("older_checkpoints").rename("run/checkpoints")
    flow = nice_tf.fit(out="run", resume=True, max_iter=75, quiet=True)
    assert flow.metadata.history[-1]["validation"] < flow.metrics["validation"]["log_prob"] - 1
    assert_same_weights(nice_tf.load("run"), uninterrupted_flow)


def replace_with_saved_flow(directory):
    flow = nice_tf.load(directory)
    shutil.rmtree(directory)
    flow.save(directory)


def delete_checkpoints(directory):
    shutil.rmtree(directory / "checkpoints")


def truncate_checkpoints(directory):
    for path in (directory / "checkpoints").iterdir():
        truncate_file(path)


def increment_checkpoint_format(directory):
    path = max((directory / "checkpoints").iterdir())
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"])) | {"format": FORMAT_VERSION + 1}
    np.savez(path.with_stem("000099"), **arrays | {"header": json.dumps(header)})


@pytest.mark.parametrize(
    ("alter_run", "expected_message"),
    [
        (replace_with_saved_flow, "no checkpoint"),
        (delete_checkpoints, "no checkpoint"),
        (truncate_checkpoints, "Every checkpoint .* is damaged"),
        (increment_checkpoint_format, "Upgrade nice-tf"),
    ],
)
def test_resume_without_usable_checkpoint_changes_no_file(alter_run, expected_message):
    shutil.copytree(SAMPLES / "images", "run")
    shutil.copytree(SAMPLES / "served/1", "export/digits/1")
    alter_run(Path("run"))
    expected = read_files(".")
    with pytest.raises(nice_tf.InputError, match=expected_message):
        nice_tf.fit(out="run", export_dir="export", resume=True, max_iter=25, quiet=True)
    assert read_files(".") == expected


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"coupling": 3}, "coupling=2"),
        ({"seed": 1}, "seed=0"),
        ({"data": (DIGITS[1:], LABELS[1:])}, "other data"),
    ],
)
def test_resume_rejects_other_model_or_data(change, expected_message):
    shutil.copytree(SAMPLES / "images", "run")
    with pytest.raises(nice_tf.InputError, match=expected_message):
        nice_tf.fit(out="run", resume=True, **change)
