"""Graph operations between cells and dates as text. No input makes them fail."""

import calendar
import re

import numpy as np
import tensorflow as tf

from nice_tf.data.columns import DateColumn
from nice_tf.data.date_formats import MICROSECONDS_PER_SECOND
from nice_tf.data.time_zones import MICROSECONDS_PER_DAY, OffsetTable, get_offset_table
from nice_tf.data.value_formats import MISSING_VALUE_TOKENS
from nice_tf.serving.string_ops import collapse_whitespace, look_up

# The patterns apply to lowercase text. A two-digit year is marked by a `y` before it.
_DAY_PATTERN = r"(?:(\d{4})|y(\d\d))[-/.](\d\d?|[a-z]{3,9})[-/.](\d\d?)"
_TIME_PATTERN = (
    r"[t ](\d\d?)(?::?(\d\d?)(?::?(\d\d?)(?:\.(\d{0,6})\d*)?)?)? ?(am|pm)?"
    r"(?: ?(z|utc|\+|-)(\d\d?)?:?(\d\d)?)?"
)
_MONTH_NAMES = {month.name.lower(): month.value for month in calendar.Month}
_MONTH_NUMBERS = {
    variant: number
    for name, number in _MONTH_NAMES.items()
    for variant in (name, name[:3], str(number), f"{number:02}")
}
_MAX_ABSOLUTE_DAYS = 1e7
_MICROSECONDS_PER_MINUTE = 60 * MICROSECONDS_PER_SECOND

# The calendar arithmetic counts from 1 March of the year 0, so that a leap day ends its year.
_DAYS_BEFORE_UNIX_EPOCH = 719_468
_DAYS_PER_400_YEARS = 146_097
_DAYS_PER_4_YEARS = 1461


def _convert_date_to_days(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
    """Return the days since 1970-01-01 of a Gregorian date. All tensors are int64."""
    year -= tf.cast(month < 3, tf.int64)
    day_of_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    leap_day_count = year // 4 - year // 100 + year // 400
    return 365 * year + leap_day_count + day_of_year - _DAYS_BEFORE_UNIX_EPOCH


def _convert_days_to_date(days: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return the Gregorian year, month and day of days since 1970-01-01. All tensors are int64."""
    days += _DAYS_BEFORE_UNIX_EPOCH
    century = (4 * days + 3) // _DAYS_PER_400_YEARS
    day_of_century = days - _DAYS_PER_400_YEARS * century // 4
    year_of_century = (4 * day_of_century + 3) // _DAYS_PER_4_YEARS
    day_of_year = day_of_century - _DAYS_PER_4_YEARS * year_of_century // 4
    months_since_march = (5 * day_of_year + 2) // 153
    year = 100 * century + year_of_century + months_since_march // 10
    month = (months_since_march + 2) % 12 + 1
    return year, month, day_of_year - (153 * months_since_march + 2) // 5 + 1


def _look_up_offsets(times: tf.Tensor, transitions: np.ndarray, table: OffsetTable) -> tf.Tensor:
    if not len(transitions):
        return tf.fill(tf.shape(times), table.offsets[0])
    return tf.gather(table.offsets, tf.searchsorted(transitions, times, "right"))


def _move_year_first(text: tf.Tensor, column: DateColumn) -> tf.Tensor:
    """Rewrite `20230623`, and the order of the column's training dates, as year, month and day."""
    text = tf.strings.regex_replace(text, r"^(\d{4})(\d\d)(\d\d)($|[t ])", r"\1-\2-\3\4")
    fields = re.findall("%([dmbBYy])", column.date_format)
    if len(fields) != 3 or fields[2] not in "Yy":
        return text
    month_and_day = r"\2-\1" if fields[0] == "d" else r"\1-\2"
    for year_pattern, marker in ((r"\d{4}", ""), (r"\d\d", "y")):
        pattern = rf"^(\d\d?|[a-z]+)[-/. ](\d\d?|[a-z]+),?[-/. ]({year_pattern})\b"
        text = tf.strings.regex_replace(text, pattern, rf"{marker}\3-{month_and_day}")
    return text


def _extract_fields(text: tf.Tensor, pattern: str, template: str) -> list[tf.Tensor]:
    """Return the comma-separated parts of `template`, for `text` that matches `pattern`."""
    rewritten = tf.strings.regex_replace(text, f"^{pattern}$", template)
    fields = tf.raw_ops.StringSplitV2(input=rewritten, sep=",").values
    return tf.unstack(tf.reshape(fields, [-1, template.count(",") + 1]), axis=1)


def _to_integers(*fields: tf.Tensor) -> list[tf.Tensor]:
    return [tf.strings.to_number(field, tf.int64) for field in fields]


def _parse_day(text: tf.Tensor, column: DateColumn) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the days since 1970 that `text` starts with, and whether that date exists."""
    # A leading zero gives a value to a group that did not match.
    year, short_year, month, day = _extract_fields(text, f"{_DAY_PATTERN}.*", r"0\1,0\2,\3,\4")
    has_short_year = short_year != "0"
    year, short_year, day = _to_integers(year, short_year, day)
    year = tf.where(has_short_year, (short_year - column.min_year) % 100 + column.min_year, year)
    month = tf.cast(look_up(month, _MONTH_NUMBERS, np.float64(0)), tf.int64)
    days = _convert_date_to_days(year, month, day)
    return days, _convert_days_to_date(days)[1] == month


def _parse_time(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return microseconds after midnight UTC, whether a zone is stated, and their validity."""
    *clock, fraction, meridiem, zone = _extract_fields(
        text, f"(?:{_TIME_PATTERN})?", r"0\1,0\2,0\3,0\7,0\8,0.\40,\5,\6"
    )
    hour, minute, second, offset_hours, offset_minutes = _to_integers(*clock)
    is_valid = (hour < 24) & (offset_hours < 24) & (minute < 60) & (second < 60)
    hour = tf.where(meridiem == "", hour, hour % 12 + 12 * tf.cast(meridiem == "pm", tf.int64))
    offset = offset_hours * 60 + offset_minutes
    minutes = hour * 60 + minute + tf.where(zone == "-", offset, -offset)
    fraction = tf.math.rint(tf.strings.to_number(fraction, tf.float64) * MICROSECONDS_PER_SECOND)
    times = (minutes * 60 + second) * MICROSECONDS_PER_SECOND + tf.cast(fraction, tf.int64)
    return times, zone != "", is_valid


def parse_dates(column: DateColumn, text: tf.Tensor) -> tf.Tensor:
    """Parse dates as `DateParser` does: in ISO 8601, or in the order of the training dates.

    Args:
        column: A date column. A time without a UTC offset is in its zone.
        text: string `[batch_size]`.

    Returns:
        float64 `[batch_size]`, in days since 1970-01-01 UTC: NaN for a missing value, and infinity
        for a string that is not a valid date.
    """
    text = tf.strings.lower(collapse_whitespace(text))
    fallback = look_up(text, dict.fromkeys(MISSING_VALUE_TOKENS, np.nan), np.float64(np.inf))
    text = _move_year_first(text, column)
    is_match = tf.strings.regex_full_match(text, f"{_DAY_PATTERN}(?:{_TIME_PATTERN})?")
    text = tf.where(is_match, text, "1970-01-01")
    days, is_valid_day = _parse_day(text, column)
    times, is_zoned, is_valid_time = _parse_time(
        tf.strings.regex_replace(text, f"^{_DAY_PATTERN}", "")
    )
    times += days * MICROSECONDS_PER_DAY
    if column.time_zone:
        table = get_offset_table(column.time_zone)
        utc_times = times - _look_up_offsets(times, table.local_transitions, table)
        times = tf.where(is_zoned, times, utc_times)
    unit = column.time_unit
    quotients = times // unit
    quotients += tf.cast(2 * (times % unit) + quotients % 2 > unit, tf.int64)  # Ties to even.
    cells = tf.cast(quotients, tf.float64) / (MICROSECONDS_PER_DAY // unit)
    return tf.where(is_match & is_valid_day & is_valid_time, cells, fallback)


def _join_zero_padded(fields: list[tf.Tensor], widths: list[int], separator: str) -> tf.Tensor:
    pairs = zip(fields, widths, strict=True)
    padded_fields = [tf.as_string(field, width=width, fill="0") for field, width in pairs]
    return tf.strings.join(padded_fields, separator)


def _format_time(times: tf.Tensor, offsets: tf.Tensor, column: DateColumn) -> tf.Tensor:
    seconds, unit = times // MICROSECONDS_PER_SECOND, column.time_unit
    text = _join_zero_padded([seconds // 3600 % 24, seconds // 60 % 60, seconds % 60], [2] * 3, ":")
    if digit_count := len(str(MICROSECONDS_PER_SECOND // unit)) - 1:
        fraction = times % MICROSECONDS_PER_SECOND // unit
        text += "." + tf.as_string(fraction, width=digit_count, fill="0")
    if column.time_zone in ("", "UTC"):
        return text + "Z"
    minutes = tf.abs(offsets) // _MICROSECONDS_PER_MINUTE
    sign = tf.where(offsets < 0, "-", "+")
    return text + sign + _join_zero_padded([minutes // 60, minutes % 60], [2, 2], ":")


def format_dates(column: DateColumn, days: tf.Tensor) -> tf.Tensor:
    """Format dates in ISO 8601, in the zone of `column`.

    Args:
        column: A date column. Unless its resolution is one day, the time is written too.
        days: float64 `[batch_size]`, in days since 1970-01-01 UTC.

    Returns:
        string `[batch_size]`: `""` where `days` is NaN or out of range.
    """
    has_time, unit = column.resolution != 1, column.time_unit
    is_in_range = tf.abs(days) < _MAX_ABSOLUTE_DAYS
    unit_counts = tf.math.rint(tf.where(is_in_range, days, 0) * (MICROSECONDS_PER_DAY // unit))
    times = tf.cast(unit_counts, tf.int64) * unit
    table = get_offset_table(column.time_zone)
    offsets = _look_up_offsets(times, table.transitions, table)
    times += offsets + (0 if has_time else MICROSECONDS_PER_DAY // 2)  # To the nearest day.
    text = _join_zero_padded(
        [*_convert_days_to_date(times // MICROSECONDS_PER_DAY)], [4, 2, 2], "-"
    )
    if has_time:
        text += "T" + _format_time(times, offsets, column)
    return tf.where(is_in_range, text, "")
