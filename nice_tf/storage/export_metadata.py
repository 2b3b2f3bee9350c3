"""`model.json`: the description that travels with an export."""

from importlib import metadata as package_metadata
from pathlib import Path

from nice_tf.storage.run_metadata import RunMetadata
from nice_tf.storage.serialization import serialize
from nice_tf.storage.versioned_files import Record, parse_versioned_json, write_versioned_json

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


def validate_export_format(version_directory: Path) -> None:
    """Raise `InputError` if the export has a `model.json` that is damaged or of a newer format."""
    if (path := version_directory / EXTRA_DIRECTORY / _FILENAME).exists():
        parse_versioned_json(path.read_bytes(), path)
