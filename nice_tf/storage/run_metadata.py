"""`run.json`: what a model is, what it was trained on, and how well it did."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nice_tf.core.errors import InputError
from nice_tf.data.schema import Schema
from nice_tf.models.architecture import Architecture
from nice_tf.storage.serialization import deserialize_json, serialize
from nice_tf.storage.versioned_files import Record, write_versioned_json
from nice_tf.training.config import TrainingConfig

METADATA_FILENAME = "run.json"


@dataclass
class RunMetadata:
    """Everything about a run except its arrays.

    Attributes:
        options: The options that the user gave, by name.
        source: The path or name that the data can be read from again.
        fingerprint: Changes when the rows or their split do.
        training_config: None until training has finished.
        metrics: `steps`, `best_step`, `seconds`, and the `validation` and `test` likelihood.
            Empty until training has finished.
        history: `step`, `seconds`, and the `train` and `validation` log_prob at each validation.
        legacy_statistics: Statistics that an earlier format held in `run.json`.
    """

    name: str
    schema: Schema
    architecture: Architecture
    options: dict[str, Any]
    source: str | None
    fingerprint: str
    training_config: TrainingConfig | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    legacy_statistics: dict[str, list[float]] = field(default_factory=dict)


def serialize_definition(metadata: RunMetadata) -> Record:
    """Return the part of the metadata that gives the weights their meaning."""
    record = serialize(metadata)
    return {key: record[key] for key in ("schema", "architecture")}


def write_metadata(run_directory: Path, metadata: RunMetadata) -> None:
    write_versioned_json(run_directory / METADATA_FILENAME, serialize(metadata))


def read_metadata(run_directory: Path) -> RunMetadata:
    """Read `run.json` of any released format. Raises `InputError` if it is absent or damaged."""
    path = run_directory / METADATA_FILENAME
    if not path.is_file():
        raise InputError(
            f"{run_directory} is not a run directory: it has no {METADATA_FILENAME}. "
            "Training writes them under runs/."
        )
    return deserialize_json(path.read_bytes(), RunMetadata, path)
