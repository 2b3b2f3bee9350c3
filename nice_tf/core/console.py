"""Showing the package's log records on standard output."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

_logger = logging.getLogger("nice_tf")


class _ConsoleHandler(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record))
        sys.stdout.flush()


@contextmanager
def log_to_console(quiet: bool = False) -> Iterator[None]:
    """Print the records of level INFO and above inside the block, unless `quiet`."""
    if quiet or any(isinstance(handler, _ConsoleHandler) for handler in _logger.handlers):
        yield
        return
    handler, level, propagate = _ConsoleHandler(), _logger.level, _logger.propagate
    _logger.addHandler(handler)
    _logger.setLevel(logging.INFO)
    _logger.propagate = False  # A root handler would print each record again.
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)
        _logger.propagate = propagate
