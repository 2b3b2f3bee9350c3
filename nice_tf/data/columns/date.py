"""Columns whose cells are days since 1970 in UTC."""

import datetime
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from nice_tf.core.errors import format_option
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns.base import Column, InferenceContext, choose_integer_ticks
from nice_tf.data.columns.quantization import infer_date_grid
from nice_tf.data.date_formats import (
    MICROSECONDS_PER_SECOND,
    NOT_A_TIME,
    format_times,
    round_to_multiple,
)
from nice_tf.data.raw_values import coerce_dtype, is_numeric
from nice_tf.data.time_zones import MICROSECONDS_PER_DAY, get_offset_table, get_time_zone_name

_PAST_HORIZON_DAYS, _FUTURE_HORIZON_DAYS = 365.0, 3650.0
_EPOCH_UNITS_PER_DAY = {"s": 864e2, "ms": 864e5, "us": 864e8, "ns": 864e11}
_MIN_EPOCH_MAGNITUDE = 1e8
"""A smaller number may be a date such as 20240131."""


@dataclass(frozen=True)
class DateColumn(Column):
    """Dates, with or without a time of day.

    Attributes:
        date_format: The format that parsed the training dates, if they were text.
        date_template: The template of `date_formats.format_times` that writes dates like those.
        time_zone: An IANA name, an offset such as `+02:00`, or "" for dates without a zone.
        min_year: The earliest year that a two-digit year stands for.
    """

    kind = "date"
    is_time = True

    date_format: str = ""
    date_template: str = ""
    time_zone: str = ""
    min_year: int = 1969

    @property
    def is_text(self) -> bool:
        return True

    @property
    def time_unit(self) -> int:
        """The microseconds that values are rounded to: at most one second."""
        return min(MICROSECONDS_PER_SECOND, round(self.resolution * MICROSECONDS_PER_DAY))

    @classmethod
    def infer(cls, sample: pd.Series, context: InferenceContext) -> Self:
        parser, min_year = context.parser, context.options.min_year
        column = cls(sample.name, np.inf, -np.inf, resolution=1 / MICROSECONDS_PER_DAY)
        cells = column.parse(sample, parser)
        template, zone = parser.dates.derive_template(sample)
        if isinstance(dtype := coerce_dtype(sample).dtype, pd.DatetimeTZDtype):
            zone = get_time_zone_name(dtype.tz)
        if not (has_value := ~np.isnan(cells)).any():
            return cls(sample.name, np.inf, -np.inf)
        date_format = parser.dates.get_format(sample.name) if template else ""
        column = replace(column, date_format=date_format, date_template=template, time_zone=zone)
        cells = (column.parse(sample, parser) if zone else cells)[has_value]
        local_times = column._to_local_times(cells)
        years = local_times.astype("datetime64[Y]").astype(int) + 1970
        if not min_year and "%y" in date_format:
            column._reject_future_years(sample[has_value], years, parser)
            min_year = column.min_year
        resolution, origin = infer_date_grid(cells, local_times)
        min_year = min_year or int(years.min() + years.max()) // 2 - 49
        return replace(column, resolution=resolution, origin=origin, min_year=min_year)

    def _reject_future_years(
        self, values: pd.Series, years: np.ndarray, parser: ColumnParser
    ) -> None:
        current_year = datetime.date.today().year
        if (is_future := years > current_year + 1).any():
            year = years[is_future][0]
            problem = (
                f"has a two-digit year, which may be {year - 100} or {year}. Pass the earliest "
                f"possible year, such as {format_option('min_year', current_year - 99)} or "
                f"{format_option('min_year', self.min_year)}."
            )
            parser.raise_cell_error(values, is_future, problem)

    def find_possible_range(self, cells: np.ndarray) -> tuple[float, float]:
        half_span = (self.maximum - self.minimum) / 2
        return (
            self.minimum - max(half_span, _PAST_HORIZON_DAYS),
            self.maximum + max(half_span, _FUTURE_HORIZON_DAYS),
        )

    def _parse(self, values: pd.Series, parser: ColumnParser) -> np.ndarray:
        times = parser.dates.parse_times(values, self.date_format, self.time_zone, self.min_year)
        days = round_to_multiple(times, self.time_unit) / MICROSECONDS_PER_DAY
        return np.where(times == NOT_A_TIME, np.nan, days)

    def _to_utc_microseconds(self, cells: np.ndarray) -> np.ndarray:
        unit = self.time_unit
        return np.asarray(np.rint(cells * (MICROSECONDS_PER_DAY // unit)).astype(np.int64) * unit)

    def _to_local_times(self, cells: np.ndarray) -> np.ndarray:
        """Return `cells` as `datetime64` in the column's zone."""
        times = get_offset_table(self.time_zone).convert_to_local(self._to_utc_microseconds(cells))
        if self.time_zone and self.resolution == 1:  # Daylight saving time shifts the grid.
            times = round_to_multiple(times, MICROSECONDS_PER_DAY)
        unit = "s" if self.time_unit == MICROSECONDS_PER_SECOND else "us"
        return times.astype("datetime64[us]").astype(f"datetime64[{unit}]")

    def decode(self, cells: np.ndarray) -> pd.Series:
        local_times = self._to_local_times(cells)
        if not self.time_zone:
            return pd.Series(local_times)
        if self.resolution == 1:
            microseconds = local_times.astype("datetime64[us]").view(np.int64)
            utc_times = get_offset_table(self.time_zone).convert_to_utc(microseconds)
        else:
            utc_times = self._to_utc_microseconds(cells)
        timestamps = pd.Series(utc_times.astype("datetime64[us]").astype(local_times.dtype))
        return timestamps.dt.tz_localize("UTC").dt.tz_convert(self.time_zone)

    def decode_like(
        self, cells: np.ndarray, examples: pd.Series, parser: ColumnParser
    ) -> pd.Series:
        timestamps = self.decode(cells)
        zoned_timestamps = timestamps if self.time_zone else timestamps.dt.tz_localize("UTC")
        if isinstance(examples.dtype, pd.DatetimeTZDtype):
            return zoned_timestamps.dt.tz_convert(examples.dt.tz)
        if examples.dtype == "str" or is_numeric(examples):
            template, time_zone = parser.dates.derive_template(examples)
            timestamps = zoned_timestamps.dt.tz_convert(time_zone) if time_zone else timestamps
            default_template = "%Y-%m-%d" if self.resolution == 1 else "%Y-%m-%dT%H:%M:%S%:z"
            text = format_times(timestamps, template or self.date_template or default_template)
            return pd.to_numeric(text) if is_numeric(examples) else text
        if types.infer_dtype(examples) == "date":
            return timestamps.dt.date
        return timestamps.dt.tz_localize(None) if len(examples) else timestamps

    def format_values(self, values: pd.Series) -> pd.Series:
        return format_times(values, self.date_template) if self.date_template else values

    def to_wire(self, cells: np.ndarray) -> np.ndarray:
        times = np.rint(np.nan_to_num(cells) * MICROSECONDS_PER_DAY).astype("datetime64[us]")
        return np.where(np.isnan(cells), "", np.datetime_as_string(times, timezone="UTC"))

    def from_wire(self, values: Any) -> np.ndarray:
        text = pd.Series(values, dtype="str", name=self.name)
        return self.parse(text, ColumnParser("The response"))

    def convert_epoch_numbers(self, values: pd.Series) -> pd.Series:
        """Read large numbers as times since 1970, in the unit that best fits the training dates."""
        numbers = coerce_dtype(values)
        magnitude = numbers.astype(float).abs().max() if is_numeric(numbers) else 0
        is_compact = self.date_format.startswith("%Y%m%d%H")
        if is_compact or not _MIN_EPOCH_MAGNITUDE <= magnitude < np.inf:
            return values
        ratio = magnitude / max(abs(self.minimum), abs(self.maximum), 1.0)
        unit, _ = min(_EPOCH_UNITS_PER_DAY.items(), key=lambda item: abs(np.log(ratio / item[1])))
        return pd.to_datetime(numbers, unit=unit, utc=bool(self.time_zone))

    def describe(self) -> str:
        minimum, maximum = self._to_local_times(np.array([self.minimum, self.maximum]))
        return self._describe_range(minimum, maximum, self.time_zone)

    def choose_ticks(self, lower: float, upper: float, max_count: int) -> dict[float, str]:
        cells, template = choose_integer_ticks(lower, upper, max_count), "%Y-%m-%d"
        if len(cells) < 2:
            cells, template = np.linspace(lower, upper, 5)[1::2], "%H:%M:%S"
        return dict(zip(cells, self.decode(cells).dt.strftime(template), strict=True))
