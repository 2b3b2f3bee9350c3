"""One training, from the data to the run directory, the report and the export."""

import contextvars
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf

from nice_tf.core import runtime
from nice_tf.core.console import log_to_console
from nice_tf.core.errors import InputError, SignalInterrupt, TrainingError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.flow import Flow, build_flow
from nice_tf.frontend.adapters import ADAPTERS
from nice_tf.keras.callbacks import adapt_callbacks, validate_callbacks
from nice_tf.modality import MODALITIES
from nice_tf.models import metrics
from nice_tf.models.trainable_model import TrainableModel
from nice_tf.serving.flow_export import validate_layout_compatibility
from nice_tf.storage.checkpoints import Checkpoint, CheckpointWriter
from nice_tf.storage.run_directory import save_run
from nice_tf.storage.run_lock import lock_run_directory
from nice_tf.storage.run_metadata import RunMetadata, serialize_definition, write_metadata
from nice_tf.storage.serialization import deserialize, serialize
from nice_tf.training.callbacks import Callback
from nice_tf.training.config import TrainingConfig
from nice_tf.training.objective import build_objective
from nice_tf.training.progress import MetricsWriter, ProgressLogger
from nice_tf.training.soap_adam import SoapAdam
from nice_tf.training.state import Snapshot, TrainingState
from nice_tf.training.strategy_context import StrategyContext
from nice_tf.training.trainer import Trainer
from nice_tf.workflow.finalization import finalize_flow
from nice_tf.workflow.initialization import build_initial_flow
from nice_tf.workflow.run_resolution import (
    InMemoryInputs,
    ResolvedRun,
    find_run_to_resume,
    read_resume_checkpoint,
    resolve_run,
)

logger = logging.getLogger(__name__)


class TrainingResult(NamedTuple):
    flow: Flow
    run_directory: Path | None
    export_directory: Path | None


def _broadcast_config(run: ResolvedRun, context: StrategyContext) -> TrainingConfig:
    """Return the chief's settings, since the workers' hardware may differ."""
    config = MODALITIES[run.splits.schema.kind].choose_training_config(
        run.splits, run.metadata.architecture, run.options, context.device
    )
    identity = [run.metadata.fingerprint, serialize_definition(run.metadata), run.options.seed]
    chief_identity, record = context.broadcast_json([identity, serialize(config)])
    if context.all_reduce_sum(np.array([float(chief_identity != identity)]))[0]:
        raise InputError("The workers differ in their data or options. Start them all alike.")
    return deserialize(record, TrainingConfig)


def _broadcast_checkpoint(
    checkpoint: Checkpoint | None, context: StrategyContext
) -> Checkpoint | None:
    state = context.broadcast_json(checkpoint and serialize(checkpoint.snapshot.state))
    if state is None:
        return None
    parts = [checkpoint.statistics, *checkpoint.snapshot[1:]] if checkpoint else [{}] * 4
    statistics, *arrays = map(context.broadcast_arrays, parts)
    return Checkpoint(statistics, Snapshot(deserialize(state, TrainingState), *arrays))


def _prepare_export_directory(run: ResolvedRun) -> Path:
    """Check it now, so that no training is spent on a model that cannot be published."""
    model_directory = Path(run.options.export_dir or "export", run.metadata.name)
    if not run.options.force:
        schema = run.metadata.schema
        validate_layout_compatibility(ADAPTERS[schema.kind].build_layout(schema), model_directory)
    model_directory.parent.mkdir(parents=True, exist_ok=True)
    return model_directory


def _log_summary(
    run: ResolvedRun, flow: Flow, config: TrainingConfig, context: StrategyContext
) -> None:
    splits = run.splits
    examples, details = MODALITIES[splits.schema.kind].describe_schema(splits.schema)
    weight_count = sum(w.shape.num_elements() for w in flow.model.trainable_weights.values())
    for line in (
        *splits.notes,
        f"{run.metadata.name}: {len(splits.train):,} {examples} to train on, "
        f"{len(splits.validation.x):,} to validate and {len(splits.test):,} to test.",
        *details,
        f"Model: {flow.model.describe_layers()}. {weight_count:,} weights in all. "
        f"Training on {context.describe_device()} in {config.precision}.",
    ):
        logger.info(line)


def _iter_standard_callbacks(
    run: ResolvedRun, flow: Flow, config: TrainingConfig, run_directory: Path | None
) -> Iterator[Callback]:
    convert_units = partial(metrics.convert_log_prob_units, flow.schema)
    yield ProgressLogger(convert_units, use_bar=not run.options.quiet and sys.stdout.isatty())
    if run_directory:
        yield MetricsWriter(convert_units, run_directory)
        yield CheckpointWriter(run_directory, run.metadata, flow.model.statistics)
        for create_callback in MODALITIES[flow.schema.kind].run_callbacks:
            yield create_callback(
                flow.schema,
                flow.predictor,
                run.splits.validation,
                config.sample_size,
                run_directory,
            )


def _run_trainer(
    run: ResolvedRun,
    flow: Flow,
    config: TrainingConfig,
    context: StrategyContext,
    checkpoint: Checkpoint | None,
    callbacks: Sequence[Any],
) -> TrainingState:
    """The trainer is local, because its compiled step holds hundreds of megabytes."""
    model, seed = cast(TrainableModel, flow.model), run.options.seed or 0
    multipliers = model.compute_lr_multipliers(
        config.scale_lr_multiplier, config.output_lr_multiplier
    )
    with context.strategy.scope():
        optimizer = SoapAdam(
            model.get_weight_groups(), config, multipliers, model.get_max_weight_decays()
        )
    objective = build_objective(flow.predictor, run.splits, config, seed)
    callbacks = adapt_callbacks(callbacks, optimizer, flow.distribution)
    trainer = Trainer(objective, optimizer, context, seed=seed, callbacks=callbacks)
    if checkpoint:
        trainer.restore(checkpoint.snapshot)
        logger.info(f"Resuming from step {trainer.state.step:,}.")
    elif run.options.resume:
        logger.info("There is no checkpoint to resume, so training starts from the beginning.")
    runtime.release_freed_memory()
    return trainer.train()


def _write_outputs(
    flow: Flow, run: ResolvedRun, run_directory: Path | None, model_directory: Path | None
) -> Path | None:
    """Write the run with its report, and the export. Return the export's directory."""
    # Both mostly wait for TensorFlow to build graphs on one core, so they run side by side.
    with ThreadPoolExecutor(1) as pool:
        report = None
        if run_directory:
            from nice_tf.report import write_report  # Matplotlib takes half a second to import.

            save_run(run_directory, flow.to_stored_model())
            write = partial(write_report, flow, run.splits, run_directory / "report.html")
            report = pool.submit(contextvars.copy_context().run, write)
        version = model_directory and flow.export(model_directory, force=run.options.force)
        if report:
            report.result()
    return version


def _explain_failure(error: BaseException, run_directory: Path | None) -> BaseException:
    """Add how to continue to a signal, or to an error of the disk or the device."""
    advice = ""
    if run_directory:
        advice = (
            f"\nThe last good checkpoint is kept. Continue with {format_option('resume', True)} "
            f"{format_option('out', str(run_directory))}"
        )
    if isinstance(error, SignalInterrupt):
        return SignalInterrupt(f"{error}{advice}", error.signal_number)
    cause = getattr(error, "message", str(error)).strip().partition("\n")[0]
    return TrainingError(f"Training stopped: {cause}{advice}")


def train(
    data: Any,
    options: TrainOptions,
    *,
    always_write: bool,
    strategy: tf.distribute.Strategy | None = None,
    callbacks: Sequence[Any] = (),
    inputs: InMemoryInputs | None = None,
) -> TrainingResult:
    """Train, and write the run directory, the report and the export.

    Args:
        data: What `fit` takes, or None for the preset's default or the resumed run's own.
        options: The user's options.
        always_write: Write a run and an export even if `options` name no directory for them.
        strategy: By default all local GPUs, or the cluster in `TF_CONFIG`.
        callbacks: Ours or Keras', called after the standard ones.
        inputs: The arguments of `fit` that `options` cannot hold.
    """
    validate_callbacks(callbacks)
    runtime.configure_malloc()
    context = StrategyContext(strategy)
    with ExitStack() as stack:
        stack.enter_context(runtime.skip_collecting_existing_objects())
        stack.enter_context(log_to_console(options.quiet or not context.is_chief))
        directory, previous = (
            find_run_to_resume(data, options) if context.is_chief else (None, None)
        )
        record = context.broadcast_json(previous and serialize(previous))
        metadata = record and deserialize(record, RunMetadata)
        run = resolve_run(data, options, directory, metadata, inputs or InMemoryInputs())
        config = _broadcast_config(run, context)
        model_directory, checkpoint = None, None
        should_export = (always_write or run.options.export_dir) and not run.options.no_export
        if context.is_chief and should_export:
            model_directory = _prepare_export_directory(run)
        if context.is_chief and (always_write or options.out or options.resume):
            lock = lock_run_directory(directory, run.metadata.name, resume=options.resume)
            directory = stack.enter_context(lock)
            checkpoint = read_resume_checkpoint(directory, run.metadata)
        checkpoint = _broadcast_checkpoint(checkpoint, context)
        try:
            flow = build_initial_flow(run, checkpoint, context)
            if directory:
                # A finished run keeps its metrics, and so stays usable, while it trains further.
                metadata = replace(previous or run.metadata, options=run.metadata.options)
                write_metadata(directory, metadata)
            _log_summary(run, flow, config, context)
            callbacks = [*_iter_standard_callbacks(run, flow, config, directory), *callbacks]
            state = _run_trainer(run, flow, config, context, checkpoint, callbacks)
            runtime.release_freed_memory()
            if context.device.replica_count > 1:  # An export must not hold mirrored variables.
                flow = build_flow(flow.to_stored_model())
            finalize_flow(run, flow, config, state)
            version = _write_outputs(flow, run, directory, model_directory)
        except (OSError, tf.errors.OpError, SignalInterrupt) as error:
            raise _explain_failure(error, directory) from error
        return TrainingResult(flow, directory, version)


def fit(
    data: Any = None,
    *,
    validation_data: Any = None,
    sample_weight: Any = None,
    callbacks: Sequence[Any] | None = None,
    strategy: tf.distribute.Strategy | None = None,
    **options: Any,
) -> Flow:
    """Train a flow. Nothing is written unless `out` or `export_dir` names a directory.

    Args:
        data: An array, `(images, labels)`, a DataFrame, a `tf.data.Dataset`, a path or a name.
        validation_data: Chooses the weights to keep and calibrates `quantile`, instead of a part
            of `data`. Anything that `data` may be, or `(x, labels or None, sample_weight)`.
        sample_weight: `[row_count]` numbers of at least 0. A row of weight 2 counts as two rows.
        callbacks: Keras callbacks, or instances of `nice_tf.training.callbacks.Callback`.
        strategy: By default all local GPUs, or the cluster in `TF_CONFIG`.
        **options: Those of `nice-tf train`. `init_from` may also be a `Flow`, which is unchanged.

    Raises:
        InputError: If the data or an option is invalid.
        TrainingError: If training cannot continue.
    """
    data = options.pop("dataset", data)
    if (validation := options.pop("validation", None)) is not None:
        if validation_data is not None:
            raise InputError("Pass `validation_data` or `validation`, not both.")
        validation_data = validation
    if isinstance(validation_data, str | os.PathLike):  # The run records it, for resuming.
        options["validation"], validation_data = validation_data, None
    base = options.get("init_from") if isinstance(options.get("init_from"), Flow) else None
    if base:
        options["init_from"] = f"<flow {base.metadata.name}>"
    return train(
        data,
        TrainOptions.from_keywords(options),
        always_write=False,
        strategy=strategy,
        callbacks=callbacks or (),
        inputs=InMemoryInputs(validation_data, sample_weight, base),
    ).flow
