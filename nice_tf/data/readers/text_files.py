"""Reading the lines of a text file, which may be compressed or arrive through a pipe."""

import atexit
import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions

GZIP_SUFFIX = ".gz"
_BLOCK_SIZE = 2**20


def _get_opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == GZIP_SUFFIX else open


@dataclass(frozen=True)
class TextFile:
    """A file that can be read any number of times.

    Attributes:
        path: Where it is stored.
        name: What messages call it.
        encoding: Its text encoding.
    """

    path: Path
    name: str
    encoding: str = "utf-8"

    @contextmanager
    def open_lines(self) -> Iterator[Iterator[str]]:
        """Yield the lines with their line ends. One over `limits.MAX_LINE_LENGTH` is split."""
        try:
            with _get_opener(self.path)(
                self.path, "rt", encoding=self.encoding, newline=""
            ) as file:
                if file.read(1) != "\N{BYTE ORDER MARK}":
                    file.seek(0)
                yield iter(partial(file.readline, limits.MAX_LINE_LENGTH), "")
        except UnicodeError as error:
            raise self.make_encoding_error() from error

    def make_encoding_error(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.encoding.upper()} text. Pass its encoding, such as "
            f"{format_option('encoding', 'cp1252')} or {format_option('encoding', 'utf-16')}."
        )


def _validate_gzip(path: Path) -> None:
    """Raise `InputError` if the file is corrupt or too large. Its trailer cannot show either."""
    plausible_size = max(limits.MIN_GZIP_LIMIT_BYTES, limits.MAX_GZIP_RATIO * path.stat().st_size)
    max_size = min(limits.MAX_UNPACKED_BYTES, plausible_size)
    try:
        with gzip.open(path) as file:
            size = file.seek(max_size + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is not a valid gzip file ({error}).") from error
    if size > max_size:
        raise InputError(f"{path} unpacks to over {max_size >> 20:,} MiB. Unpack it first.")


def _is_utf8(file: TextFile) -> bool:
    try:
        with file.open_lines() as lines:
            return not any("\0" in line for line in lines)
    except InputError:
        return False


def open_text_file(path: Path, name: str, read_options: ReadOptions) -> TextFile:
    """Return `path` with its encoding.

    A run's remembered encoding does not apply to a UTF-8 file, such as the run's own samples,
    because a single-byte encoding would misread it without an error.
    """
    if path.suffix.lower() == GZIP_SUFFIX:
        _validate_gzip(path)
    file = TextFile(path, name, read_options.encoding or "utf-8")
    training_encoding = read_options.get_fallbacks().encoding
    if training_encoding and not read_options.encoding and not _is_utf8(file):
        return TextFile(path, name, training_encoding)
    return file


@lru_cache(maxsize=1)
def spool_stream(stream: IO[bytes]) -> Path:
    """Copy `stream`, which can be read only once, to a file that is removed at exit."""
    descriptor, name = tempfile.mkstemp(prefix="nice-tf-")
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as file:
        shutil.copyfileobj(stream, file, _BLOCK_SIZE)
    return Path(name)
