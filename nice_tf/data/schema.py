"""Schemas, which describe one example: an image, or a row of columns."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from nice_tf.data.columns import UNKNOWN_CATEGORY, Column


class Batch(NamedTuple):
    """Examples with their conditions.

    Attributes:
        x: Pixels or a table's float64 cells, `[row_count, *schema.shape]`.
        condition: float64 cells to condition on, `[row_count, len(schema.conditions)]`.
    """

    x: np.ndarray
    condition: np.ndarray

    def take(self, rows: slice | np.ndarray) -> Batch:
        """Return the rows that a slice, an index array or a boolean mask selects."""
        return Batch(self.x[rows], self.condition[rows])

    @classmethod
    def concatenate(cls, batches: list[Batch]) -> Batch:
        """Return the rows of a non-empty list of batches, in order."""
        if len(batches) == 1:
            return batches[0]
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class ImageSchema:
    """Images of one shape.

    Attributes:
        shape: `(height, width, channels)`.
        maximum: The largest valid pixel value.
        conditions: The label column of a conditional model.
        is_resized: Whether training resized its images, in which case inference does too.
    """

    kind: ClassVar[Literal["images"]] = "images"

    shape: tuple[int, ...]
    maximum: int
    conditions: tuple[Column, ...] = ()
    is_resized: bool = False

    @property
    def event_size(self) -> int:
        """The number of modeled values in one example."""
        return math.prod(self.shape)

    @property
    def storage_dtype(self) -> type[np.generic]:
        """The dtype of `Batch.x` in the training data."""
        return np.uint8 if self.maximum <= 255 else np.uint16

    @property
    def level_count(self) -> int:
        """The number of values that a pixel can take."""
        return self.maximum + 1

    def convert_for_training(self, x: np.ndarray) -> np.ndarray:
        """Return pixels that were read for inference as integers of `storage_dtype`."""
        return np.asarray(np.clip(np.rint(x), 0, self.maximum), self.storage_dtype)


@dataclass(frozen=True)
class TableSchema:
    """Rows of columns.

    Attributes:
        columns: The columns of `Batch.x`, including constants and conditions.
        header: Every column name of the training source, including dropped columns.
        condition_names: The names of the columns to condition on.
        has_named_columns: Whether signatures take one input per column, or one matrix `x`.
    """

    kind: ClassVar[Literal["table"]] = "table"
    storage_dtype: ClassVar[type[np.generic]] = np.float64
    level_count: ClassVar[None] = None

    columns: tuple[Column, ...]
    header: tuple[str, ...]
    condition_names: tuple[str, ...] = ()
    has_named_columns: bool = True

    @property
    def names(self) -> list[str]:
        """The names of `columns`."""
        return [column.name for column in self.columns]

    @property
    def condition_indices(self) -> list[int]:
        """The index in `columns` of each of `condition_names`."""
        return [self.names.index(name) for name in self.condition_names]

    @property
    def conditions(self) -> tuple[Column, ...]:
        """The columns to condition on."""
        return tuple(self.columns[index] for index in self.condition_indices)

    @property
    def modeled_indices(self) -> list[int]:
        """The indices of the columns that are neither constants nor conditions."""
        return [
            index
            for index, column in enumerate(self.columns)
            if not column.is_constant and column.name not in self.condition_names
        ]

    @property
    def modeled_columns(self) -> list[Column]:
        """The columns that are neither constants nor conditions."""
        return [self.columns[index] for index in self.modeled_indices]

    @property
    def event_size(self) -> int:
        """The number of modeled values in one example."""
        return len(self.modeled_indices)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of `Batch.x`."""
        return (len(self.columns),)

    def convert_for_training(self, x: np.ndarray) -> np.ndarray:
        """Return cells that were read for inference with NaN for each new category."""
        is_category = np.array([bool(column.categories) for column in self.columns])
        return np.where(is_category & (x == UNKNOWN_CATEGORY), np.nan, x)

    def to_batch(self, cells: np.ndarray) -> Batch:
        """Pair float64 `[row_count, column_count]` cells with their condition columns."""
        return Batch(cells, cells[:, self.condition_indices])


Schema = ImageSchema | TableSchema
