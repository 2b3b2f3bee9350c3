"""Time zones as tables of UTC offsets, which NumPy and a TensorFlow graph can both apply."""

import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

MICROSECONDS_PER_DAY = 86_400_000_000
_MICROSECONDS_PER_MINUTE = 60_000_000
_FIRST_DAY, _LAST_DAY = -25_567, 47_482  # The years 1900 and 2100.


class OffsetTable(NamedTuple):
    """A time zone. All values are int64 microseconds.

    Attributes:
        transitions: `[count]`, ascending: the UTC times at which the offset changes.
        offsets: `[count + 1]`: local time minus UTC, before each transition and after the last.
    """

    transitions: np.ndarray
    offsets: np.ndarray

    @property
    def local_transitions(self) -> np.ndarray:
        """The local times from which each new offset applies. A repeated hour is the later one."""
        return self.transitions + self.offsets[1:]

    def convert_to_local(self, utc_times: np.ndarray) -> np.ndarray:
        return utc_times + self.offsets[np.searchsorted(self.transitions, utc_times, "right")]

    def convert_to_utc(self, local_times: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(self.local_transitions, local_times, "right")
        return local_times - self.offsets[indices]


def _compute_offsets(utc_times: np.ndarray, time_zone: str) -> np.ndarray:
    index = pd.DatetimeIndex(utc_times.astype("datetime64[us]"), tz="UTC")
    return np.asarray(index.tz_convert(time_zone).tz_localize(None).asi8 - utc_times)


@lru_cache(maxsize=64)
def get_offset_table(time_zone: str) -> OffsetTable:
    """Return the table of a `DateColumn.time_zone`. No zone is the same as UTC."""
    time_zone = time_zone or "UTC"
    days = np.arange(_FIRST_DAY, _LAST_DAY) * MICROSECONDS_PER_DAY
    daily_offsets = _compute_offsets(days, time_zone)
    changes = np.flatnonzero(np.diff(daily_offsets))
    minutes = days[changes, None] + np.arange(24 * 60 + 1) * _MICROSECONDS_PER_MINUTE
    minute_offsets = _compute_offsets(minutes.ravel(), time_zone).reshape(minutes.shape)
    transitions = minutes[np.arange(len(changes)), np.argmax(np.diff(minute_offsets) != 0, 1) + 1]
    return OffsetTable(transitions, daily_offsets[[0, *(changes + 1)]])


def get_time_zone_name(zone: datetime.tzinfo) -> str:
    """Return the IANA name of `zone`, or else its offset, such as `+02:00`."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = datetime.datetime(2000, 1, 1, tzinfo=zone).strftime("%:z")[:6]
    return "UTC" if offset == "+00:00" else offset
