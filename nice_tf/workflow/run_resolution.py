"""Deciding what to train: the data, the options in force, and the run that they may continue."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.source import STANDARD_INPUT
from nice_tf.data.splits import DataSplits, derive_model_name
from nice_tf.flow import Flow
from nice_tf.modality import MODALITIES, read_training_data
from nice_tf.storage import run_lock
from nice_tf.storage.checkpoints import Checkpoint, read_checkpoint
from nice_tf.storage.run_directory import WEIGHTS_FILENAME, is_empty_directory, load_run
from nice_tf.storage.run_metadata import RunMetadata, read_metadata
from nice_tf.workflow import base_run

_TRANSIENT_OPTIONS = ("out", "resume", "force", "quiet")
_PATH_OPTIONS = ("validation", "init_from")


class InMemoryInputs(NamedTuple):
    """The arguments of `fit` that a run cannot record as options."""

    validation_data: Any = None
    sample_weight: Any = None
    base: Flow | None = None


class ResolvedRun(NamedTuple):
    """What to train. `base` is the flow that `options.init_from` names, unless it is gone."""

    splits: DataSplits
    options: TrainOptions
    metadata: RunMetadata
    base: Flow | None


def _apply_default_data(data: Any, options: TrainOptions) -> Any:
    if data is not None:
        return data
    return "mnist" if options.preset in ("classic", "paper") else "digits"


def _describe_source(data: Any) -> str | None:
    """Return the path or name that `data` can be read from again, if there is one."""
    if not isinstance(data, str | os.PathLike) or data == STANDARD_INPUT or Path(data).is_fifo():
        return None
    return os.path.abspath(data) if os.path.exists(data) else str(data)


def _choose_name(data: Any, options: TrainOptions) -> str:
    return options.name or derive_model_name(_describe_source(data) or "data")


def _refuse_resuming(run_directory: Path | None, reason: str) -> InputError:
    return InputError(
        f"{run_directory} cannot be resumed: {reason}. "
        f"To train another model, omit {format_option('resume')} and {format_option('out')}."
    )


def find_run_to_resume(data: Any, options: TrainOptions) -> tuple[Path | None, RunMetadata | None]:
    """Return the directory that `options` point to, and the metadata of any run in it."""
    directory = Path(options.out) if options.out else None
    if directory:
        run_lock.validate_output_directory(directory, resume=options.resume)
    elif options.resume and options.init_from:
        base_directory = Path(options.init_from)
        directory = run_lock.find_latest_run(options.name or read_metadata(base_directory).name)
        if directory and directory.resolve() == base_directory.resolve():
            directory = None
    elif options.resume:
        directory = run_lock.find_latest_run(
            _choose_name(_apply_default_data(data, options), options)
        )
    if directory is None or is_empty_directory(directory):
        return directory, None
    return directory, read_metadata(directory)


def _record_options(options: TrainOptions) -> dict[str, Any]:
    """Return the options that a run stores, with paths that do not depend on the directory."""
    return {
        name: _describe_source(value) if name in _PATH_OPTIONS else value
        for name, value in options.get_explicit_values().items()
        if name not in _TRANSIENT_OPTIONS
    }


def _merge_options(
    previous: RunMetadata, options: TrainOptions, directory: Path | None
) -> TrainOptions:
    """Return the run's own options, overridden by those that may change."""
    if reason := base_run.find_architecture_conflict(previous, options):
        raise _refuse_resuming(directory, reason)
    if options.seed not in (None, seed := previous.options.get("seed", 0)):
        reason = f"it was trained with {format_option('seed', seed)}, not {options.seed}"
        raise _refuse_resuming(directory, reason)
    if _describe_source(options.init_from) not in (None, previous.options.get("init_from")):
        raise _refuse_resuming(directory, f"it did not start from {options.init_from}")
    return TrainOptions.from_keywords(previous.options | options.get_explicit_values())


def _find_base_flow(
    options: TrainOptions, inputs: InMemoryInputs, *, is_resumed: bool
) -> Flow | None:
    """A resumed run can do without its base, whose weights are in the checkpoint."""
    if inputs.base or not options.init_from:
        return inputs.base
    if is_resumed and not os.path.exists(options.init_from):
        return None
    return base_run.load_base_flow(options)


def resolve_run(
    data: Any,
    options: TrainOptions,
    directory: Path | None,
    previous: RunMetadata | None,
    inputs: InMemoryInputs,
) -> ResolvedRun:
    """Read the data, and choose the architecture or take that of the `previous` or the base run.

    Raises:
        InputError: If the data or the options do not fit that run.
    """
    if previous:
        options = _merge_options(previous, options, directory)
    base = _find_base_flow(options, inputs, is_resumed=bool(previous))
    if base and not previous:
        has_weights = inputs.sample_weight is not None
        options = base_run.inherit_options(base.metadata, options, has_weights=has_weights)
    origin = previous or (base.metadata if base else None)
    if origin and data is None and (data := origin.source) is None:
        location, adjective = (directory, "same") if previous else (options.init_from, "new")
        raise InputError(
            f"{location} was trained on data from Python or a pipe. Pass the {adjective} data."
        )
    data = _apply_default_data(data, options)
    splits = read_training_data(
        data,
        options,
        validation_data=inputs.validation_data,
        sample_weight=inputs.sample_weight,
        base_schema=origin.schema if origin and options.init_from else None,
    )
    if previous and (previous.fingerprint, previous.schema) != (splits.fingerprint, splits.schema):
        raise _refuse_resuming(directory, "it was trained on other data")
    choose_architecture = MODALITIES[splits.schema.kind].choose_architecture
    metadata = RunMetadata(
        name=options.name or (previous.name if previous else _choose_name(data, options)),
        schema=splits.schema,
        architecture=origin.architecture if origin else choose_architecture(splits, options),
        options=_record_options(options),
        source=_describe_source(data),
        fingerprint=splits.fingerprint,
    )
    return ResolvedRun(splits, options, metadata, base)


def read_resume_checkpoint(directory: Path, metadata: RunMetadata) -> Checkpoint | None:
    """Return the checkpoint to continue from, or None if the run has not trained yet.

    Raises:
        InputError: If training from there could replace the run's weights with worse ones.
    """
    checkpoint = read_checkpoint(directory, metadata)
    if not (directory / WEIGHTS_FILENAME).exists():
        return checkpoint
    if checkpoint is None:
        raise _refuse_resuming(directory, "it has trained weights but no checkpoint")
    finished = read_metadata(directory).metrics
    if finished and checkpoint.snapshot.state.best_step < finished["best_step"]:
        # The later checkpoints are lost, so the finished weights are the ones to beat.
        weights = load_run(directory).weights
        best_weights = checkpoint.snapshot.best_weights
        best_weights |= {key: weights[key] for key in best_weights}
        checkpoint.snapshot.state.best_step = finished["best_step"]
        checkpoint.snapshot.state.best_losses = []
    return checkpoint
