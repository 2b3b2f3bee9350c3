"""Converting between dates as text and int64 microseconds since 1970."""

import re

import numpy as np
import pandas as pd

from nice_tf.data.time_zones import get_time_zone_name
from nice_tf.data.value_formats import DATE_PATTERN

_DAY_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIME_FORMATS = (
    *("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"),
    *(" %H:%M:%S.%f", " %H:%M:%S%z", " %H:%M:%S %z"),
)
ISO_DATE_FORMAT = "ISO8601"
DATE_FORMATS = (ISO_DATE_FORMAT, *(day + time for time in _TIME_FORMATS for day in _DAY_FORMATS))
COMPACT_DATE_PATTERN = (
    r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[T ][0-9].*)?"
)
ANY_DATE_PATTERN = f"{DATE_PATTERN}|{COMPACT_DATE_PATTERN}"
MICROSECONDS_PER_SECOND = 1_000_000
NOT_A_TIME = np.iinfo(np.int64).min

_ZONE_PATTERN = r" ?(?:Z|UTC|[-+][0-9]{1,2}(?::?[0-9]{2})?)"
_TIME_PATTERN = r"[0-9][T ][0-9][0-9:.]*"
_ISO_EXAMPLE_PATTERN = re.compile(
    r"[0-9]{4}(?P<separator>[-/.]?)[0-9]{1,2}[-/.]?[0-9]{1,2}"
    r"(?:(?P<time_separator>[T ])(?P<time>[0-9:]+)(?:\.[0-9]*)?)?"
)
# `format_times` puts these in the output of `strftime`, to mark the digits to remove.
_UNPADDED_MARKER, _TRUNCATION_MARKER = "\x01", "\x02"


def convert_to_microseconds(values: pd.Series, date_format: str | None = None) -> np.ndarray:
    """Convert dates to UTC if they state a zone, with `NOT_A_TIME` for what is not a date.

    Args:
        values: Strings or timestamps, `[row_count]`.
        date_format: A `strptime` format or `ISO_DATE_FORMAT`, for strings.
    """
    if date_format == ISO_DATE_FORMAT:
        # ISO 8601 would parse a bare number, such as a spreadsheet's serial date, as a year.
        values = values.where(values.str.fullmatch(ANY_DATE_PATTERN))
        if values.str.endswith("UTC").any():
            values = values.str.replace("UTC", "Z")
    timestamps = pd.to_datetime(values, format=date_format, utc=True, errors="coerce")
    return np.array(timestamps.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64))


def find_zoned(text: pd.Series) -> np.ndarray:
    """Return whether each of `text` ends in a UTC offset."""
    return np.asarray(text.str.contains(f"{_TIME_PATTERN}{_ZONE_PATTERN}$"), bool)


def move_to_century(times: np.ndarray, min_year: int) -> np.ndarray:
    """Shift `times` by whole centuries into the 100 years that start with `min_year`."""
    months = times.astype("datetime64[us]").astype("datetime64[M]").view(np.int64)
    first_month = (min_year - 1970) * 12
    old_starts, new_starts = (
        item.astype("datetime64[M]").astype("datetime64[us]").view(np.int64)
        for item in (months, (months - first_month) % 1200 + first_month)
    )
    return np.asarray(times - old_starts + new_starts)


def round_to_multiple(times: np.ndarray, unit: int) -> np.ndarray:
    """Round int64 `times` to the nearest multiple of `unit`, with ties to the even one."""
    quotients, remainders = np.divmod(times, unit)
    return np.asarray((quotients + (2 * remainders + quotients % 2 > unit)) * unit)


def _derive_iso_template(example: str) -> str:
    match = _ISO_EXAMPLE_PATTERN.match(example)
    assert match is not None
    template = match["separator"].join(["%Y", "%m", "%d"])
    if not (time := match["time"]):
        return template
    has_colon = ":" in time
    field_count = time.count(":") + 1 if has_colon else (len(time) + 1) // 2
    fields = ["%H", "%M", "%S"][:field_count]
    return template + match["time_separator"] + (":" if has_colon else "").join(fields)


def derive_date_template(text: pd.Series, date_format: str) -> tuple[str, str]:
    """Return how to write further dates like `text`, for `format_times`.

    Args:
        text: At least one date that parses with `date_format`.
        date_format: A `strptime` format or `ISO_DATE_FORMAT`.

    Returns:
        The template, which shows the finest field that `text` has; and the most frequent UTC
        offset of `text` as a time zone, or "".
    """
    zoned_text = text[find_zoned(text)]
    suffixes = zoned_text.str.replace(f"^.*{_TIME_PATTERN}({_ZONE_PATTERN})$", r"\1", regex=True)
    suffix, time_zone = "", ""
    if len(suffixes):
        suffix = str(suffixes.mode().iloc[0])
        timestamp = pd.Timestamp(f"2000-01-01T00:00:00{suffix.strip().replace('UTC', 'Z')}")
        time_zone = get_time_zone_name(timestamp.tzinfo)
        text = text.str.replace(f"({_TIME_PATTERN}){_ZONE_PATTERN}$", r"\1", regex=True)
    example = str(text.iloc[int(text.str.len().argmax())])
    fraction = re.search(r"[T ][0-9:]+\.([0-9]+)", example)
    fraction_template = f"%{min(6, len(fraction[1]))}f" if fraction else ""
    if date_format == ISO_DATE_FORMAT:
        template = _derive_iso_template(example) + (fraction_template and f".{fraction_template}")
        template += suffix
    else:
        template = re.sub(" ?%z", suffix, date_format.replace("%f", fraction_template or "%f"))
    if text.str.contains(r"^(?:[0-9]+[-/.])?[0-9][-/. ]|^[0-9]{4}[-/.][0-9]+[-/.][0-9]$").any():
        template = template.replace("%d", "%-d").replace("%m", "%-m")
    return template, time_zone


def format_times(timestamps: pd.Series, template: str) -> pd.Series:
    """Apply `strftime`, with `%3f` for 3 digits of a second and `%-d` for an unpadded field."""
    template = re.sub(r"%-(?=[dm])", f"{_UNPADDED_MARKER}%", template)
    excess_digit_count = 0
    if match := re.search("%([1-6])f", template):
        excess_digit_count = 6 - int(match[1])
        template = template.replace(match[0], f"%f{_TRUNCATION_MARKER}")
    text = timestamps.dt.strftime(template).astype("str")
    pattern = f"{_UNPADDED_MARKER}0?|[0-9]{{{excess_digit_count}}}{_TRUNCATION_MARKER}"
    return text.str.replace(pattern, "", regex=True)
