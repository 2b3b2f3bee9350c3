"""A run directory: `run.json` describes a model, and `weights.npz` holds its arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from nice_tf.core.atomic_write import TEMPORARY_PREFIX
from nice_tf.core.errors import InputError, format_option
from nice_tf.models.flow_model import Arrays
from nice_tf.storage.migrations import Document, migrate
from nice_tf.storage.run_metadata import (
    METADATA_FILENAME,
    RunMetadata,
    read_metadata,
    serialize_definition,
    write_metadata,
)
from nice_tf.storage.serialization import deserialize, serialize
from nice_tf.storage.versioned_files import read_archive, translate_decode_errors, write_archive

WEIGHTS_FILENAME = "weights.npz"
LOCK_FILENAME = ".lock"


class StoredModel(NamedTuple):
    """All that it takes to rebuild a trained model."""

    metadata: RunMetadata
    statistics: Arrays
    weights: Arrays


def is_empty_directory(path: Path) -> bool:
    """Return whether a run can be written at `path` without replacing anything."""
    if not path.exists():
        return True
    return path.is_dir() and all(
        entry.name.startswith((LOCK_FILENAME, TEMPORARY_PREFIX)) for entry in path.iterdir()
    )


def read_model_archive(path: Path, metadata: RunMetadata) -> Document:
    """Read weights or a checkpoint of any released format.

    Raises:
        InputError: If the archive is damaged, or was written for another model than `metadata`'s.
    """
    header, sections, version = read_archive(path)
    with translate_decode_errors(path):
        document = migrate(Document(header, sections), version)
        definition = serialize_definition(metadata)
        stored_parts = {key: document.record.get(key, part) for key, part in definition.items()}
        # Deserializing adds the default of each field that is newer than the archive.
        stored_metadata = deserialize(serialize(metadata) | stored_parts, RunMetadata)
    for key, stored in serialize_definition(stored_metadata).items():
        expected = definition[key]
        if names := [name for name in expected if stored.get(name) != expected[name]]:
            raise InputError(
                f"{path} does not match {METADATA_FILENAME}: they differ in {key}.{names[0]}. "
                "Restore both from one copy of the run."
            )
    return document


def save_run(run_directory: Path, stored: StoredModel) -> None:
    sections = {"statistics": stored.statistics, "model": stored.weights}
    write_archive(run_directory / WEIGHTS_FILENAME, serialize_definition(stored.metadata), sections)
    write_metadata(run_directory, stored.metadata)


def load_run(run_directory: Path) -> StoredModel:
    """Read a finished run. Raises `InputError` if it is unfinished, damaged or inconsistent."""
    metadata = read_metadata(run_directory)
    if not metadata.metrics:
        raise InputError(
            f"{run_directory} has not finished training. Continue it with "
            f"{format_option('resume', True)} and {format_option('out', str(run_directory))}."
        )
    document = read_model_archive(run_directory / WEIGHTS_FILENAME, metadata)
    statistics = {key: np.array(values) for key, values in metadata.legacy_statistics.items()}
    statistics |= document.statistics
    return StoredModel(metadata, statistics, document.sections.get("model", {}))
