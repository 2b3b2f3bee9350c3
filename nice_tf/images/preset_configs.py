"""The presets' training settings for images, from the data, the model and the device."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nice_tf.core.options import TrainOptions
from nice_tf.data.splits import DataSplits
from nice_tf.images.build_bijectors import estimate_image_cost
from nice_tf.images.preset_architectures import is_tiny_dataset, measure_foreground_fraction
from nice_tf.models.architecture import Architecture, Cost
from nice_tf.training import presets
from nice_tf.training.config import DeviceCapabilities, TrainingConfig

_MIN_FLOPS_FOR_BFLOAT16 = 1e12
"""A shorter run saves less than the three seconds that compiling for bfloat16 adds."""
_MIN_FLOPS_FOR_XLA = 5e10
"""A short run with fewer takes less time than compiling it."""
_SPARSE_FOREGROUND = 0.2
"""The fraction of the pixels that thin strokes cover."""
_MIN_IMPROVEMENT = 0.002
"""In nats a value, over a doubling of the steps."""
_TRAINING_ROWS_PER_VALIDATION_ROW = 7
"""A training row costs three times as much, so validation takes about 5% of the time."""


class _Hyperparameters(NamedTuple):
    """A model's defaults. The two budgets apply where the user sets none."""

    batch_size: int
    lr: float
    max_steps: int = presets.MAX_STEPS
    flop_budget: float | None = None
    validation_interval: int = 200


def _count_flops(config: TrainingConfig, cost: Cost) -> int:
    return config.max_steps * config.batch_size * cost.training_flops


def _outputs_pixels(architecture: Architecture) -> bool:
    return architecture.transform == "additive" and architecture.preprocessing == "center"


def _choose_pyramid_hyperparameters(
    splits: DataSplits, architecture: Architecture, *, has_gpu: bool
) -> _Hyperparameters:
    """Every pixel is an example for the networks, so a batch has a fixed number of pixels."""
    pixel_count = math.prod(splits.schema.shape[:2])
    batch_pixel_count, flop_budget = (
        (8192, 4e13) if architecture.scan == "wavefront" else (12_544, 2.2e13)
    )
    if has_gpu:
        batch_pixel_count, flop_budget = 65_536, 2e15
    batch_size = int(np.clip(batch_pixel_count // pixel_count, 2, 128))
    lr = 2e-3 if has_gpu else 3e-3
    return _Hyperparameters(batch_size, lr, flop_budget=flop_budget, validation_interval=500)


def _choose_local_hyperparameters(
    splits: DataSplits, architecture: Architecture, lr: float
) -> _Hyperparameters:
    """Images take longer to learn the more of them is foreground."""
    length = np.clip((measure_foreground_fraction(splits) / _SPARSE_FOREGROUND) ** 2, 1, 4)
    is_mostly_local = architecture.local_coupling_count > architecture.coupling_count
    flop_budget = 7e12 if architecture.preprocessing == "zca" else None
    return _Hyperparameters(32 if is_mostly_local else 128, lr, round(2000 * length), flop_budget)


def _choose_hyperparameters(
    splits: DataSplits, architecture: Architecture, *, has_gpu: bool
) -> _Hyperparameters:
    if architecture.is_pyramid:
        return _choose_pyramid_hyperparameters(splits, architecture, has_gpu=has_gpu)
    if architecture.is_convolutional:
        return _Hyperparameters(64, 3e-3)
    lr = 6e-3 if _outputs_pixels(architecture) else 1e-3
    if architecture.local_coupling_count:
        lr = max(lr, 3e-3)
        if has_gpu:
            return _Hyperparameters(256, lr, max_steps=10_000, flop_budget=2e14)
        return _choose_local_hyperparameters(splits, architecture, lr)
    if architecture.transform == "additive" and is_tiny_dataset(splits):
        return _Hyperparameters(128, 2 * lr, max_steps=1000)
    return _Hyperparameters(256, lr)


def _build_preset_config(
    splits: DataSplits,
    architecture: Architecture,
    options: TrainOptions,
    cost: Cost,
    *,
    has_gpu: bool,
) -> TrainingConfig:
    row_count = len(splits.train)
    if options.preset == "classic":
        return TrainingConfig(max_steps=20_000)
    if options.preset == "paper":
        steps = 1500 * math.ceil(row_count / (options.batch_size or 200))
        return TrainingConfig(batch_size=200, max_steps=min(steps, presets.MAX_STEPS), beta_2=0.99)
    defaults = _choose_hyperparameters(splits, architecture, has_gpu=has_gpu)
    config = presets.build_default_config(
        options,
        row_count,
        cost,
        batch_size=defaults.batch_size,
        lr=defaults.lr,
        flop_budget=defaults.flop_budget,
    )
    if options.max_seconds is None:
        config = replace(config, max_steps=min(config.max_steps, defaults.max_steps))
    # After whitening or mixing, the scales start close to their final values.
    is_decorrelated = architecture.use_mixing or architecture.preprocessing == "zca"
    has_short_epochs = row_count / config.batch_size < 100
    validation_interval = max(
        defaults.validation_interval // (4 if has_short_epochs else 1),
        _TRAINING_ROWS_PER_VALIDATION_ROW * len(splits.validation.x) // config.batch_size,
    )
    return replace(
        config,
        min_improvement=_MIN_IMPROVEMENT * splits.schema.event_size,
        scale_lr_multiplier=1.0 if is_decorrelated else 0.02 / defaults.lr,
        output_lr_multiplier=0.33 if _outputs_pixels(architecture) else None,
        beta_1=0.85 if _outputs_pixels(architecture) else 0.9,
        global_clipnorm=None if architecture.transform == "additive" else 5.0,
        validation_interval=validation_interval,
    )


def choose_training_config(
    splits: DataSplits,
    architecture: Architecture,
    options: TrainOptions,
    device: DeviceCapabilities,
) -> TrainingConfig:
    """Return the preset's settings for `device`, with the explicit `options` applied."""
    schema, cost = splits.schema, estimate_image_cost(architecture, splits.schema.shape)
    config = _build_preset_config(splits, architecture, options, cost, has_gpu=device.has_gpu)
    flops = _count_flops(config, cost)
    is_faster = device.has_gpu or architecture.is_convolutional or flops > _MIN_FLOPS_FOR_BFLOAT16
    pixel_bytes = np.dtype(schema.storage_dtype).itemsize
    # bfloat16 has eight significant bits: all of a byte, but not of a deeper pixel, nor of a
    # convolution's output that has to predict a pixel to within a gray level.
    predicts_pixels = architecture.is_pyramid or architecture.local_coupling_count > 0
    is_precise_enough = pixel_bytes == 1 and not predicts_pixels
    use_bfloat16 = device.has_fast_bfloat16 and is_faster and is_precise_enough
    config = replace(config, precision="bfloat16" if use_bfloat16 else "float32")
    config = presets.finalize_config(config, options, cost, device, pixel_bytes * schema.event_size)
    if architecture.is_pyramid or architecture.has_pointwise_local_layers:
        gains_from_xla = not config.is_short
    elif architecture.has_convolutions:
        gains_from_xla = False
    else:  # bfloat16 needs XLA.
        is_compiling_slower = config.is_short and _count_flops(config, cost) < _MIN_FLOPS_FOR_XLA
        gains_from_xla = config.precision == "bfloat16" or not is_compiling_slower
    return replace(config, use_xla=device.has_gpu or gains_from_xla)
