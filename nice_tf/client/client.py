"""`Flow`'s queries over TF Serving's REST API."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Concatenate

from nice_tf.client.records import convert_records
from nice_tf.client.remote_predictor import RemotePredictor
from nice_tf.client.transport import Transport
from nice_tf.core.errors import InputError, ServerError
from nice_tf.core.options import ReadOptions, validate_range
from nice_tf.data.schema import Schema
from nice_tf.data.source import Source
from nice_tf.frontend.data_queries import Queries

_URL_PATTERN = re.compile(
    r"(?P<model>https?://[^\s?#@]+/v1/models/[^\s/:?#]+)(/versions/[0-9]+|/labels/[^\s/:?#]+)?"
)
_MAX_TIMEOUT_SECONDS, _MAX_RETRY_COUNT = 86_400.0, 100


class _RemoteQueries(Queries):
    def open_input(self, data: Any, *, find_splits: bool = False) -> Source:
        if self.schema.kind == "table":
            data = convert_records(self.schema, data)
        return super().open_input(data, find_splits=find_splits)


def _delegate[**P, R](
    method: Callable[Concatenate[Queries, P], R],
) -> Callable[Concatenate[Client, P], R]:
    """Return a method of `Client` that runs `method` on the version that is being served."""

    def call(client: Client, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return client._run_query(lambda queries: method(queries, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class Client:
    """A served model, with the arguments and results of `Flow`'s methods.

    One version answers all requests of a call, and each call finds the version anew. A table may
    also be the output of `to_json` or `to_dict`, with nulls, omitted keys and epoch dates.

    Args:
        url: Such as `http://localhost:8501/v1/models/NAME`, optionally followed by `/versions/N`
            or `/labels/LABEL`.
        timeout: The seconds to wait for a connection, and for each part of a response.
        retries: How often to repeat a request after a network error, a timeout or the status 429,
            502, 503 or 504. The first delay is 0.25 seconds, and each doubles, up to 8.
        **read_options: How to read ambiguous files, such as `decimal` and `date_format`.

    Attributes:
        notes: What reading the latest data skipped or assumed.

    Raises:
        InputError: If an argument is invalid. A method raises it for invalid data, and raises
            `ServerError` if a request fails.
    """

    def __init__(
        self, url: str, *, timeout: float = 60.0, retries: int = 3, **read_options: Any
    ) -> None:
        if not (match := _URL_PATTERN.fullmatch(str(url).removesuffix(":predict").rstrip("/"))):
            raise InputError(
                f"url must have the form http://HOST:PORT/v1/models/NAME; got {url!r}."
            )
        validate_range("timeout", timeout, 0.001, _MAX_TIMEOUT_SECONDS)
        validate_range("retries", retries, 0, _MAX_RETRY_COUNT)
        ReadOptions(**read_options)  # Validates them.
        self.url, self._model_url = match[0], match["model"]
        self.notes: list[str] = []
        self._transport, self._read_options = Transport(timeout, retries), read_options

    def _resolve_version(self) -> RemotePredictor:
        metadata = self._transport.request_json(f"{self.url}/metadata")
        try:
            version_url = f"{self._model_url}/versions/{int(metadata['model_spec']['version'])}"
            signature_defs = metadata["metadata"]["signature_def"]["signature_def"]
        except (KeyError, TypeError, ValueError) as error:
            raise ServerError(f"{self.url}/metadata is not TF Serving's metadata.") from error
        return RemotePredictor(self._transport, version_url, signature_defs)

    def _run_on_current_version[R](self, query: Callable[[Queries], R]) -> R:
        predictor = self._resolve_version()
        description = predictor.description
        read_options = replace(ReadOptions.from_stored(description.options), **self._read_options)
        queries = _RemoteQueries(
            description.schema, predictor, description.score_names, read_options
        )
        result = query(queries)
        self.notes = queries.notes
        return result

    def _run_query[R](self, query: Callable[[Queries], R]) -> R:
        try:
            return self._run_on_current_version(query)
        except ServerError as error:
            if error.status_code != HTTPStatus.NOT_FOUND:
                raise
        return self._run_on_current_version(query)  # A newer version may have replaced it.

    def fetch_schema(self) -> Schema:
        """Return the served model's columns, or the shape and range of its images."""
        return self._run_query(lambda queries: queries.schema)

    log_prob = _delegate(Queries.log_prob)
    score = _delegate(Queries.score)
    explain = _delegate(Queries.explain)
    sample = _delegate(Queries.sample)
    impute = _delegate(Queries.impute)
    predict = _delegate(Queries.predict)
    inpaint = _delegate(Queries.inpaint)
