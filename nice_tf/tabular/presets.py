"""The presets for tables. One set of rules serves every table."""

from dataclasses import replace

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.splits import DataSplits
from nice_tf.models.architecture import OPTION_FIELDS, Architecture
from nice_tf.tabular.build_model import estimate_table_cost
from nice_tf.training import presets
from nice_tf.training.config import DeviceCapabilities, TrainingConfig

_MAX_SIZE_FOR_SPLINES, _MAX_SIZE_FOR_MIXING = 100, 256
_SMALL_ROW_COUNT, _MEDIUM_ROW_COUNT = 500, 5000
_MAX_STEPS, _MIN_EPOCH_COUNT = 3500, 30
"""The default budget is at most the larger of these."""
_ROWS_PER_COLUMN_WITHOUT_NOISE = 600


def choose_architecture(splits: DataSplits, options: TrainOptions) -> Architecture:
    """Return the preset's architecture, with the explicit `options` applied."""
    if options.preset in ("classic", "paper"):
        raise InputError(
            f"{format_option('preset', options.preset)} is for images. "
            f"For NICE on a table, use {format_option('transform', 'additive')}."
        )
    size, is_small = splits.schema.event_size, len(splits.train) < _SMALL_ROW_COUNT
    is_nice = options.transform == "additive"
    coupling_count = 2 if size == 1 or is_small else 6
    architecture = Architecture(
        transform="spline" if size <= _MAX_SIZE_FOR_SPLINES else "affine",
        latent="logistic" if is_nice else "normal",
        coupling_count=coupling_count * (2 if options.preset == "best" else 1),
        hidden_layer_count=2,
        hidden_units=64 if len(splits.train) < _MEDIUM_ROW_COUNT else 128,
        preprocessing="standardize" if is_nice else "marginals",
        activation="silu",
        use_mixing=not is_nice and size <= _MAX_SIZE_FOR_MIXING,
        masked_network_units=64 if is_small else 128,
    )
    architecture = replace(architecture, **presets.select_overrides(options, OPTION_FIELDS))
    presets.validate_parameter_count(estimate_table_cost(splits.schema, architecture))
    return architecture


def choose_training_config(
    splits: DataSplits,
    architecture: Architecture,
    options: TrainOptions,
    device: DeviceCapabilities,
) -> TrainingConfig:
    """Return the preset's settings for `device`, with the explicit `options` applied."""
    schema, row_count = splits.schema, len(splits.train)
    cost = estimate_table_cost(schema, architecture)
    config = presets.build_default_config(options, row_count, cost, batch_size=256, lr=6e-3)
    if options.max_seconds is None:
        steps = max(_MAX_STEPS, _MIN_EPOCH_COUNT * row_count // config.batch_size)
        steps *= 3 if options.preset == "best" else 1
        config = replace(config, max_steps=min(config.max_steps, steps))
    rows_per_column = row_count / schema.event_size
    config = replace(
        config,
        scale_lr_multiplier=1.0 if architecture.use_mixing else 0.02 / config.lr,
        activation_noise_stddev=0.5 * max(0, 1 - rows_per_column / _ROWS_PER_COLUMN_WITHOUT_NOISE),
        global_clipnorm=5.0,
        validation_interval=50 if row_count / config.batch_size < 25 else 100,
    )
    row_bytes = 9 * schema.shape[0]  # A float64 and its bool mask for each cell.
    config = presets.finalize_config(config, options, cost, device, row_bytes)
    return replace(config, use_xla=device.has_gpu or not config.is_short)
