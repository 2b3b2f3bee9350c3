"""Converting parsed arguments to library values, and the checks that argparse cannot make."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from nice_tf.core.errors import InputError
from nice_tf.core.options import ReadOptions

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
IMAGE_SUFFIXES = (".png", ".npy")


def collect_options(arguments: Namespace, options_class: type[ReadOptions]) -> dict[str, Any]:
    """Return the fields of `options_class` that have a value in `arguments`, by name."""
    values = {field.name: getattr(arguments, field.name, None) for field in fields(options_class)}
    return {name: value for name, value in values.items() if value is not None}


def parse_given(arguments: Namespace) -> dict[str, str]:
    """Return the `NAME=VALUE` pairs of `--given` as a dict."""
    pairs = arguments.given or ()
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--given takes NAME=VALUE, such as label=3; got {pair!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


def validate_output_suffix(path: Path, *suffixes: str) -> str:
    """Return the lowercase suffix of the output file `path`, which must be one of `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes or path.is_dir():
        raise InputError(f"--out must be a file that ends in {' or '.join(suffixes)}; got {path}.")
    return suffix


def validate_output_is_no_input(arguments: Namespace, training_source: str | None) -> None:
    """Raise `InputError` if `--out` would replace an input or the run's `training_source`."""
    output_path: Path | None = getattr(arguments, "out", None)
    if output_path is None or not output_path.exists():
        return
    inputs = [getattr(arguments, name, None) for name in ("input", "mask", "dataset")]
    is_part = output_path.suffix.lower() in (".png", ".parquet")  # A directory holds these.
    for input_path in map(Path, filter(None, [training_source, *inputs])):
        is_in_directory = is_part and output_path.resolve().is_relative_to(input_path.resolve())
        if input_path.exists() and (is_in_directory or output_path.samefile(input_path)):
            raise InputError(f"--out {output_path} would replace an input. Choose another file.")
