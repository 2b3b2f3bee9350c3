"""Columns whose cells are the values themselves."""

from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns.base import Column, InferenceContext
from nice_tf.data.columns.quantization import infer_quantization_grid, is_off_grid

_MIN_LIMIT_ROW_COUNT, _MIN_LIMIT_FRACTION = 8, 0.002
"""An extreme that so many rows hold is a floor or a cap."""


def convert_numbers_like(
    numbers: pd.Series, examples: pd.Series, parser: ColumnParser
) -> pd.Series:
    """Return `numbers` as text or as `Decimal`, if the raw `examples` that `parser` read are."""
    if examples.dtype == "str":
        separator = parser.numbers.get_decimal_separator(examples.name) or "."
        return numbers.astype("str").str.replace(".", separator)
    is_decimal = types.infer_dtype(examples) == "decimal"
    return numbers.astype("str").map(Decimal) if is_decimal else numbers


@dataclass(frozen=True)
class ContinuousColumn(Column):
    """Real numbers, on the grid that they were recorded on."""

    kind = "continuous"

    @classmethod
    def infer(cls, sample: pd.Series, context: InferenceContext) -> Self:
        cells = context.parser.numbers.parse_numbers(sample)
        return cls(sample.name, np.inf, -np.inf, *infer_quantization_grid(cells[~np.isnan(cells)]))

    def extend(self, sample: pd.Series, context: InferenceContext) -> Column:
        """Keep the grid, unless the new values are recorded more finely."""
        column, cells = super().extend(sample, context), self.parse(sample, context.parser)
        if not len(cells := cells[~np.isnan(cells)]) or self._fits_grid(cells):
            return column
        column = ContinuousColumn(**asdict(column))
        resolution, origin = infer_quantization_grid(cells)
        is_finer = resolution <= self.resolution or self.is_constant
        return replace(column, resolution=resolution, origin=origin) if is_finer else column

    def _fits_grid(self, cells: np.ndarray) -> bool:
        return not self.is_constant and not is_off_grid(cells, self.resolution, self.origin)

    def find_possible_range(self, cells: np.ndarray) -> tuple[float, float]:
        if not len(cells):
            return -np.inf, np.inf
        threshold = min(len(cells), max(_MIN_LIMIT_ROW_COUNT, _MIN_LIMIT_FRACTION * len(cells)))
        minimum, maximum = cells.min(), cells.max()
        has_floor, has_cap = (np.sum(cells == end) >= threshold for end in (minimum, maximum))
        lower = minimum if has_floor else 0.0 if minimum >= 0 else -np.inf
        upper = maximum if has_cap else 0.0 if maximum <= 0 else np.inf
        margin = 1e-9 * max(abs(minimum), abs(maximum)) if self.is_constant else self.resolution / 2
        return lower - margin, upper + margin

    def _parse(self, values: pd.Series, parser: ColumnParser) -> np.ndarray:
        return parser.numbers.parse_numbers(values)

    def decode(self, cells: np.ndarray) -> pd.Series:
        return pd.Series(cells)

    def decode_like(
        self, cells: np.ndarray, examples: pd.Series, parser: ColumnParser
    ) -> pd.Series:
        return convert_numbers_like(self.decode(cells), examples, parser)

    def describe(self) -> str:
        minimum, maximum = self.decode(np.array([self.minimum, self.maximum]))
        steps = "" if self.is_discrete else f"in steps of {self.resolution:g}"
        return self._describe_range(minimum, maximum, steps)

    def choose_ticks(self, lower: float, upper: float, max_count: int) -> dict[float, str]:
        from matplotlib.ticker import MaxNLocator  # Only the report pays for this import.

        positions = MaxNLocator(max_count - 1, integer=self.is_discrete).tick_values(lower, upper)
        # Full labels replace Matplotlib's offset text, which collides with the axis label.
        return {cell: f"{cell:.12g}" for cell in positions if lower <= cell <= upper}


@dataclass(frozen=True)
class WholeColumn(ContinuousColumn):
    """Integers. Retraining on fractions makes the column continuous."""

    kind = "whole"
    is_discrete = True

    @classmethod
    def infer(cls, sample: pd.Series, context: InferenceContext) -> Self:
        if (is_fractional := context.parser.numbers.parse_numbers(sample) % 1 > 0).any():
            context.parser.raise_cell_error(sample, is_fractional, "is not a whole number.")
        return cls(sample.name, np.inf, -np.inf)

    def _fits_grid(self, cells: np.ndarray) -> bool:
        return not np.any(cells % 1)

    def decode(self, cells: np.ndarray) -> pd.Series:
        fits_int64 = max(-self.minimum, self.maximum) < 2**63 and not np.any(cells % 1)
        return pd.Series(cells.astype(np.int64) if fits_int64 else cells)
