"""JSON over HTTP, with a timeout and bounded retries."""

import http.client
import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from nice_tf.core.errors import ServerError

_TRANSIENT_STATUS_CODES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 8.0
_MAX_QUOTED_LENGTH = 500


def _read_error_message(error: urllib.error.HTTPError) -> str:
    try:
        with error:
            return str(json.load(error)["error"])[:_MAX_QUOTED_LENGTH]
    except OSError, http.client.HTTPException, ValueError, KeyError, TypeError:
        return str(error.reason)


@dataclass(frozen=True)
class Transport:
    """Sends requests that are safe to repeat.

    Attributes:
        timeout: The seconds to wait for a connection, and for each part of a response.
        retries: How often to repeat a request after a network error or a transient status.
    """

    timeout: float
    retries: int

    def _send(self, request: urllib.request.Request) -> bytes:
        try:
            with urllib.request.urlopen(request, timeout=self.timeout) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            message = f"{request.full_url} answered {error.code}: {_read_error_message(error)}"
            raise ServerError(message, error.code) from error
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(
                f"No response from {request.full_url} ({getattr(error, 'reason', error)}), with "
                f"timeout={self.timeout} and retries={self.retries}."
            ) from error

    def request_json(self, url: str, body: Any = None) -> Any:
        """GET `url`, or POST `body` to it, and return the response. Raises `ServerError`."""
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        attempt = 0
        while True:
            try:
                return json.loads(self._send(request))
            except ServerError as error:
                is_transient = error.status_code in (None, *_TRANSIENT_STATUS_CODES)
                if attempt == self.retries or not is_transient:
                    raise
            except ValueError as error:
                raise ServerError(f"The response from {url} is not JSON.") from error
            time.sleep(min(_INITIAL_BACKOFF_SECONDS * 2**attempt, _MAX_BACKOFF_SECONDS))
            attempt += 1
