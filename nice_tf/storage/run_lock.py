"""Choosing a run directory, and locking it against other trainings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import filelock

from nice_tf.core.atomic_write import TEMPORARY_PREFIX
from nice_tf.core.errors import InputError, format_option
from nice_tf.storage.run_directory import LOCK_FILENAME, is_empty_directory
from nice_tf.storage.run_metadata import METADATA_FILENAME, read_metadata

RUNS_DIRECTORY = Path("runs")


def find_latest_run(name: str) -> Path | None:
    """Return the last of runs/NAME, runs/NAME-2 and so on that holds a run called `name`."""
    directories = {
        int(match[1] or 1): path.parent
        for path in RUNS_DIRECTORY.glob(f"*/{METADATA_FILENAME}")
        if (match := re.fullmatch(rf"{re.escape(name)}(?:-([0-9]+))?", path.parent.name))
        and read_metadata(path.parent).name == name
    }
    return directories[max(directories)] if directories else None


def validate_output_directory(directory: Path, *, resume: bool) -> None:
    """Raise `InputError` unless `directory` is empty, or holds a run to resume."""
    is_run = (directory / METADATA_FILENAME).is_file()
    if is_empty_directory(directory) or (resume and is_run):
        return
    advice = f"a run. Continue it with {format_option('resume', True)}, or choose"
    raise InputError(
        f"{directory} already holds {advice if is_run else 'other files. Choose'} "
        f"another {format_option('out')}."
    )


def _try_lock(directory: Path) -> filelock.BaseFileLock | None:
    """The system releases the lock when its holder dies, so it cannot go stale."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_FILENAME, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        return None
    return lock


def _lock_first_empty_directory(name: str) -> tuple[Path, filelock.BaseFileLock]:
    for index in count(1):
        directory = RUNS_DIRECTORY / (name if index == 1 else f"{name}-{index}")
        if is_empty_directory(directory) and (lock := _try_lock(directory)):
            if is_empty_directory(directory):
                return directory, lock
            lock.release()
    raise AssertionError


@contextmanager
def lock_run_directory(directory: Path | None, name: str, *, resume: bool) -> Iterator[Path]:
    """Lock `directory`; if it is None, the first empty one of runs/NAME, runs/NAME-2 and so on."""
    lock: filelock.BaseFileLock | None
    if directory is None:
        directory, lock = _lock_first_empty_directory(name)
    else:
        validate_output_directory(directory, resume=resume)
        lock = _try_lock(directory)
    if lock is None:
        raise InputError(
            f"Another training is using {directory}. "
            f"Wait for it, or choose another {format_option('out')}."
        )
    try:
        for path in filter(Path.is_file, directory.rglob(f"{TEMPORARY_PREFIX}*")):
            path.unlink()
        yield directory
    finally:
        lock.release()
