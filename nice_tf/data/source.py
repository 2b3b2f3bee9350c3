"""Sources, which every reader returns: data that can be read in chunks, any number of times."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from nice_tf.data.schema import Batch

CHUNK_VALUE_COUNT = 2**20
"""The approximate number of cells in a chunk of a table."""

IMAGE_CHUNK_VALUE_COUNT = 8 * CHUNK_VALUE_COUNT
"""The approximate number of pixel values in a chunk of images."""

STANDARD_INPUT = "-"
"""The path that stands for standard input."""

Given = Mapping[str, Any] | None
"""For each condition's name, one value for all rows or one value per row."""


class ImageChunk(NamedTuple):
    """Consecutive images as stored, with their labels, file names and weights if they have any."""

    pixels: np.ndarray
    labels: np.ndarray | None = None
    file_names: list[str] | None = None
    weights: np.ndarray | None = None


class InputChunk(NamedTuple):
    """Consecutive rows encoded for a trained model, with their file names if they have any."""

    batch: Batch
    file_names: list[str] | None = None


ImageChunkFactory = Callable[[], Iterator[ImageChunk]]
FrameFactory = Callable[[], Iterator[pd.DataFrame]]


@dataclass
class _ChunkedSource[Chunk]:
    """What every source has.

    Attributes:
        name: What messages call the source.
        iter_chunks: Starts a pass over the data, excluding the two splits below.
        iter_validation_chunks: Starts a pass over the source's own validation split.
        iter_test_chunks: Starts a pass over the source's own test split.
        notes: Messages for the user about what reading skipped or assumed.
    """

    name: str
    iter_chunks: Callable[[], Iterator[Chunk]]
    _: KW_ONLY
    iter_validation_chunks: Callable[[], Iterator[Chunk]] | None = None
    iter_test_chunks: Callable[[], Iterator[Chunk]] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def has_test_split(self) -> bool:
        """Whether the source defines its own test split."""
        return self.iter_test_chunks is not None


@dataclass
class ImageSource(_ChunkedSource[ImageChunk]):
    """Images that have not been validated yet."""

    kind: ClassVar[str] = "images"


@dataclass
class TableSource(_ChunkedSource[pd.DataFrame]):
    """Frames of raw cells, whose index holds line or row numbers and is named "line" or "row".

    Attributes:
        header: The column names.
        has_named_columns: False if `header` holds placeholders.
        separator: A text file's field separator.
        heading: A text file's records above its data, as written.
        index_names: The entries of `header` that hold a DataFrame's index, which is not modeled.
    """

    kind: ClassVar[str] = "table"

    header: list[str]
    has_named_columns: bool = True
    separator: str | None = None
    heading: list[list[str]] | None = None
    index_names: list[str] = field(default_factory=list)


Source = ImageSource | TableSource


def make_placeholder_names(column_count: int) -> list[str]:
    """Return `column_1`, `column_2`, ... for a table without a header."""
    return [f"column_{number}" for number in range(1, column_count + 1)]


def make_row_index(first_row: int, row_count: int) -> pd.RangeIndex:
    """Return the index of a chunk that starts at 0-based `first_row`. Its numbers are 1-based."""
    return pd.RangeIndex(first_row + 1, first_row + row_count + 1, name="row")


def iter_chunk_slices(
    row_count: int, values_per_row: int, value_count: int = CHUNK_VALUE_COUNT
) -> Iterator[slice]:
    """Cover `row_count` rows with slices of up to `value_count` values, and at least one row."""
    chunk_size = max(1, value_count // max(1, values_per_row))
    return (
        slice(start, min(start + chunk_size, row_count))
        for start in range(0, row_count, chunk_size)
    )
