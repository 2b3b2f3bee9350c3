"""The `nice-tf` command: it parses options, calls the library and reports errors."""

import io
import signal
import sys
from collections.abc import Sequence

from nice_tf.cli.commands import COMMANDS
from nice_tf.cli.parser import build_parser
from nice_tf.core import runtime
from nice_tf.core.errors import InputError, SignalInterrupt, TrainingError, use_command_line_syntax

_INTERRUPT_MESSAGE = "Stopped."


def _raise_signal_interrupt(signal_number: int, _frame: object) -> None:
    raise SignalInterrupt(_INTERRUPT_MESSAGE, signal_number)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command in this process, without changing the process's settings.

    Args:
        arguments: The command and its options. The default is `sys.argv[1:]`.

    Returns:
        The exit code: 0 for success, 1 if training failed, 2 for invalid input, and 128 plus the
        signal's number after an interrupt.
    """
    with use_command_line_syntax():
        options = build_parser().parse_args(arguments)
        try:
            return COMMANDS[options.command](options) or 0
        except (InputError, OSError) as error:
            message, exit_code = str(error), 2
        except TrainingError as error:
            message, exit_code = str(error), 1
        except KeyboardInterrupt as error:
            message = str(error) or _INTERRUPT_MESSAGE
            exit_code = 128 + getattr(error, "signal_number", signal.SIGINT)
    print(f"nice-tf: {message}", file=sys.stderr)
    return exit_code


def main(arguments: Sequence[str] | None = None) -> None:
    """Configure the process, run one command and exit. This is the entry point of `nice-tf`."""
    runtime.configure_process()
    # An exception unwinds the stack, so temporary files are removed.
    signal.signal(signal.SIGTERM, _raise_signal_interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(arguments))
