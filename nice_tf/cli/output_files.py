"""Writing images, sampled rows and scores in the format that the output file's suffix names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nice_tf.cli.arguments import IMAGE_SUFFIXES, TABLE_SUFFIXES, validate_output_suffix
from nice_tf.data import writers
from nice_tf.data.column_names import match_column_names
from nice_tf.data.schema import ImageSchema, TableSchema
from nice_tf.data.source import Source, TableSource
from nice_tf.data.value_formats import escape_csv_formula
from nice_tf.images import image_grid
from nice_tf.tabular.frame_codec import format_date_columns


def write_images(path: Path, schema: ImageSchema, parts: Iterable[Any], count: int) -> None:
    """Write the `count` images in `parts`, which are not read until `path` is validated."""
    if validate_output_suffix(path, *IMAGE_SUFFIXES) == ".npy":
        writers.write_npy(path, parts, count)
    else:
        image_grid.validate_grid_size(count)
        image_grid.write_grid(path, np.concatenate(list(parts)), schema.maximum)


def write_rows(path: Path, schema: TableSchema, parts: Iterable[Any], count: int) -> None:
    """Write the `count` rows in `parts`, which are not read until `path` is validated."""
    has_text = any(column.is_text for column in schema.columns)
    suffixes = TABLE_SUFFIXES if has_text else (*TABLE_SUFFIXES, ".npy")
    suffix = validate_output_suffix(path, *suffixes)
    if suffix == ".npy":
        writers.write_npy(path, parts, count)
        return
    if has_text and suffix != ".parquet":
        parts = (format_date_columns(schema, frame) for frame in parts)
    writers.write_table(path, parts, header=schema.has_named_columns)


EXAMPLE_WRITERS: dict[str, Callable[..., None]] = {"images": write_images, "table": write_rows}


def write_scores(
    path: Path, frames: Iterator[pd.DataFrame], source: Source, keep: Sequence[str]
) -> None:
    """Write the `frames` of `iter_scores`, which has copied the columns `keep` from `source`.

    From one text file to another, those cells stay as written, so that they join with the input.
    All other text is escaped if a spreadsheet would run it.
    """
    suffix = path.suffix.lower()
    is_from_text = isinstance(source, TableSource) and source.heading is not None
    if not (keep and is_from_text and suffix != ".parquet"):
        writers.write_table(path, frames)
        return
    assert isinstance(source, TableSource)
    kept_names = match_column_names(keep, source.header, source.name)

    def format_frame(frame: pd.DataFrame) -> pd.DataFrame:
        text = frame.astype("str").fillna("")
        for name in frame.select_dtypes("str").columns.difference(kept_names):
            text[name] = text[name].map(escape_csv_formula)
        return text

    first_frame = next(frames)
    header = list(map(escape_csv_formula, first_frame.columns))
    dialect = replace(
        source, header=header, heading=[header], separator="\t" if suffix == ".tsv" else ","
    )
    writers.write_with_source_dialect(
        path, map(format_frame, chain([first_frame], frames)), dialect
    )
