"""Writing images and sampled rows in the format that the output file's suffix names."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nice_tf.cli.arguments import IMAGE_SUFFIXES, TABLE_SUFFIXES, validate_output_suffix
from nice_tf.data import writers
from nice_tf.data.schema import ImageSchema, Schema, TableSchema
from nice_tf.images import image_grid
from nice_tf.tabular.frame_codec import format_date_columns


def _write_images(path: Path, schema: ImageSchema, parts: Iterable[Any], count: int) -> None:
    if validate_output_suffix(path, *IMAGE_SUFFIXES) == ".npy":
        writers.write_npy(path, parts, count)
    else:
        image_grid.validate_grid_size(count)
        image_grid.write_grid(path, np.concatenate(list(parts)), schema.maximum)


def _write_rows(path: Path, schema: TableSchema, parts: Iterable[Any], count: int) -> None:
    has_text = any(column.is_text for column in schema.columns)
    suffixes = TABLE_SUFFIXES if has_text else (*TABLE_SUFFIXES, ".npy")
    suffix = validate_output_suffix(path, *suffixes)
    if suffix == ".npy":
        writers.write_npy(path, parts, count)
        return
    if has_text and suffix != ".parquet":
        parts = (format_date_columns(schema, frame) for frame in parts)
    writers.write_table(path, parts, header=schema.has_named_columns)


_WRITERS: dict[str, Callable[..., None]] = {"images": _write_images, "table": _write_rows}


def write_examples(path: Path, schema: Schema, parts: Iterable[Any], count: int) -> None:
    """Write images or rows to `path`.

    Args:
        path: The output file. `InputError` is raised if its format cannot hold the examples.
        schema: The schema of the examples.
        parts: Arrays or DataFrames, which are not read until `path` has been validated.
        count: The total number of examples in `parts`.
    """
    _WRITERS[schema.kind](path, schema, parts, count)
