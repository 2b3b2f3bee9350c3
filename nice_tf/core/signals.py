"""Deferring SIGINT and SIGTERM until a loop can stop safely."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects the signal numbers. A second SIGINT interrupts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def record_signal(signal_number: int, _: object) -> None:
        if received and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(signal_number)

    previous_handlers = {
        signal_number: signal.signal(signal_number, record_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
