"""Reading what `fit` takes."""

from functools import partial
from typing import Any

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.row_weights import attach_sample_weight, attach_weight_column
from nice_tf.data.schema import Schema
from nice_tf.data.source_dispatch import open_source
from nice_tf.data.splits import DataSplits
from nice_tf.modality.registry import MODALITIES
from nice_tf.modality.validation_data import read_validation_data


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
        base_schema: The schema to extend, which is that of the run `options.init_from`.
    """
    known_names = MODALITIES[base_schema.kind].list_known_names(base_schema) if base_schema else ()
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
            read_validation_data, data=validation_data, options=options, notes=source.notes
        )
    return MODALITIES[source.kind].read_splits(source, options, read_validation, base_schema)
