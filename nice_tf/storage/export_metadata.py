"""`model.json`: the description that travels with an export."""

from importlib import metadata as package_metadata
from pathlib import Path

from nice_tf.storage.migrations import Document, migrate
from nice_tf.storage.run_metadata import RunMetadata
from nice_tf.storage.serialization import serialize
from nice_tf.storage.versioned_files import (
    Record,
    read_versioned_json,
    translate_decode_errors,
    write_versioned_json,
)

EXTRA_DIRECTORY = "assets.extra"
_FILENAME = "model.json"
_PUBLISHED_KEYS = ("schema", "architecture", "training_config", "metrics")
"""Not the source's path or the options, which may name the trainer's directories."""


def write_export_metadata(
    version_directory: Path, metadata: RunMetadata | None, interface: Record
) -> None:
    """Write `model.json` from a description of the signatures, and a run's `metadata` if any."""
    run = serialize(metadata) if metadata else {}
    record = {
        "nice_tf": package_metadata.version("nice-tf"),
        "tensorflow": package_metadata.version("tensorflow"),
        **interface,
        **{key: value for key, value in run.items() if key in _PUBLISHED_KEYS},
    }
    write_versioned_json(version_directory / EXTRA_DIRECTORY / _FILENAME, record)


def read_export_metadata(version_directory: Path) -> Record | None:
    """Return `model.json` in the current format, or None if the export has none.

    Raises:
        InputError: If it is damaged, or of a newer format.
    """
    path = version_directory / EXTRA_DIRECTORY / _FILENAME
    if not path.exists():
        return None
    record, version = read_versioned_json(path)
    with translate_decode_errors(path):
        return migrate(Document(record), version).record
