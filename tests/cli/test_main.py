"""The command line as a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nice_tf import cli
from nice_tf.core import runtime
from tests.support import ROOT, TINY_FLAGS


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["train", "--help"], ["train", "--lr", "x"], ["train", "--name", "../x"]],
)
def test_help_and_invalid_options_import_no_large_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nice_tf", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (0 if "--help" in arguments else 2)
    imported_modules = set(result.stderr.split())
    assert "argparse" in imported_modules
    assert not {"tensorflow", "numpy", "pandas"} & imported_modules


def test_only_main_configures_process(monkeypatch):
    calls = []
    monkeypatch.setattr(runtime, "configure_process", lambda: calls.append("configure_process"))
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    assert cli.run(["serve"]) == 2
    assert not calls
    with pytest.raises(SystemExit, match="2"):
        cli.main(["serve"])
    assert calls == ["configure_process"]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.extended
def test_train_shows_progress_bar_and_no_tensorflow_logs_on_terminal():
    import pty
    import termios

    parent_descriptor, child_descriptor = pty.openpty()
    termios.tcsetwinsize(child_descriptor, (24, 120))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, ROOT / "train.py", "--max-iter", "1000", *TINY_FLAGS]
    output = b""
    with subprocess.Popen(
        command, stdout=child_descriptor, stderr=subprocess.PIPE, env=environment
    ) as process:
        os.close(child_descriptor)
        with open(parent_descriptor, "rb", buffering=0) as terminal:
            while b"nice-tf serve" not in output:
                output += terminal.read(4096)
            assert process.stderr.read() == b""
    assert process.returncode == 0
    assert b"100%|" in output
    assert b"bits/dim" in output
    assert Path("runs/digits/samples/step-000500.png").exists()
