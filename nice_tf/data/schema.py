"""Schemas, which describe one example: an image, or a row of columns."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np

UNKNOWN_CATEGORY = -1.0
"""The code of a category that is not in the training data."""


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
class Column:
    """A table column, or an image label.

    A cell is a float64: the value itself, a category's index, or days since 1970 in UTC. NaN is a
    missing value. Cells lie on the grid `origin + k * resolution`, and each stands for the interval
    of width `resolution` around it.

    Attributes:
        name: The column's name in the training data.
        kind: One of `options.COLUMN_KINDS`.
        minimum: The smallest cell in the training data.
        maximum: The largest cell in the training data.
        resolution: The grid's spacing, in the unit of a cell.
        origin: One point of the grid.
        categories: The value of each category index; empty for other kinds.
        lower_censoring_width: How far the interval of `minimum` is extended downward. Only the
            table models of formats 1 to 5 extend an interval.
        upper_censoring_width: How far the interval of `maximum` is extended upward.
        category_matching: "strict" for the rules of `category_lookup`; "caseless" if letter case
            never tells categories apart, and only an empty string is missing.
        is_ordered: Whether `categories` are in the order of an ordered `pd.Categorical`.
        date_format: The format that parsed the training dates, if they were text.
        date_template: The template of `date_formats.format_times` that writes dates like those.
        time_zone: An IANA name, an offset such as `+02:00`, or "" for dates without a zone.
        min_year: The earliest year that a two-digit year stands for.
    """

    name: str
    kind: str
    minimum: float = 0.0
    maximum: float = 0.0
    resolution: float = 1.0
    origin: float = 0.0
    categories: tuple[str | float, ...] = ()
    lower_censoring_width: float = 0.0
    upper_censoring_width: float = 0.0
    category_matching: str = field(default="strict", compare=False)  # No cell depends on it.
    is_ordered: bool = False
    date_format: str = ""
    date_template: str = ""
    time_zone: str = ""
    min_year: int = 1969

    @property
    def is_constant(self) -> bool:
        """Whether the training data has a single value."""
        return self.minimum == self.maximum

    @property
    def is_text(self) -> bool:
        """Whether values are written as strings: dates and non-numeric categories."""
        return self.kind == "date" or any(isinstance(value, str) for value in self.categories)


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

    def to_batch(self, cells: np.ndarray) -> Batch:
        """Pair float64 `[row_count, column_count]` cells with their condition columns."""
        return Batch(cells, cells[:, self.condition_indices])


Schema = ImageSchema | TableSchema
