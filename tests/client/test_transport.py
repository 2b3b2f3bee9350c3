import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nice_tf import Client, InputError, ServerError
from nice_tf.client import transport
from tests.support import find_free_port


@pytest.fixture
def delays(monkeypatch):
    recorded = []
    monkeypatch.setattr("time.sleep", recorded.append)
    return recorded


@pytest.fixture
def server():
    """Answers with its `status_codes` in turn. None sends no response."""
    is_finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (status_code := self.server.status_codes.pop(0)) is None:
                is_finished.wait()
                return
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200 if status_code == "truncated" else status_code)
            if status_code == "truncated":
                self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(json.dumps({"error": f"reason {status_code}"}).encode())

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.url = f"http://127.0.0.1:{http_server.server_port}/v1/models/shop"
        threading.Thread(target=http_server.serve_forever, args=[0.01]).start()
        yield http_server
        is_finished.set()
        http_server.shutdown()


def test_transient_status_is_retried_with_backoff(server, delays):
    server.status_codes = [503, 429, 200]
    assert transport.Transport(60, 2).request_json(server.url) == {"error": "reason 200"}
    assert delays == [0.25, 0.5]


@pytest.mark.parametrize(("status_code", "request_count"), [(503, 3), (400, 1), (500, 1)])
def test_retries_are_bounded(server, delays, status_code, request_count):
    server.status_codes = [status_code] * 10
    with pytest.raises(ServerError, match=f"answered {status_code}: reason {status_code}"):
        Client(server.url, retries=2).sample()
    assert len(server.status_codes) == 10 - request_count


def test_truncated_response_to_post_is_retried(server, delays):
    server.status_codes = ["truncated", 200]
    assert transport.Transport(60, 1).request_json(server.url, [1]) == {"error": "reason 200"}


def test_proxy_of_environment_is_used_unless_bypassed(server, monkeypatch):
    server.status_codes = [200]
    url = f"http://127.0.0.1:{find_free_port()}/v1/models/shop"
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "")
    assert transport.Transport(60, 0).request_json(url) == {"error": "reason 200"}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(ServerError, match="No response from"):
        transport.Transport(1, 0).request_json(url)


def test_silent_server_times_out(server):
    server.status_codes = [None]
    with pytest.raises(ServerError, match=r"timed out.*timeout=0\.2"):
        Client(server.url, timeout=0.2, retries=0).sample()


def test_closed_port_raises_server_error(delays):
    with pytest.raises(ServerError, match="No response from"):
        Client(f"http://127.0.0.1:{find_free_port()}/v1/models/shop").sample()
    assert len(delays) == 3


def test_foreign_metadata_raises_server_error(server):
    server.status_codes = [200]
    with pytest.raises(ServerError, match="not TF Serving's metadata"):
        Client(server.url).sample()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"url": "http://127.0.0.1:1"}, "url must have the form"),
        ({"url": "file:///v1/models/shop"}, "url must have the form"),
        ({"timeout": 0}, "`timeout` must be"),
        ({"retries": -1}, "`retries` must be"),
        ({"decimal": "dot"}, "`decimal` must be"),
    ],
)
def test_client_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Client(**{"url": "http://127.0.0.1:1/v1/models/shop"} | arguments)
