"""Writing files so that they appear complete or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PREFIX = ".partial-"


def make_temporary_path(directory: Path, suffix: str = "") -> Path:
    """Return an unused hidden path in `directory`, for output that is not yet complete."""
    return directory / f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}{suffix}"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = make_temporary_path(path.parent, path.suffix)
    try:
        yield temporary_path
        fsync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def fsync_file(path: Path) -> None:
    """Flush `path` to disk, so that a power failure cannot keep a later rename without the data."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
