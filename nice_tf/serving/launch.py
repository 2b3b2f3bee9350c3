"""Choosing between TF Serving and the development server, and starting that one."""

import ipaddress
import logging
import shutil
from pathlib import Path

from nice_tf.core import runtime
from nice_tf.core.errors import InputError, format_option
from nice_tf.serving import model_server
from nice_tf.serving.versions import list_models

logger = logging.getLogger(__name__)


def find_published_models(export_dir: Path) -> dict[str, Path]:
    """Return each model's directory by name. Raise `InputError` if there is no model."""
    if not (model_directories := list_models(export_dir)):
        raise InputError(
            f"{export_dir} holds no export. Train a model first, or name its export directory."
        )
    return model_directories


def _is_wildcard_address(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False


def launch_server(
    export_dir: Path,
    *,
    host: str | None = None,
    port: int = 8501,
    grpc_port: int | None = None,
    local: bool = False,
) -> int:
    """Serve the models in `export_dir` until interrupted, and return the exit code.

    `tensorflow_model_server` cannot bind a single address, so it runs only if `host` asks for all
    interfaces and it is on the PATH. In every other case the development server runs.

    Args:
        export_dir: A directory of models, or the directory of one model.
        host: The address to listen on. None is loopback; `0.0.0.0` or `::` is all interfaces.
        port: The REST port.
        grpc_port: The gRPC port, which only TF Serving offers. None keeps gRPC closed.
        local: Whether to run the development server regardless of `host`.
    """
    model_directories = find_published_models(export_dir)
    host = host or model_server.LOOPBACK_HOST
    executable = shutil.which(model_server.EXECUTABLE_NAME)
    if executable and _is_wildcard_address(host) and not local:
        return model_server.run_model_server(executable, model_directories, port, grpc_port)
    if grpc_port is not None:
        raise InputError(
            f"{format_option('grpc_port', grpc_port)} needs {model_server.EXECUTABLE_NAME} on the "
            f"PATH, {format_option('host', '0.0.0.0')}, and no {format_option('local', True)}: "
            "the development server has no gRPC."
        )
    logger.info("Starting the development server on %s, without authentication.", host)
    runtime.initialize_tensorflow()
    from nice_tf.serving.dev_server.app import run_dev_server

    run_dev_server(export_dir, host, port)
    return 0
