"""What nice-tf changes in the process around it."""

import json
import os
import platform
import subprocess
import sys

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


def test_load_leaves_allocator_and_garbage_collector_unchanged(loading_report):
    assert loading_report["after"] == loading_report["before"]
    if platform.libc_ver()[0] == "glibc":
        assert loading_report["after"]["uses_mmap"]
        assert not loading_report["configured"]["uses_mmap"]


def test_current_table_model_does_not_import_legacy_package(loading_report):
    assert "nice_tf.tabular.model" in loading_report["modules"]
    assert "nice_tf.tabular.legacy" not in loading_report["modules"]


def test_override_xla_flags_restores_environment(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    with runtime.override_xla_flags():
        assert tuple(os.environ["XLA_FLAGS"].split()) == runtime.XLA_FLAGS
    assert "XLA_FLAGS" not in os.environ


def test_override_xla_flags_keeps_user_flags(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=256")
    with runtime.override_xla_flags():
        assert os.environ["XLA_FLAGS"] == "--xla_cpu_prefer_vector_width=256"
    assert os.environ["XLA_FLAGS"] == "--xla_cpu_prefer_vector_width=256"
