"""The options of the command line and of `fit`, and their validation. Imports no TensorFlow."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option

COLUMN_KINDS = ("continuous", "whole", "category", "date")
MASK_NAMES = (
    *("top", "bottom", "left", "right", "even", "odd"),
    *("middle_rows", "middle_columns", "random_75", "random_90"),
)
INPAINTING_METHODS = ("latent", "paper")
_MODEL_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def validate_range(name: str, value: Any, minimum: float, maximum: float) -> None:
    """Raise `InputError` unless the option `name` has a `value` from `minimum` to `maximum`.

    The value must be an integer if `minimum` is one.
    """
    is_integer = isinstance(minimum, int)
    is_number = isinstance(value, numbers.Integral if is_integer else numbers.Real)
    if not is_number or not minimum <= value <= maximum:
        raise InputError(
            f"{format_option(name)} must be {'an integer' if is_integer else 'a number'} "
            f"from {minimum:,} to {maximum:,}; got {value!r}."
        )


def validate_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    """Raise `InputError` unless the option `name` has a `value` among `choices`."""
    if value not in choices:
        raise InputError(
            f"{format_option(name)} must be one of {', '.join(choices)}; got {value!r}."
        )


def validate_model_name(name: str) -> None:
    """Raise `InputError` unless `name` is safe in a path and in a URL."""
    if not _MODEL_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"{name!r} is not a valid model name. Use up to 100 letters, digits, '.', '_' and '-', "
            "starting with a letter or a digit."
        )


def _define_option(help_text: str, default: Any = None, **rules: Any) -> Any:
    """Return a field that is also a command-line option. `rules` holds `range` or `choices`."""
    return field(default=default, metadata={"help": help_text, **rules})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read data where the file does not say."""

    data_dir: str | None = _define_option("where TFDS keeps its data")
    encoding: str | None = _define_option("a text file's encoding (default: UTF-8)")
    sheet: str | None = _define_option("the name of a workbook's sheet")
    header: str | None = _define_option("whether a table has a header", choices=("yes", "no"))
    totals_row: str | None = _define_option(
        "whether the last row holds totals, and is skipped", choices=("yes", "no")
    )
    decimal: str | None = _define_option("a CSV file's decimal mark", choices=("point", "comma"))
    date_format: str | None = _define_option("the format of dates, such as %d/%m/%Y")
    min_year: int | None = _define_option(
        "the earliest year that a two-digit year stands for", range=(1000, 9900)
    )
    bit_depth: str | None = _define_option(
        "8 scales 16-bit image files to 8 bits (default: keep)", choices=("keep", "8")
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value, rules = getattr(self, option.name), option.metadata
            if value is None:
                continue
            if "range" in rules:
                validate_range(option.name, value, *rules["range"])
                object.__setattr__(self, option.name, type(rules["range"][0])(value))
            if "choices" in rules:
                validate_choice(option.name, value, rules["choices"])
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{format_option('encoding')} must name a text encoding, such as cp1252 or utf-16; "
                f"got {self.encoding!r}."
            ) from error

    def get_fallbacks(self) -> ReadOptions:
        """Return the options that apply only where a file is ambiguous."""
        return ReadOptions()

    @staticmethod
    def from_stored(options: Mapping[str, Any]) -> ReadOptions:
        """Return the reader options that a run with these training `options` starts with."""
        stored = ReadOptions(**{item.name: options.get(item.name) for item in fields(ReadOptions)})
        return _RunReadOptions(data_dir=stored.data_dir, bit_depth=stored.bit_depth, stored=stored)


@dataclass(frozen=True, kw_only=True)
class _RunReadOptions(ReadOptions):
    """The options of a trained run.

    Those of training are only fallbacks, since a later file may have been saved another way.
    """

    stored: ReadOptions

    def get_fallbacks(self) -> ReadOptions:
        return self.stored


@dataclass(frozen=True, kw_only=True)
class TrainOptions(ReadOptions):
    """The options of `train` and `fit`. What is left as None comes from the preset and the data."""

    preset: str | None = _define_option(
        "the model and its training settings (default: fast)",
        choices=("fast", "best", "classic", "paper"),
    )
    max_seconds: float | None = _define_option("a budget for the training loop", range=(0.01, 1e9))
    max_iter: int | None = _define_option("a budget of steps", range=(1, 2**31 - 1))
    seed: int | None = _define_option(
        "for the split, weights and noise (default: 0)", range=(0, limits.MAX_SEED)
    )

    name: str | None = _define_option(
        "the model's name (default: the data set's, or the initial run's)"
    )
    out: str | None = _define_option(
        "the run directory (default: runs/NAME, then runs/NAME-2, ...)"
    )
    export_dir: str | None = _define_option("where to publish NAME/VERSION (default: export)")
    resume: bool = _define_option(
        "continue the run in --out, or else the newest of this name", False
    )
    init_from: str | None = _define_option(
        "a run whose weights to start from, on new data with the same columns"
    )
    no_export: bool = _define_option("train without publishing", False)
    force: bool = _define_option(
        "publish even if the signatures differ from the last version's", False
    )
    quiet: bool = _define_option("show no progress", False)

    condition: tuple[str, ...] = _define_option(
        "columns to condition on, or `label` for images", ()
    )
    drop: tuple[str, ...] = _define_option("columns to leave out", ())
    kind: tuple[str, ...] = _define_option(
        f"COLUMN=KIND, where KIND is one of {', '.join(COLUMN_KINDS)}", ()
    )
    na: str | None = _define_option(
        "what NA and the like are in a text column (default: missing, unless beside codes)",
        choices=("missing", "category"),
    )
    image_size: str | None = _define_option("resize images to N x N, or to HEIGHTxWIDTH")
    test_share: float | None = _define_option(
        "the fraction held out of a source with no test split (default: 0.1)", range=(0.0, 0.5)
    )
    validation: str | None = _define_option(
        "validation data, as for the training data (default: a part of that)"
    )
    weight: str | None = _define_option("a column of row weights, which is not modeled")

    transform: str | None = _define_option(
        "the couplings' map", choices=("additive", "affine", "spline")
    )
    latent: str | None = _define_option("the base distribution", choices=("logistic", "normal"))
    coupling: int | None = _define_option("the number of couplings", range=(1, 128))
    mid_dim: int | None = _define_option("units in a hidden layer", range=(1, 16_384))
    hidden: int | None = _define_option("hidden layers in a coupling", range=(1, 32))
    mask_config: int | None = _define_option(
        "1 moves the even positions first, 0 the odd", range=(0, 1)
    )

    batch_size: int | None = _define_option("rows in a step, over all devices", range=(1, 65_536))
    lr: float | None = _define_option("the learning rate", range=(1e-12, 1000.0))
    momentum: float | None = _define_option("Adam's beta 1", range=(0.0, 0.9999))
    decay: float | None = _define_option("Adam's beta 2", range=(0.0, 0.99999))
    precision: str | None = _define_option(
        "what the networks train in (default: bfloat16 where it pays)",
        choices=("float32", "bfloat16"),
    )
    sample_size: int | None = _define_option(
        "images in a grid of samples (default: 64)", range=(1, limits.MAX_GRID_IMAGE_COUNT)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is not None:
            validate_model_name(self.name)
        self.resize_shape, self.column_kinds  # noqa: B018 - both raise on an invalid value

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build options from Python values: also paths, one name for a list, a dict of kinds."""
        known = {option.name: option for option in fields(cls)}
        values = {}
        for name, value in keywords.items():
            if name not in known:
                raise InputError(f"There is no option {name!r}. There are: {', '.join(known)}.")
            if value is None:
                continue
            if isinstance(value, Mapping):
                value = [f"{key}={item}" for key, item in value.items()]
            if known[name].default == ():
                value = (value,) if isinstance(value, str) else tuple(map(str, value))
            elif name == "image_size" and isinstance(value, tuple | list):
                value = "x".join(map(str, value))
            elif known[name].type == str | None:
                value = str(value)
            values[name] = value
        return cls(**values)

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, by name."""
        values = {option.name: (getattr(self, option.name), option) for option in fields(self)}
        return {name: value for name, (value, option) in values.items() if value != option.default}

    @property
    def resize_shape(self) -> tuple[int, int] | None:
        """`image_size` as `(height, width)`."""
        if self.image_size is None:
            return None
        sides = re.fullmatch(r"([1-9][0-9]{0,5})(?:[xX]([1-9][0-9]{0,5}))?", self.image_size)
        height, width = (int(sides[1]), int(sides[2] or sides[1])) if sides else (0, 0)
        if not 0 < height * width <= limits.MAX_IMAGE_VALUE_COUNT:
            raise InputError(
                f"{format_option('image_size')} must be like 32 or 24x32, with at most "
                f"{limits.MAX_IMAGE_VALUE_COUNT:,} pixels; got {self.image_size!r}."
            )
        return height, width

    @property
    def column_kinds(self) -> dict[str, str]:
        """`kind` as a dict from column name to kind."""
        kinds = {name: kind for name, _, kind in (text.rpartition("=") for text in self.kind)}
        for name, kind in kinds.items():
            if not name or kind not in COLUMN_KINDS:
                raise InputError(
                    f"{format_option('kind')} takes COLUMN=KIND, where KIND is one of "
                    f"{', '.join(COLUMN_KINDS)}; got column {name!r} and kind {kind!r}."
                )
        return kinds
