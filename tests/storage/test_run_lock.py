import os
import shutil
from pathlib import Path

import pytest

import nice_tf
from nice_tf.storage.run_lock import find_latest_run, lock_run_directory
from tests.support import ROOT, TINY_FLAGS


def test_lock_skips_used_directories_and_rejects_reuse():
    shutil.copytree(ROOT / "tests/formats/6/images", "runs/digits")
    with lock_run_directory(None, "digits", resume=False) as second:
        with lock_run_directory(None, "digits", resume=False) as third:
            assert (second, third) == (Path("runs/digits-2"), Path("runs/digits-3"))
        with pytest.raises(nice_tf.InputError, match="Another training"):
            lock_run_directory(second, "digits", resume=True).__enter__()
    assert find_latest_run("digits") == Path("runs/digits")
    with pytest.raises(nice_tf.InputError, match="already holds a run"):
        lock_run_directory(Path("runs/digits"), "digits", resume=False).__enter__()


@pytest.mark.extended
@pytest.mark.usefixtures("skip_reports")
def test_train_never_overwrites_or_reuses_run_directory(run_cli):
    command = ["train", "--max_iter", 25, *TINY_FLAGS]
    exit_code, output, _ = run_cli(*command, "--resume")
    assert exit_code == 0
    assert "starts from the beginning" in output
    assert "Training on the " in output
    expected = Path("runs/digits/weights.npz").read_bytes()
    assert run_cli(*command)[0] == 0
    assert sorted(os.listdir("runs")) == ["digits", "digits-2"]
    assert sorted(os.listdir("export/digits")) == ["1", "2"]
    assert find_latest_run("digits") == Path("runs/digits-2")
    assert "already holds a run" in run_cli(*command, "--out", "runs/digits")[2]
    with lock_run_directory(Path("runs/digits"), "digits", resume=True):
        assert "Another training" in run_cli(*command, "--out", "runs/digits", "--resume")[2]
    with pytest.raises(nice_tf.InputError, match="never overwritten"):
        nice_tf.load("runs/digits-2").save("runs/digits")
    assert Path("runs/digits/weights.npz").read_bytes() == expected
