"""Errors that reach a user as a message instead of a traceback."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_command_line = ContextVar("is_command_line", default=False)


class InputError(ValueError):
    """Invalid data or options. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training could not continue. The last valid checkpoint is kept."""


class ServerError(OSError):
    """A request of `Client` failed. `status_code` is the HTTP status, or None without one."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class SignalInterrupt(KeyboardInterrupt):
    """SIGINT or SIGTERM stopped a command. Training writes a checkpoint first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def use_command_line_syntax() -> Iterator[None]:
    """Make `format_option` write command-line flags inside the block."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def format_option(name: str, value: object = None) -> str:
    """Write an option for a message, in the syntax of the caller's interface.

    Args:
        name: The option's Python name, such as `date_format`.
        value: Its value, or None to name the option alone. A dict stands for `KEY=VALUE` pairs.

    Returns:
        `--seed 3` on the command line and `seed=3` in Python.
    """
    if not _is_command_line.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if value is None or value is True:
        return f"--{name}"
    words = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else [value]
    return shlex.join([f"--{name}", *map(str, words)])
