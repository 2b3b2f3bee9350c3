"""JSON over HTTP, with a timeout and bounded retries."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from nice_tf.core.errors import ServerError

_TRANSIENT_STATUS_CODES = (429, 502, 503, 504)
_MAX_QUOTED_LENGTH = 500


class _Retry(urllib3.Retry):
    def get_backoff_time(self) -> float:
        """urllib3's own schedule repeats the first failure without a delay."""
        return min(0.25 * 2 ** (len(self.history) - 1), 8.0)


def _create_pool(url: str) -> urllib3.PoolManager:
    """urllib3 itself ignores the environment's `http_proxy`, `https_proxy` and `no_proxy`."""
    target = urllib3.util.parse_url(url)
    proxy = getproxies().get(target.scheme or "")
    if not proxy or proxy_bypass(target.netloc or ""):
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    credentials = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=credentials and unquote(credentials))
    return urllib3.ProxyManager(proxy, proxy_headers=headers)


def _read_error_message(response: urllib3.BaseHTTPResponse) -> str:
    try:
        return str(response.json()["error"])[:_MAX_QUOTED_LENGTH]
    except ValueError, KeyError, TypeError:
        return str(response.reason)


@dataclass(frozen=True)
class Transport:
    """Sends requests that are safe to repeat.

    Attributes:
        timeout: The seconds to wait for a connection, and for each part of a response.
        retries: How often to repeat a request after a network error or a transient status.
    """

    timeout: float
    retries: int

    def request_json(self, url: str, body: Any = None) -> Any:
        """GET `url`, or POST `body` to it, and return the response. Raises `ServerError`."""
        retry = _Retry(
            self.retries,
            allowed_methods=None,
            status_forcelist=_TRANSIENT_STATUS_CODES,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        try:
            with _create_pool(url) as pool:
                response = pool.request(
                    "GET" if body is None else "POST",
                    url,
                    json=body,
                    timeout=self.timeout,
                    retries=retry,
                    redirect=False,
                )
        except urllib3.exceptions.HTTPError as error:
            raise ServerError(
                f"No response from {url} ({getattr(error, 'reason', error)}), with "
                f"timeout={self.timeout} and retries={self.retries}."
            ) from error
        if response.status >= 300:
            message = f"{url} answered {response.status}: {_read_error_message(response)}"
            raise ServerError(message, response.status)
        try:
            return json.loads(response.data)
        except ValueError as error:
            raise ServerError(f"The response from {url} is not JSON.") from error
