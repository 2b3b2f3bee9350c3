"""Weights of training rows, from an array or from a column. Only their ratios matter."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.limits import MAX_MAGNITUDE
from nice_tf.core.options import ReadOptions
from nice_tf.data.column_names import match_column_names
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.source import FrameFactory, ImageChunk, Source, TableSource

WEIGHT_KEY = "\0weight"
"""The label of the weights in a frame of raw cells. It is in no header."""


def _is_valid_weight(weights: np.ndarray) -> np.ndarray:
    return (weights >= 0) & (weights <= MAX_MAGNITUDE)


def convert_weights(values: Any, description: str) -> np.ndarray:
    """Return float64 `[row_count]` weights, or raise an `InputError` that names `description`."""
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{description} must be an array of numbers ({error}).") from error
    if weights.ndim != 1:
        raise InputError(f"{description} must have shape [row_count]; got {weights.shape}.")
    if len(indices := np.flatnonzero(~_is_valid_weight(weights))):
        raise InputError(
            f"{description} must be from 0 to {MAX_MAGNITUDE:g}; got {weights[indices[0]]} at "
            f"index {indices[0]}."
        )
    if not weights.any():
        raise InputError(f"{description} has no value above 0.")
    return weights


def read_weight_column(
    source: TableSource, iter_chunks: FrameFactory, name: str, read_options: ReadOptions
) -> np.ndarray:
    """Return the column `name` of one split of `source` as float64 `[row_count]` weights."""
    (name,) = match_column_names([name], source.header, source.name)
    parser, parts = ColumnParser(source.name, source.separator, read_options), [np.empty(0)]
    for frame in iter_chunks():
        parser.numbers.detect_decimal_separators(frame)
        parts.append(parser.numbers.parse_numbers(frame[name]))
        if (is_invalid := ~_is_valid_weight(parts[-1])).any():
            problem = f"is not a number of at least 0, as {format_option('weight', name)} needs."
            parser.raise_cell_error(frame[name], is_invalid, problem)
    return convert_weights(np.concatenate(parts), f"Column {name!r} of {source.name}")


def pair_with_weights[T](
    chunks: Iterable[tuple[T, int]], weights: np.ndarray, description: str
) -> Iterator[tuple[T, np.ndarray]]:
    """Replace the row count of each `(chunk, row_count)` with the chunk's part of `weights`.

    Raises:
        InputError: If there are more or fewer `weights` than rows. It names `description`.
    """
    stop = 0
    for chunk, row_count in chunks:
        if (stop := stop + row_count) <= len(weights):
            yield chunk, weights[stop - row_count : stop]
    if stop != len(weights):
        raise InputError(f"{description} has {len(weights):,} values for {stop:,} rows.")


def _attach_to_frames(iter_chunks: FrameFactory, weights: np.ndarray) -> FrameFactory:
    def iter_frames() -> Iterator[pd.DataFrame]:
        chunks = ((frame, len(frame)) for frame in iter_chunks())
        for frame, part in pair_with_weights(chunks, weights, format_option("sample_weight")):
            if part.any():
                yield frame.assign(**{WEIGHT_KEY: part})[part > 0]

    return iter_frames


def attach_sample_weight(source: Source, sample_weight: Any) -> Source:
    """Return `source` with a weight for each row outside its own validation and test splits.

    Rows of weight 0 are left out, so that they affect no range and add no category.
    """
    weights = convert_weights(sample_weight, format_option("sample_weight"))
    if isinstance(source, TableSource):
        return replace(source, iter_chunks=_attach_to_frames(source.iter_chunks, weights))

    def iter_images() -> Iterator[ImageChunk]:
        chunks = ((chunk, len(chunk.pixels)) for chunk in source.iter_chunks())
        for chunk, part in pair_with_weights(chunks, weights, format_option("sample_weight")):
            if (is_used := part > 0).any():
                labels = None if chunk.labels is None else chunk.labels[is_used]
                yield ImageChunk(chunk.pixels[is_used], labels, weights=part[is_used])

    return replace(source, iter_chunks=iter_images)


def attach_weight_column(source: Source, name: str, read_options: ReadOptions) -> TableSource:
    """Like `attach_sample_weight`, with the weights of every split in the column `name`."""
    if not isinstance(source, TableSource):
        raise InputError(
            f"Images have no columns, so {format_option('weight', name)} does not apply. "
            "In Python, pass `sample_weight`."
        )
    factories: dict[str, Any] = {
        key: _attach_to_frames(factory, read_weight_column(source, factory, name, read_options))
        for key in ("iter_chunks", "iter_validation_chunks", "iter_test_chunks")
        if (factory := getattr(source, key))
    }
    return replace(source, **factories)
