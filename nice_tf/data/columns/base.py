"""The interface of every kind of column. Raw values and cells are `[row_count]`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from nice_tf.core.options import TrainOptions
from nice_tf.data.column_parser import ColumnParser


@dataclass
class InferenceContext:
    """What the inference of one column needs and collects, and its model does not store.

    Attributes:
        parser: The source's parser.
        options: The user's options.
        literal_tokens: Strings such as `NA` that are values here, not missing values.
        variants: The distinct strings read so far, of which some may have been merged.
    """

    parser: ColumnParser
    options: TrainOptions
    literal_tokens: tuple[str, ...] = ()
    variants: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Column(ABC):
    """A table column, or an image label. Its fields are stored with the model.

    A cell is a float64: the value itself, a category's index, or days since 1970 in UTC. NaN is a
    missing value. Cells lie on the grid `origin + k * resolution`, and each stands for the interval
    of width `resolution` around it.

    Attributes:
        kind: The name of the class in `--kind` and in stored schemas.
        is_discrete: Whether only integer cells are possible.
        is_time: Whether cells are points in time, which later data is expected to exceed.
        name: The column's name in the training data.
        minimum: The smallest cell in the training data.
        maximum: The largest cell in the training data.
        resolution: The grid's spacing, in the unit of a cell.
        origin: One point of the grid.
    """

    kind: ClassVar[str]
    is_discrete: ClassVar[bool] = False
    is_time: ClassVar[bool] = False

    name: str
    minimum: float = 0.0
    maximum: float = 0.0
    resolution: float = 1.0
    origin: float = 0.0

    @property
    def categories(self) -> tuple[str | float, ...]:
        """The value of each cell, if cells are indices."""
        return ()

    @property
    def is_ordered(self) -> bool:
        """Whether `categories` are in the order of an ordered `pd.Categorical`."""
        return False

    @property
    def is_constant(self) -> bool:
        """Whether the training data has a single value."""
        return self.minimum == self.maximum

    @property
    def is_text(self) -> bool:
        """Whether signatures take and give the values as strings."""
        return False

    # Training calls `infer` or `extend` on a sample, and then `update` on every chunk.

    @classmethod
    @abstractmethod
    def infer(cls, sample: pd.Series, context: InferenceContext) -> Self:
        """Return the column of raw values from random rows, or raise `InputError`."""

    def extend(self, sample: pd.Series, context: InferenceContext) -> Column:
        """Like `infer`, but keep what the weights trained on this column depend on."""
        return replace(self, minimum=np.inf, maximum=-np.inf)

    def update(self, values: pd.Series, context: InferenceContext) -> tuple[Self, np.ndarray]:
        """Return the column that also covers raw `values`, and their cells."""
        cells = self.parse(values, context.parser)
        minimum = float(np.fmin.reduce(cells, initial=self.minimum))
        maximum = float(np.fmax.reduce(cells, initial=self.maximum))
        return replace(self, minimum=minimum, maximum=maximum), cells

    def finalize_extension(self, base: Column) -> Self:
        """Return the updated result of `base.extend` as its model will store it."""
        if self.minimum < self.maximum or (self.is_constant and base.is_constant):
            return self
        # A column that happens to be constant or empty this time stays in the model.
        minimum, maximum = min(self.minimum, base.minimum), max(self.maximum, base.maximum)
        return replace(self, minimum=minimum, maximum=maximum)

    def list_notes(self, context: InferenceContext) -> list[str]:
        """Return messages on the choices that inference made."""
        return []

    def find_possible_range(self, cells: np.ndarray) -> tuple[float, float]:
        """Return the lowest and highest possible cell, from the non-missing training cells."""
        return -np.inf, np.inf

    # Between the user's values and cells. The `decode` methods take no missing value.

    def parse(self, values: pd.Series, parser: ColumnParser) -> np.ndarray:
        """Return the cells of raw `values`, or raise `InputError` at the first invalid one."""
        parser.validate_scalars(values)
        return self._parse(values, parser)

    @abstractmethod
    def _parse(self, values: pd.Series, parser: ColumnParser) -> np.ndarray:
        """Like `parse`, for `values` that are known to be scalars."""

    @abstractmethod
    def decode(self, cells: np.ndarray) -> pd.Series:
        """Return the values of `cells`, as a DataFrame of samples has them."""

    @abstractmethod
    def decode_like(
        self, cells: np.ndarray, examples: pd.Series, parser: ColumnParser
    ) -> pd.Series:
        """Like `decode`, in the type and the format of the raw `examples` that `parser` read."""

    def format_values(self, values: pd.Series) -> pd.Series:
        """Return the result of `decode` as a text file should have it."""
        return values

    def format_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return `cells` as strings, with "" for a missing value."""
        is_present, text = ~np.isnan(cells), np.full(len(cells), "", object)
        text[is_present] = self.format_values(self.decode(cells[is_present])).astype("str")
        return text

    # Between cells and JSON. These allow missing values.

    def to_wire(self, cells: np.ndarray) -> np.ndarray:
        """Return `cells` as the values that a signature takes."""
        return cells

    def from_wire(self, values: Any) -> np.ndarray:
        """Return the cells of the values that a signature gives."""
        return np.asarray(values, np.float64)

    def convert_epoch_numbers(self, values: pd.Series) -> pd.Series:
        """Return raw `values` with timestamps for the numbers that `to_json` makes of times."""
        return values

    # For the training summary and the report.

    @abstractmethod
    def describe(self) -> str:
        """Return the kind with its categories or range, such as `whole, 1 to 9`."""

    def _describe_range(self, minimum: object, maximum: object, suffix: str) -> str:
        if self.is_constant:
            return f"constant, {minimum}"
        return f"{self.kind}, {minimum} to {maximum} {suffix}".rstrip()

    @abstractmethod
    def choose_ticks(self, lower: float, upper: float, max_count: int) -> dict[float, str]:
        """Return the label of each tick, for a chart's axis from cell `lower` to cell `upper`."""


def choose_integer_ticks(lower: float, upper: float, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced integers from `lower` to `upper`, as float64."""
    first, last = np.ceil(lower), np.floor(upper)
    return np.arange(first, last + 1, max(1, np.ceil((last - first + 1) / max_count)))
