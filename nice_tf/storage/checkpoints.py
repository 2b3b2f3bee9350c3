"""Checkpoints: the whole state of a training in one file. The last two are kept."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nice_tf.core.errors import InputError
from nice_tf.models.flow_model import Arrays
from nice_tf.storage.run_directory import read_model_archive
from nice_tf.storage.run_metadata import RunMetadata, serialize_definition
from nice_tf.storage.serialization import deserialize, serialize
from nice_tf.storage.versioned_files import (
    DamagedArchiveError,
    translate_decode_errors,
    write_archive,
)
from nice_tf.training.callbacks import Callback
from nice_tf.training.state import Snapshot, TrainingState

logger = logging.getLogger(__name__)

CHECKPOINT_DIRECTORY = "checkpoints"


class Checkpoint(NamedTuple):
    statistics: Arrays
    snapshot: Snapshot


def _list_newest_first(run_directory: Path) -> list[Path]:
    paths = (run_directory / CHECKPOINT_DIRECTORY).glob("*.npz")
    return sorted(
        (path for path in paths if path.stem.isdecimal()), key=lambda path: -int(path.stem)
    )


@dataclass
class CheckpointWriter(Callback):
    """Writes each snapshot to the run directory, and removes all but the one before it."""

    run_directory: Path
    metadata: RunMetadata
    statistics: Arrays

    def on_checkpoint(self, snapshot: Snapshot) -> None:
        previous_paths = _list_newest_first(self.run_directory)
        index = int(previous_paths[0].stem) + 1 if previous_paths else 1
        header = serialize_definition(self.metadata)
        header["state"] = serialize(snapshot.state)
        sections = {
            "statistics": self.statistics,
            "model": snapshot.weights,
            "best": snapshot.best_weights,
            "optimizer": snapshot.optimizer_state,
        }
        write_archive(
            self.run_directory / CHECKPOINT_DIRECTORY / f"{index:06}.npz", header, sections
        )
        for path in previous_paths[1:]:
            path.unlink()


def read_checkpoint(run_directory: Path, metadata: RunMetadata) -> Checkpoint | None:
    """Return the newest undamaged checkpoint, or None if there is no checkpoint file.

    Raises:
        InputError: If every checkpoint is damaged, or the newest does not match `metadata`.
    """
    paths = _list_newest_first(run_directory)
    for index, path in enumerate(paths):
        try:
            document = read_model_archive(path, metadata)
        except DamagedArchiveError:
            continue
        for damaged_path in paths[:index]:
            logger.warning(f"{damaged_path} is damaged, so training resumes from {path.name}.")
            damaged_path.replace(damaged_path.with_suffix(".damaged"))
        with translate_decode_errors(path):
            state = deserialize(document.record["state"], TrainingState)
            arrays = (document.sections[name] for name in ("model", "best", "optimizer"))
            return Checkpoint(document.statistics, Snapshot(state, *arrays))
    if paths:
        raise InputError(
            f"Every checkpoint in {run_directory / CHECKPOINT_DIRECTORY} is damaged. "
            "Restore one from a copy, or train into another directory."
        )
    return None
