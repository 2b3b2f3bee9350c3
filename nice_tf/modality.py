"""What differs between images and tables, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.row_weights import attach_sample_weight, attach_weight_column
from nice_tf.data.schema import Schema
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.data.source import InputChunk, Source
from nice_tf.data.source_dispatch import open_source
from nice_tf.data.splits import DataSplits
from nice_tf.data.validation_data import read_validation_data
from nice_tf.images import inputs as image_inputs
from nice_tf.images import model as image_model
from nice_tf.images import preset_architectures, preset_configs
from nice_tf.images import statistics as image_statistics
from nice_tf.images import warm_start as image_warm_start
from nice_tf.images.sample_writer import SampleWriter
from nice_tf.models.architecture import Architecture
from nice_tf.models.flow_model import Arrays, FlowModel
from nice_tf.storage.run_metadata import read_metadata
from nice_tf.tabular import build_model as table_model
from nice_tf.tabular import inputs as table_inputs
from nice_tf.tabular import presets as table_presets
from nice_tf.tabular import statistics as table_statistics
from nice_tf.tabular import warm_start as table_warm_start
from nice_tf.training.callbacks import Callback
from nice_tf.training.config import TrainingConfig


@dataclass(frozen=True, kw_only=True)
class Modality:
    """The functions of `nice_tf.images` or `nice_tf.tabular`, which document their arguments."""

    read_splits: Callable[..., DataSplits]
    open_input: Callable[..., Source]
    iter_input_chunks: Callable[..., Iterator[InputChunk]]
    describe_schema: Callable[..., tuple[str, list[str]]]
    choose_architecture: Callable[[DataSplits, TrainOptions], Architecture]
    choose_training_config: Callable[..., TrainingConfig]
    fit_statistics: Callable[[DataSplits, Architecture, int], Arrays]
    transfer_statistics: Callable[[FlowModel, DataSplits, int], Arrays]
    transfer_weights: Callable[[FlowModel, FlowModel], Arrays]
    build_model: Callable[..., FlowModel]
    run_callbacks: Sequence[Callable[..., Callback]] = ()


MODALITIES = {
    "images": Modality(
        read_splits=image_inputs.read_splits,
        open_input=image_inputs.open_input,
        iter_input_chunks=image_inputs.iter_input_chunks,
        describe_schema=image_inputs.describe_schema,
        choose_architecture=preset_architectures.choose_architecture,
        choose_training_config=preset_configs.choose_training_config,
        fit_statistics=image_statistics.fit_statistics,
        transfer_statistics=image_warm_start.transfer_statistics,
        transfer_weights=image_warm_start.transfer_weights,
        build_model=image_model.build_model,
        run_callbacks=(SampleWriter,),
    ),
    "table": Modality(
        read_splits=table_inputs.read_splits,
        open_input=table_inputs.open_input,
        iter_input_chunks=table_inputs.iter_input_chunks,
        describe_schema=table_inputs.describe_schema,
        choose_architecture=table_presets.choose_architecture,
        choose_training_config=table_presets.choose_training_config,
        fit_statistics=table_statistics.fit_statistics,
        transfer_statistics=table_warm_start.transfer_statistics,
        transfer_weights=table_warm_start.transfer_weights,
        build_model=table_model.build_model,
    ),
}
"""By the `kind` of a schema or a source."""


def _read_validation_data(
    schema: Schema, *, data: Any, options: TrainOptions, notes: list[str]
) -> ShuffledRowStore:
    modality = MODALITIES[schema.kind]
    try:
        return read_validation_data(
            schema,
            data,
            options,
            open_input=modality.open_input,
            iter_input_chunks=modality.iter_input_chunks,
            notes=notes,
        )
    except InputError as error:
        raise InputError(f"The validation data cannot be used. {error}") from error


def read_training_data(
    data: Any,
    options: TrainOptions,
    *,
    validation_data: Any = None,
    sample_weight: Any = None,
    base_schema: Schema | None = None,
) -> DataSplits:
    """Open what `fit` takes, infer its schema, and split its rows.

    Args:
        data: The training data.
        options: The user's options.
        validation_data: Takes precedence over `options.validation`.
        sample_weight: `[row_count]` weights, instead of `options.weight`.
        base_schema: The schema to extend. By default that of the run `options.init_from`, if any.
    """
    if options.init_from and not base_schema:
        base_schema = read_metadata(Path(options.init_from)).schema
    known_names = []
    if base_schema and base_schema.kind == "table" and base_schema.has_named_columns:
        known_names = base_schema.names
    source = open_source(data, options, resize_shape=options.resize_shape, known_names=known_names)
    if base_schema and base_schema.kind != source.kind:
        raise InputError(
            f"The model of {format_option('init_from')} is of the kind {base_schema.kind!r}, but "
            f"{source.name} is of the kind {source.kind!r}."
        )
    if sample_weight is not None and options.weight:
        raise InputError(
            f"Pass `sample_weight` or {format_option('weight', options.weight)}, not both."
        )
    if sample_weight is not None:
        source = attach_sample_weight(source, sample_weight)
    elif options.weight:
        source = attach_weight_column(source, options.weight, options)
    read_validation = None
    validation_data = options.validation if validation_data is None else validation_data
    if validation_data is not None:
        read_validation = partial(
            _read_validation_data, data=validation_data, options=options, notes=source.notes
        )
    return MODALITIES[source.kind].read_splits(source, options, read_validation, base_schema)
