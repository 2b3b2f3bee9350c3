"""The routes of TF Serving's REST API, and the HTTP server that runs them."""

import logging
import re
import zlib
from http import HTTPStatus
from pathlib import Path
from typing import Any

import flask
import tensorflow as tf
import waitress
from google.protobuf import json_format
from waitress import wasyncore

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.signals import defer_signals
from nice_tf.serving.dev_server import json_codec
from nice_tf.serving.dev_server.json_codec import RestError
from nice_tf.serving.dev_server.version_watcher import LoadedModelState, VersionWatcher
from nice_tf.serving.saved_model_session import SavedModelSession

logger = logging.getLogger(__name__)

_PATH_PATTERN = re.compile(
    r"models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata)?"
)
_METHOD_BY_ACTION = {":predict": "POST", "/metadata": "GET", None: "GET"}
_ROUTED_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_SIGNAL_CHECK_INTERVAL_SECONDS = 0.2


def _build_status(state: LoadedModelState, name: str, version: int | None) -> dict[str, Any]:
    """Return the status response for one `version`, or for all versions if it is None."""
    error_messages = dict(state.ended_versions)
    if state.version is not None:
        error_messages[state.version] = ""
    if version is not None and version not in error_messages:
        raise RestError(f"Could not find version {version} of model {name}", HTTPStatus.NOT_FOUND)
    if not error_messages:
        raise RestError(f"Could not find any versions of model {name}", HTTPStatus.NOT_FOUND)
    return {
        "model_version_status": [
            {
                "version": str(listed_version),
                "state": "AVAILABLE" if listed_version == state.version else "END",
                "status": {"error_code": "UNKNOWN" if message else "OK", "error_message": message},
            }
            for listed_version, message in sorted(error_messages.items(), reverse=True)
            if version in (None, listed_version)
        ]
    }


def _build_metadata(session: SavedModelSession, name: str, version: int | None) -> dict[str, Any]:
    signature_defs = {
        signature_name: json_format.MessageToDict(
            signature_def,
            preserving_proto_field_name=True,
            always_print_fields_with_no_presence=True,
        )
        for signature_name, signature_def in session.signatures.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signature_defs}},
    }


def _read_request_body() -> bytes:
    """Return the decompressed body. As in TF Serving, invalid gzip data reads as an empty body."""
    body = flask.request.get_data()
    if flask.request.content_encoding != "gzip":
        return body
    decompressor = zlib.decompressobj(_GZIP_WBITS)
    try:
        body = decompressor.decompress(body, limits.MAX_REQUEST_BYTES)
    except zlib.error:
        return b""
    if decompressor.unconsumed_tail:
        raise RestError(
            f"The decompressed request body exceeds {limits.MAX_REQUEST_BYTES >> 20} MiB.",
            HTTPStatus.CONTENT_TOO_LARGE,
        )
    return body


def _handle_predict(session: SavedModelSession) -> flask.Response:
    request = json_codec.parse_request(_read_request_body())
    signature_name = request.get("signature_name") or "serving_default"
    if signature_name not in session.signatures:
        raise RestError(f'Serving signature name: "{signature_name}" not found in signature def')
    signature_def = session.signatures[signature_name]
    if not signature_def.inputs:
        raise RestError(f"Failed to get input map for signature: {signature_name}")
    inputs = json_codec.decode_inputs(request, signature_def)
    try:
        outputs = session.run(signature_name, inputs)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        raise RestError(str(error)) from error
    except tf.errors.OpError as error:
        raise RestError(error.message, HTTPStatus.INTERNAL_SERVER_ERROR) from error
    body = json_codec.encode_outputs(outputs, use_row_format="instances" in request)
    return flask.Response(body, mimetype="application/json")


def create_app(watcher: VersionWatcher) -> flask.Flask:
    """Return a WSGI application that answers predict, status and metadata requests."""
    app = flask.Flask(__name__)

    @app.errorhandler(RestError)
    def handle_error(error: RestError) -> Any:
        return {"error": str(error)}, error.status_code

    @app.route("/v1/", defaults={"path": ""}, methods=_ROUTED_METHODS)
    @app.route("/v1/<path:path>", methods=_ROUTED_METHODS)
    def handle_request(path: str) -> Any:
        route = _PATH_PATTERN.fullmatch(path)
        if not route or flask.request.method != _METHOD_BY_ACTION[route["action"]]:
            raise RestError(f"Malformed request: {flask.request.method} {flask.request.path}")
        name = route["name"]
        version = int(route["version"]) if route["version"] else None
        state = watcher.get_state(name)
        if not route["action"]:
            return _build_status(state, name, version)
        if route["label"]:
            raise RestError(f"Unrecognized servable version label: {route['label']}")
        if state.session is None or version not in (None, state.version):
            selector = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            raise RestError(f"Servable not found for request: {selector}", HTTPStatus.NOT_FOUND)
        if route["action"] == "/metadata":
            return _build_metadata(state.session, name, state.version)
        return _handle_predict(state.session)

    return app


def _create_http_server(app: flask.Flask, host: str, port: int, sockets: dict[int, Any]) -> Any:
    """Return a Waitress server whose port is open. It keeps its connections in `sockets`."""
    # Waitress logs a warning for every request that has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        return waitress.create_server(
            app,
            map=sockets,
            host=host,
            port=port,
            threads=4,
            connection_limit=256,
            max_request_body_size=limits.MAX_REQUEST_BYTES,
            ident="nice-tf",
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). "
            f"Choose another {format_option('host')} or {format_option('port')}."
        ) from error


def _format_base_url(server: Any) -> str:
    # A host name with several addresses gives a server of another class, with several sockets.
    addresses = getattr(server, "effective_listen", None)
    host, port = addresses[0] if addresses else (server.effective_host, server.effective_port)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_dev_server(export_dir: Path, host: str, port: int) -> None:
    """Serve the newest version of each model in `export_dir` until SIGINT or SIGTERM.

    Args:
        export_dir: A directory of models, or the directory of one model.
        host: The address to listen on.
        port: The port to listen on, or 0 for any free port.

    Raises:
        InputError: If the port cannot be opened, or if no model can be loaded.
    """
    watcher = VersionWatcher(export_dir)
    sockets: dict[int, Any] = {}
    server = _create_http_server(create_app(watcher), host, port, sockets)
    try:
        watcher.refresh_models()
        model_names = [name for name, state in watcher.states.items() if state.session]
        if not model_names:
            raise InputError(f"No model in {export_dir} could be loaded.")
        # `server.run` stops on an exception from a signal handler. That can leave one of
        # Waitress's locks held, and `server.close` then never returns.
        with defer_signals() as signals, watcher.poll_in_background():
            for name in model_names:
                logger.info("Serving %s/v1/models/%s", _format_base_url(server), name)
            while not signals:
                wasyncore.loop(_SIGNAL_CHECK_INTERVAL_SECONDS, map=sockets, count=1)
    finally:
        server.task_dispatcher.shutdown()
        server.close()
