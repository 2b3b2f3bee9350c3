"""The presets' models of images. Each follows from the data's size and values, never its name."""

import math
from dataclasses import replace

import numpy as np

from nice_tf.core import runtime
from nice_tf.core.options import TrainOptions
from nice_tf.data.splits import DataSplits
from nice_tf.images.build_bijectors import estimate_image_cost
from nice_tf.models.architecture import (
    OPTION_FIELDS,
    Architecture,
    count_squeeze_levels,
)
from nice_tf.training import presets

_MAX_WHITENING_SIZE = 4096
_SMALL_EVENT_SIZE, _SMALL_ROW_COUNT = 256, 5000
_STACK_OPTIONS = {"transform", "coupling", "mask_config"}
"""These describe a stack of couplings, which `best` then builds instead of a pyramid."""


def is_tiny_dataset(splits: DataSplits) -> bool:
    """Return whether the images are both few and small, so that compiling is most of a training."""
    return splits.schema.event_size < _SMALL_EVENT_SIZE and len(splits.train) < _SMALL_ROW_COUNT


def measure_foreground_fraction(splits: DataSplits) -> float:
    """Return the fraction of the pixel values that are neither the darkest nor the brightest."""
    pixels = splits.train.sample(500).x
    return float(np.mean((pixels > pixels.min()) & (pixels < pixels.max())))


def _are_photographs(splits: DataSplits) -> bool:
    """Photographs gain from whitening. Drawings, which are mostly black and white, lose."""
    return measure_foreground_fraction(splits) > 0.8


def _build_reference_architecture(preset: str, shape: tuple[int, ...]) -> Architecture:
    architecture = Architecture(
        coupling_count=4, hidden_layer_count=5, hidden_units=1000, data_dependent_init=False
    )
    if preset == "classic":
        return architecture
    if shape[2] == 1:
        return replace(architecture, preprocessing="unit")
    preprocessing = "zca" if math.prod(shape) <= _MAX_WHITENING_SIZE else "center"
    return replace(
        architecture, hidden_layer_count=4, hidden_units=2000, preprocessing=preprocessing
    )


def _build_pyramid_architecture(
    splits: DataSplits, options: TrainOptions, *, is_large: bool
) -> Architecture:
    are_photographs = _are_photographs(splits)
    fine_units = 256 if is_large else 96 if are_photographs else 64
    return Architecture(
        transform="pyramid",
        latent="normal",
        coupling_count=2 if is_large else 1,
        hidden_layer_count=1,
        hidden_units=96 if is_large else 32,
        is_convolutional=True,
        # A drawing is its outline, which the coarse scales lay out. A photograph is mostly texture.
        scan="wavefront" if are_photographs else "tiles",
        neighbor_count=28 if splits.schema.shape[2] > 1 else 40,
        fine_units=options.mid_dim or fine_units,
        fine_block_count=options.hidden or (4 if is_large or are_photographs else 3),
    )


def _build_fast_architecture(
    splits: DataSplits, options: TrainOptions, *, is_small: bool
) -> Architecture:
    shape, size = splits.schema.shape, splits.schema.event_size
    has_short_budget = (options.max_seconds or math.inf) < 100
    can_whiten = size <= _MAX_WHITENING_SIZE and len(splits.train) > size
    architecture = Architecture(
        coupling_count=6 if is_tiny_dataset(splits) else 8 if is_small or has_short_budget else 16,
        hidden_layer_count=2,
        hidden_units=64 if is_small else 128,
        partition="checkerboard",
        preprocessing="zca" if can_whiten and _are_photographs(splits) else "center",
    )
    is_custom = options.get_explicit_values().keys() & (OPTION_FIELDS.keys() - {"latent"})
    can_convolve = size >= _SMALL_EVENT_SIZE and count_squeeze_levels(shape)
    if is_custom or not can_convolve:
        return architecture
    # Convolutions gain likelihood soonest. Samples and inpainting also need what relates distant
    # pixels, which is the whitening or else many dense couplings.
    if architecture.preprocessing == "zca":
        return replace(
            architecture,
            coupling_count=0,
            local_coupling_count=8,
            local_units=48,
            has_pointwise_local_layers=True,
            local_partition_count=4,
        )
    local_count, dense_count = (4, 2) if has_short_budget else (2, architecture.coupling_count - 2)
    return replace(architecture, local_coupling_count=local_count, coupling_count=dense_count)


def _build_preset_architecture(splits: DataSplits, options: TrainOptions) -> Architecture:
    shape = splits.schema.shape
    if options.preset in ("classic", "paper"):
        return _build_reference_architecture(options.preset, shape)
    is_small = splits.schema.event_size < _SMALL_EVENT_SIZE or len(splits.train) < _SMALL_ROW_COUNT
    if options.preset == "best" and not options.get_explicit_values().keys() & _STACK_OPTIONS:
        return _build_pyramid_architecture(
            splits, options, is_large=runtime.has_gpu() and not is_small
        )
    architecture = _build_fast_architecture(splits, options, is_small=is_small)
    if options.preset != "best":
        return architecture
    architecture = replace(architecture, transform="affine", latent="normal", preprocessing="logit")
    if not count_squeeze_levels(shape):
        return architecture
    return replace(
        architecture,
        coupling_count=8 if is_small else 16,
        hidden_units=32 if is_small else 48,
        is_convolutional=True,
        use_mixing=True,
    )


def choose_architecture(splits: DataSplits, options: TrainOptions) -> Architecture:
    """Return the preset's architecture, with the explicit `options` applied."""
    architecture = _build_preset_architecture(splits, options)
    architecture = replace(architecture, **presets.select_overrides(options, OPTION_FIELDS))
    presets.validate_parameter_count(estimate_image_cost(architecture, splits.schema.shape))
    return architecture
