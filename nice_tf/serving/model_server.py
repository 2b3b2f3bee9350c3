"""Configuring and starting TF Serving's `tensorflow_model_server`."""

import logging
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.text_encoding import CEscape

from nice_tf.core import limits
from nice_tf.core.atomic_write import write_text
from nice_tf.core.errors import InputError, format_option

logger = logging.getLogger(__name__)

EXECUTABLE_NAME = "tensorflow_model_server"
LOOPBACK_HOST = "127.0.0.1"
MODEL_CONFIG_FILENAME = "models.config"

_BATCHING_CONFIG_FILENAME = "batching.config"
_BATCHING_CONFIG = f"""\
# The most rows in one request. Larger requests than an execution batch are split.
max_batch_size {{ value: {limits.MAX_REQUEST_ROW_COUNT} }}
enable_large_batch_splitting {{ value: true }}
max_execution_batch_size {{ value: 512 }}
batch_timeout_micros {{ value: 500 }}
max_enqueued_batches {{ value: 256 }}
"""

_MONITORING_CONFIG_FILENAME = "monitoring.config"
_MONITORING_CONFIG = """\
prometheus_config {
  enable: true
  path: "/monitoring/prometheus/metrics"
}
"""


def _quote_string(text: str) -> str:
    """Return `text` as a string literal of protobuf's text format."""
    return f'"{CEscape(text.encode(errors="surrogateescape"), as_utf8=False)}"'


def _format_model_config(base_paths: Mapping[str, str]) -> str:
    entries = (
        "  config {\n"
        f"    name: {_quote_string(name)}\n"
        f"    base_path: {_quote_string(base_path)}\n"
        '    model_platform: "tensorflow"\n'
        "  }\n"
        for name, base_path in base_paths.items()
    )
    return f"model_config_list {{\n{''.join(entries)}}}\n"


def write_config_files(config_directory: Path, base_paths: Mapping[str, str]) -> None:
    """Write the model list, and the batching and monitoring files unless they exist.

    Args:
        config_directory: The directory to write to.
        base_paths: For each model name, its directory as an absolute path that the server sees.
    """
    write_text(config_directory / MODEL_CONFIG_FILENAME, _format_model_config(base_paths))
    for filename, text in (
        (_BATCHING_CONFIG_FILENAME, _BATCHING_CONFIG),
        (_MONITORING_CONFIG_FILENAME, _MONITORING_CONFIG),
    ):
        if not (config_directory / filename).exists():
            write_text(config_directory / filename, text)


def build_config_flags(config_directory: str) -> list[str]:
    """Return the flags that make the server read the files in `config_directory`."""
    return [
        f"--model_config_file={config_directory}/{MODEL_CONFIG_FILENAME}",
        "--enable_batching=true",
        f"--batching_parameters_file={config_directory}/{_BATCHING_CONFIG_FILENAME}",
        f"--monitoring_config_file={config_directory}/{_MONITORING_CONFIG_FILENAME}",
        "--rest_api_timeout_in_ms=120000",
    ]


def build_grpc_flags(grpc_port: int | None, socket_directory: str) -> list[str]:
    """Return the flags that open gRPC on `grpc_port`, or on no TCP port if that is None.

    The server does not start without a gRPC endpoint, so it then gets a Unix socket in
    `socket_directory`.
    """
    if grpc_port is None:
        return ["--port=0", f"--grpc_socket_path={socket_directory}/grpc.sock"]
    return [f"--port={grpc_port}"]


def _validate_rest_port(port: int, grpc_port: int | None) -> None:
    """Raise `InputError` for a port with which the server would keep running without REST."""
    if port in (0, grpc_port):
        raise InputError(
            f"{EXECUTABLE_NAME} needs a {format_option('port')} that is neither 0 nor the "
            f"{format_option('grpc_port')}; got {port}."
        )
    try:
        socket.create_server((LOOPBACK_HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({error}). Choose another {format_option('port')}."
        ) from error


def run_model_server(
    executable: str, model_directories: Mapping[str, Path], port: int, grpc_port: int | None
) -> int:
    """Run `tensorflow_model_server` on all interfaces until it exits, and return its exit code.

    Args:
        executable: The path of `tensorflow_model_server`.
        model_directories: The directory of each model, by name.
        port: The REST port.
        grpc_port: The gRPC port, or None to keep gRPC closed.
    """
    _validate_rest_port(port, grpc_port)
    logger.info(
        "Starting %s on all interfaces, without authentication: REST on port %d, gRPC %s.",
        executable,
        port,
        "closed" if grpc_port is None else f"and configuration reload on port {grpc_port}",
    )
    base_paths = {name: str(path.resolve()) for name, path in model_directories.items()}
    # Only its owner can enter this directory, and so reach the gRPC socket in it.
    with tempfile.TemporaryDirectory() as private_directory:
        write_config_files(Path(private_directory), base_paths)
        command = [
            executable,
            f"--rest_api_port={port}",
            *build_grpc_flags(grpc_port, private_directory),
            *build_config_flags(private_directory),
        ]
        with subprocess.Popen(command) as process:
            try:
                return process.wait()
            finally:
                process.terminate()
