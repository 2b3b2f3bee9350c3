"""The rules that all presets have in common. They depend on the data's size, never its name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.models.architecture import Cost
from nice_tf.training.config import OPTION_FIELDS, DeviceCapabilities, TrainingConfig

MAX_STEPS = 2**31 - 1

_FLOP_BUDGETS = {"fast": 2.6e13, "best": 8.0e13}
"""What a default run may spend on the networks' matrix products."""
_MAX_BYTES_PER_CALL = 2**26


def select_overrides(options: TrainOptions, fields: Mapping[str, str]) -> dict[str, Any]:
    """Return the explicit `options` that `fields` maps to a field, by field name."""
    explicit = options.get_explicit_values()
    return {field: explicit[option] for option, field in fields.items() if option in explicit}


def validate_parameter_count(cost: Cost) -> None:
    """Raise `InputError` if a model of this `cost` is past the limit."""
    if cost.parameter_count > limits.MAX_PARAMETER_COUNT:
        raise InputError(
            f"This model would have {cost.parameter_count:,} weights; the limit is "
            f"{limits.MAX_PARAMETER_COUNT:,}. Lower {format_option('mid_dim')}, "
            f"{format_option('hidden')} or {format_option('coupling')}."
        )


def build_default_config(
    options: TrainOptions,
    row_count: int,
    cost: Cost,
    *,
    batch_size: int,
    lr: float,
    flop_budget: float | None = None,
) -> TrainingConfig:
    """Return the settings of `fast` and `best` that images and tables have in common.

    Args:
        options: The user's options, of which the preset and the budgets are read.
        row_count: The number of training rows.
        cost: The size of the model.
        batch_size: The default batch size.
        lr: The default learning rate.
        flop_budget: What the run may spend on the networks' products. By default the preset's.
    """
    preset = options.preset or "fast"
    batch_size = options.batch_size or min(row_count, batch_size)
    steps_per_epoch = row_count / batch_size
    steps = max(100 * steps_per_epoch, min(1500, 400 * steps_per_epoch))
    steps *= 3 if preset == "best" else 1
    if options.max_seconds is None:
        affordable_steps = (flop_budget or _FLOP_BUDGETS[preset]) / (
            batch_size * cost.training_flops
        )
        steps = min(steps, max(300, affordable_steps), 60_000 if preset == "best" else 20_000)
    return TrainingConfig(
        batch_size=batch_size,
        max_steps=round(min(steps, MAX_STEPS)),
        lr=lr,
        beta_2=0.95,
        epsilon=1e-8,
        # The weights decay over a fixed number of epochs, so a small data set is regularized more.
        weight_decay=min(0.02, 1 / (20 * steps_per_epoch)) / lr,
        use_preconditioner=True,
        use_lr_decay=True,
        use_ema=True,
        early_stopping_steps=round(50 * steps_per_epoch),
    )


def finalize_config(
    config: TrainingConfig,
    options: TrainOptions,
    cost: Cost,
    device: DeviceCapabilities,
    row_bytes: int,
) -> TrainingConfig:
    """Apply the user's options to a preset's `config`, and fit its batches to the device.

    Raises:
        InputError: If a batch would hold too many activations.
    """
    config = replace(config, **select_overrides(options, OPTION_FIELDS))
    batch_size = -(-config.batch_size // device.replica_count) * device.replica_count
    if (activation_count := batch_size * cost.activation_count) > limits.MAX_ACTIVATION_COUNT:
        raise InputError(
            f"A batch of {batch_size:,} would hold {activation_count:,} activations; the limit is "
            f"{limits.MAX_ACTIVATION_COUNT:,}. Lower {format_option('batch_size')}."
        )
    # A call takes well under a second.
    is_large = batch_size * cost.multiplication_count > 2e7
    steps_per_call = 50 if device.has_gpu else 10 if is_large else 25
    steps_per_call = max(1, min(steps_per_call, _MAX_BYTES_PER_CALL // (batch_size * row_bytes)))
    return replace(config, batch_size=batch_size, steps_per_call=steps_per_call)
