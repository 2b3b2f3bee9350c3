"""JSON files and array archives that state their format version."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cattrs
import numpy as np

from nice_tf.core.atomic_write import atomic_write, write_text
from nice_tf.core.errors import InputError

type Record = dict[str, Any]

FORMAT_VERSION = 7
"""The version of the runs, checkpoints and exports that this code writes."""

_HEADER_KEY = "header"


def _format_decode_error(error: BaseException, _: type | None) -> str:
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)


@contextmanager
def translate_decode_errors(path: Path | str) -> Iterator[None]:
    """Turn the errors of migrating and deserializing `path` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (cattrs.BaseValidationError, KeyError, ValueError, TypeError, AttributeError) as error:
        causes = "; ".join(cattrs.transform_error(error, format_exception=_format_decode_error)[:3])
        raise InputError(f"{path} is damaged ({causes}). Restore it from a copy.") from error


def parse_versioned_json(text: str | bytes, path: Path | str) -> tuple[Record, int]:
    """Return a record and its version. An `InputError` names `path`, where `text` is from."""
    with translate_decode_errors(path):
        record = json.loads(text)
        version = int(record.pop("format"))
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this nice-tf reads formats 1 to {FORMAT_VERSION}. "
            "Upgrade nice-tf."
        )
    return record, version


def write_versioned_json(path: Path, record: Mapping[str, Any]) -> None:
    """Write `record` as strict JSON, with the key `format` added."""
    versioned = {"format": FORMAT_VERSION, **record}
    write_text(path, json.dumps(versioned, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_archive(path: Path, header: Record, sections: Mapping[str, Mapping[str, Any]]) -> None:
    """Write a `.npz` with a versioned JSON `header`, and each array as `SECTION/KEY`."""
    arrays = {
        f"{section}/{key}": array
        for section, members in sections.items()
        for key, array in members.items()
    }
    arrays[_HEADER_KEY] = np.array(json.dumps({"format": FORMAT_VERSION, **header}))
    with atomic_write(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **arrays)


class DamagedArchiveError(InputError):
    """An archive is missing, truncated, or fails its checksums."""


def read_archive(path: Path) -> tuple[Record, dict[str, dict[str, np.ndarray]], int | None]:
    """Return an archive's header, its sections and its version, which is None without a header.

    Arrays outside any section are in the section `""`.
    """
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
        raise DamagedArchiveError(f"{path} is missing or damaged ({error}).") from error
    header, version = (
        parse_versioned_json(str(arrays.pop(_HEADER_KEY)), path)
        if _HEADER_KEY in arrays
        else ({}, None)
    )
    sections: dict[str, dict[str, np.ndarray]] = {}
    for name, array in arrays.items():
        section, _, key = name.rpartition("/")
        sections.setdefault(section, {})[key] = array
    return header, sections, version
