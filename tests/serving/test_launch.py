"""Which server `serve` starts, and on what. Both servers are stubs, which open no port."""

import os
import socket
import sys
from pathlib import Path

import pytest

from nice_tf.serving.dev_server import app
from tests.serving.test_model_server import read_model_configs

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stub executable is a script")

STUB_EXIT_CODE = 3
STUB_SCRIPT = f"""\
#!{sys.executable}
import pathlib, shutil, sys

flags = dict(argument.split("=", 1) for argument in sys.argv[1:])
pathlib.Path("flags.txt").write_text("\\n".join(sys.argv[1:]))
config_path = pathlib.Path(flags["--model_config_file"])
shutil.copytree(config_path.parent, "config")
sys.exit({STUB_EXIT_CODE})
"""


@pytest.fixture(autouse=True)
def stub_executable(monkeypatch):
    Path("export/example/3").mkdir(parents=True)
    path = Path("tensorflow_model_server")
    path.write_text(STUB_SCRIPT)
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    return path


@pytest.fixture(autouse=True)
def dev_server_hosts(monkeypatch):
    hosts = []
    monkeypatch.setattr(app, "run_dev_server", lambda export_dir, host, port: hosts.append(host))
    return hosts


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_stub_flags():
    return dict(line.split("=", 1) for line in Path("flags.txt").read_text().splitlines())


@pytest.mark.parametrize(
    ("flags", "expected_host"),
    [
        ([], "127.0.0.1"),
        (["--local"], "127.0.0.1"),
        (["--host", ""], "127.0.0.1"),
        (["--host", "localhost"], "localhost"),
        (["--host", "192.0.2.1"], "192.0.2.1"),
        (["--host", "0.0.0.0", "--local"], "0.0.0.0"),
    ],
)
def test_serve_binds_only_requested_host(run_cli, dev_server_hosts, flags, expected_host):
    assert run_cli("serve", *flags)[0] == 0
    assert dev_server_hosts == [expected_host]
    assert not Path("flags.txt").exists()


def test_serve_falls_back_without_executable(run_cli, dev_server_hosts, stub_executable):
    stub_executable.unlink()
    assert run_cli("serve", "--host", "0.0.0.0")[0] == 0
    assert dev_server_hosts == ["0.0.0.0"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_serve_starts_model_server_with_grpc_closed(run_cli, dev_server_hosts, free_port, host):
    assert run_cli("serve", "--host", host, "--port", free_port)[0] == STUB_EXIT_CODE
    assert not dev_server_hosts
    flags = read_stub_flags()
    assert flags["--rest_api_port"] == str(free_port)
    assert flags["--enable_batching"] == "true"
    assert flags["--port"] == "0"
    assert Path(flags["--grpc_socket_path"]).parent == Path(flags["--model_config_file"]).parent
    assert Path("config").stat().st_mode & 0o777 == 0o700
    (config,) = read_model_configs("config/models.config")
    assert config.base_path == str(Path("export/example").resolve())


def test_serve_opens_grpc_on_request(run_cli, free_port):
    exit_code, _, _ = run_cli("serve", "--host", "0.0.0.0", "--port", free_port, "--grpc_port", 900)
    assert exit_code == STUB_EXIT_CODE
    assert read_stub_flags()["--port"] == "900"


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--grpc_port 8500", "--host 0.0.0.0"),
        ("--grpc_port 8500 --host 0.0.0.0 --local", "has no gRPC"),
        ("--host 0.0.0.0 --port 0", "got 0"),
        ("--host 0.0.0.0 --port 8500 --grpc_port 8500", "got 8500"),
    ],
)
def test_serve_rejects_unusable_ports(run_cli, dev_server_hosts, flags, expected_message):
    exit_code, _, stderr = run_cli("serve", *flags.split())
    assert exit_code == 2
    assert expected_message in stderr
    assert not dev_server_hosts
    assert not Path("flags.txt").exists()


def test_serve_rejects_port_in_use(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        exit_code, _, stderr = run_cli("serve", "--host", "0.0.0.0", "--port", port)
    assert exit_code == 2
    assert f"Cannot listen on port {port}" in stderr
    assert not Path("flags.txt").exists()
