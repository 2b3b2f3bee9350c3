"""What nice-tf changes in the process around it."""

import json
import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nice_tf.core import runtime

LOADING_SCRIPT = """
import ctypes, gc, json, sys

def get_process_settings():
    settings = {"gc": [gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()]}
    if sys.argv[2] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        address = libc.malloc(240 << 20)
        settings["uses_mmap"] = bool(ctypes.c_size_t.from_address(address - 8).value & 2)
        libc.free(ctypes.c_void_p(address))
    return settings

report = {"before": get_process_settings()}
import nice_tf
flow = nice_tf.load(sys.argv[1])
flow.log_prob(flow.sample(2))
report |= {"after": get_process_settings(), "modules": list(sys.modules)}
nice_tf.core.runtime.configure_malloc()
print(json.dumps(report | {"configured": get_process_settings()}))
"""


@pytest.fixture(scope="module")
def loading_report(table_run):
    """The settings of a new process before and after it loads and uses a flow."""
    arguments = [table_run.run_directory, platform.libc_ver()[0]]
    return json.loads(subprocess.check_output([sys.executable, "-c", LOADING_SCRIPT, *arguments]))


@pytest.mark.extended
def test_load_leaves_allocator_and_garbage_collector_unchanged(loading_report):
    assert loading_report["after"] == loading_report["before"]
    if platform.libc_ver()[0] == "glibc":
        assert loading_report["after"]["uses_mmap"]
        assert not loading_report["configured"]["uses_mmap"]


@pytest.mark.extended
def test_current_table_model_does_not_import_legacy_package(loading_report):
    assert "nice_tf.tabular.model" in loading_report["modules"]
    assert "nice_tf.tabular.legacy" not in loading_report["modules"]


def read_overridden_flags(monkeypatch, user_flags):
    """Return the flags inside the block, by name. The environment must be restored after it."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    if user_flags is not None:
        monkeypatch.setenv("XLA_FLAGS", user_flags)
    with runtime.override_xla_flags():
        flags = shlex.split(os.environ["XLA_FLAGS"])
    assert os.environ.get("XLA_FLAGS") == user_flags
    return dict(flag.split("=", 1) for flag in flags)


@pytest.mark.parametrize("user_flags", [None, "--xla_cpu_prefer_vector_width=256"])
def test_override_xla_flags_adds_locked_cuda_compiler(monkeypatch, user_flags):
    flags = read_overridden_flags(monkeypatch, user_flags)
    if sys.platform == "linux":
        directory = Path(flags.pop("--xla_gpu_cuda_data_dir"))
        assert directory.is_relative_to(sys.prefix)
        assert (directory / "bin/ptxas").exists()
        assert (directory / "nvvm/libdevice/libdevice.10.bc").exists()
    expected = (user_flags,) if user_flags else runtime.XLA_FLAGS
    assert tuple(map("=".join, flags.items())) == expected


def test_override_xla_flags_keeps_user_cuda_directory(monkeypatch):
    flags = read_overridden_flags(monkeypatch, "--xla_gpu_cuda_data_dir=/opt/cuda")
    assert flags == {"--xla_gpu_cuda_data_dir": "/opt/cuda"}
