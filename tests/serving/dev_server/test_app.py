import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from waitress.server import BaseWSGIServer

from tests.support import NICE_TF_COMMAND, ROOT, find_free_port

MODEL_DIRECTORY = ROOT / "tests/formats/5/served"


def test_server_accepts_requests_once_announced_and_logs_nothing_under_load():
    command = [*NICE_TF_COMMAND, "serve", MODEL_DIRECTORY, "--port", "0"]
    body = {"signature_name": "sample", "instances": [{"seed": 1, "label": 1}]}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            url = next(line for line in process.stdout if "Serving" in line).split()[-1]
            assert url.startswith("http://127.0.0.1:")

            def request_sample(_):
                return requests.post(f"{url}:predict", json=body, timeout=60).status_code

            with ThreadPoolExecutor(16) as executor:
                assert set(executor.map(request_sample, range(160))) == {200}
        finally:
            process.terminate()
        assert len(process.stdout.readlines()) <= 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_server_without_raising_in_event_loop(signal_number, run_cli, monkeypatch):
    """An exception there can leave a lock held, and closing the server then never returns."""
    port, completed_signals = find_free_port(), []

    def raise_signal(_):
        signal.raise_signal(signal_number)
        completed_signals.append(signal_number)
        return True

    monkeypatch.setattr(BaseWSGIServer, "readable", raise_signal)
    exit_code, _, stderr = run_cli("serve", MODEL_DIRECTORY, "--port", port)
    assert (exit_code, stderr, completed_signals) == (0, "", [signal_number])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_server_is_not_announced_when_port_is_in_use(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        exit_code, stdout, stderr = run_cli("serve", MODEL_DIRECTORY, "--port", port)
    assert exit_code == 2
    assert f"Cannot listen on 127.0.0.1:{port}" in stderr
    assert "Serving" not in stdout


def test_server_exits_when_no_model_loads(run_cli):
    Path("export/empty/1").mkdir(parents=True)
    exit_code, stdout, stderr = run_cli("serve", "--port", 0)
    assert exit_code == 2
    assert "No model in export could be loaded" in stderr
    assert "Serving" not in stdout
