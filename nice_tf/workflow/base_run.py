"""The run that `init_from` names, and the options that a training inherits from it."""

from pathlib import Path

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.flow import Flow, load
from nice_tf.models.architecture import OPTION_FIELDS
from nice_tf.storage.run_metadata import RunMetadata
from nice_tf.tabular.legacy import find_training_obstacle

_INHERITED_OPTIONS = (
    *("preset", "seed", "condition", "image_size", "test_share", "weight", "na", "data_dir"),
    *("encoding", "sheet", "header", "decimal", "date_format", "min_year", "bit_depth"),
)
"""Not the budget, the optimizer's settings or any output directory."""


def find_architecture_conflict(metadata: RunMetadata, options: TrainOptions) -> str | None:
    """Return why the model of `metadata` cannot train under `options`, or None if it can."""
    if reason := find_training_obstacle(metadata.architecture):
        return reason
    explicit = options.get_explicit_values()
    fixed = {"preset": metadata.options.get("preset", "fast")}
    fixed |= {name: getattr(metadata.architecture, field) for name, field in OPTION_FIELDS.items()}
    for name, value in fixed.items():
        if explicit.get(name, value) != value:
            return f"it was trained with {format_option(name, value)}, not {explicit[name]}"
    return None


def _make_error(options: TrainOptions, reason: str) -> InputError:
    return InputError(f"{format_option('init_from', options.init_from)} cannot be used: {reason}")


def load_base_flow(options: TrainOptions) -> Flow:
    """Open the run `options.init_from`. Raises `InputError` unless it is a finished run."""
    try:
        return load(Path(options.init_from or ""))
    except InputError as error:
        raise _make_error(options, str(error)) from error


def inherit_options(base: RunMetadata, options: TrainOptions, *, has_weights: bool) -> TrainOptions:
    """Return `options`, with the name of `base` and its settings for reading data as defaults.

    Args:
        base: The run to start from.
        options: The user's options.
        has_weights: Whether `sample_weight` takes the place of a weight column.

    Raises:
        InputError: If `base` cannot be trained, or `options` ask for another architecture.
    """
    if reason := find_architecture_conflict(base, options):
        raise _make_error(options, f"{reason}. Omit it to train a new model.")
    inherited = {name: base.options.get(name) for name in _INHERITED_OPTIONS}
    inherited |= {"name": base.name} | ({"weight": None} if has_weights else {})
    return TrainOptions.from_keywords(inherited | options.get_explicit_values())
