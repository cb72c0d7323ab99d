"""Parse snapshot times to nanoseconds since 1970. `label` names the column in error messages."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.books.sessions import HOUR, MINUTE, SECOND
from goant.market.reading.cells import dictionary_encode
from goant.market.rows import floor_to_days
from goant.market.times import parse_times

type Integers = NDArray[np.int64]
NO_TIME = np.iinfo(np.int64).min

_TIMESTAMP_PATTERN = (
    r"(?i)^\s*(?P<day>.*?)[T\s_-]*(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9}))?)?"
    r"\s*(?P<meridiem>[AP]M)?\s*(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?\s*$"
)
_UNIX_EPOCH_SERIAL = 25_569
_UTC_NAMES = ("Z", "UTC", "ETC/UTC", "+00:00", "+0000")


class Timestamps(NamedTuple):
    """`has_date` is false for times of day. A cell without a digit is NO_TIME."""

    time: Integers
    has_date: bool = True
    is_utc: bool = False


def parse_timestamps(column: pa.Array, label: str, date_format: str | None) -> Timestamps:
    """Parse a temporal, numeric or text column. Raises `DataError` for an invalid cell."""
    dtype = column.type
    if pa.types.is_timestamp(dtype):
        time = _convert_to_nanoseconds(pc.local_timestamp(column) if dtype.tz else column, label)
        return Timestamps(time, is_utc=(dtype.tz or "").upper() in _UTC_NAMES)
    if pa.types.is_time(dtype) or pa.types.is_duration(dtype):
        dtype = pa.time64("ns") if pa.types.is_time(dtype) else pa.duration("ns")
        return Timestamps(_cast_to_integers(column, dtype), has_date=False)
    if pa.types.is_floating(dtype):
        column = column.cast(pa.decimal128(30, 10), safe=False)  # formats without an exponent
    codes, text = _factorize_strings(column)
    time = np.full(len(text), NO_TIME)
    has_digit = _match_pattern(text, r"\d")
    if not has_digit.any():
        return Timestamps(time[codes])
    timestamps = _parse_text(text.filter(has_digit), label, date_format)
    time[has_digit] = timestamps.time
    return timestamps._replace(time=time[codes])


def parse_dates(column: pa.Array, label: str, date_format: str | None) -> Integers:
    """Return each row's midnight. Raises `DataError` for an invalid cell."""
    codes, text = _factorize_strings(column)
    try:
        # `date_format` may be a full timestamp format; use its date part.
        dates = parse_times(text, date_format and re.split(r"[T ]*%[HI]", date_format)[0])
    except DataError as error:
        raise DataError(f"{label} cannot be read: {error}") from error
    _require_valid(~np.isnat(dates) | ~_match_pattern(text, r"\d"), text, label)
    return floor_to_days(dates).astype("datetime64[ns]").view(np.int64)[codes]


def _factorize_strings(column: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    codes, values = dictionary_encode(pa.chunked_array([column]))
    return codes, pc.utf8_trim(values.cast(pa.string()).fill_null(""), " \t\xa0'\"")


def _cast_to_integers(column: pa.Array, dtype: pa.DataType) -> Integers:
    ticks = column.cast(dtype).view(pa.int64())
    return (ticks.fill_null(NO_TIME) if ticks.null_count else ticks).to_numpy()


def _convert_to_nanoseconds(column: pa.Array, label: str) -> Integers:
    ticks = _cast_to_integers(column, column.type)
    scale = int(np.timedelta64(1, column.type.unit) // np.timedelta64(1, "ns"))
    non_null = ticks[ticks != NO_TIME] if column.null_count else ticks
    if len(non_null) and max(-int(non_null.min()), int(non_null.max())) * scale >= 2**63:
        raise DataError(f"{label} contains a time outside the years 1678 to 2261. Remove its row.")
    time = ticks * scale
    return np.where(ticks == NO_TIME, NO_TIME, time) if column.null_count else time


def _parse_text(text: pa.Array, label: str, date_format: str | None) -> Timestamps:
    if ":" not in text[0].as_py():
        return _parse_digits(text, label)
    if date_format is None and pc.min(pc.utf8_length(text)).as_py() > len("2024-01-31"):
        with suppress(pa.ArrowInvalid):
            return Timestamps(_cast_to_integers(text, pa.timestamp("ns")))
        if pc.all(pc.ends_with(text, "Z")).as_py():
            with suppress(pa.ArrowInvalid):
                return Timestamps(_cast_to_integers(text, pa.timestamp("ns", "UTC")), is_utc=True)
    groups = pc.extract_regex(text, _TIMESTAMP_PATTERN)
    _require_valid(groups.is_valid().to_numpy(zero_copy_only=False), text, label)
    hour, minute, second = (_parse_group(groups, name) for name in ("hour", "minute", "second"))
    meridiem = pc.utf8_upper(groups.field("meridiem")).to_numpy(zero_copy_only=False)
    hour = np.where(meridiem == "", hour, hour % 12 + 12 * (meridiem == "PM"))
    time = _compute_time_of_day(hour, minute, second, text, label)
    time += _parse_group(groups, "fraction")
    date_text = groups.field("day")
    if not date_text[0].as_py():
        _require_valid(pc.equal(date_text, "").to_numpy(zero_copy_only=False), text, label)
        return Timestamps(time, has_date=False)
    dates = parse_dates(date_text, label, date_format)
    _require_valid(dates != NO_TIME, text, label)
    return Timestamps(dates + time, is_utc=groups.field("zone")[0].as_py().upper() in _UTC_NAMES)


def _parse_digits(text: pa.Array, label: str) -> Timestamps:
    """Parse 93000, 93000000, 20211201093000, 20211201093000000, or Unix time."""
    integer, fraction = _split_numbers(text, label)
    width = len(str(integer.max()))
    if width == 5 and (time := _parse_serial_dates(text)) is not None:
        return Timestamps(time)
    if width in (10, 13, 16, 19):
        time = integer * 10 ** (19 - width) + fraction // 10 ** (width - 10)
        return Timestamps(time, is_utc=True)
    _require_valid((fraction == 0) & (width in (5, 6, 8, 9, 14, 17)), text, label)
    integer, milliseconds = np.divmod(integer, 1000 if width in (8, 9, 17) else 1)
    date, hhmmss = np.divmod(integer, 10**6)
    time = _compute_time_of_day(hhmmss // 10**4, hhmmss // 100 % 100, hhmmss % 100, text, label)
    time += milliseconds * 10**6
    if width < 14:
        # 20211201 is a valid time with milliseconds, but is much more likely a date.
        _require_valid(~_match_pattern(text, r"^(19|20)\d\d[01]\d[0-3]\d(\.|$)"), text, label)
        return Timestamps(time, has_date=False)
    return Timestamps(parse_dates(pa.array(date), label, None) + time)


def _split_numbers(text: pa.Array, label: str) -> tuple[Integers, Integers]:
    """Return the integer parts, and the fractions in nanoseconds."""
    if pc.all(pc.ascii_is_decimal(text)).as_py():
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.int64()).to_numpy(), np.zeros(len(text), np.int64)
    groups = pc.extract_regex(text, r"^(?P<integer>[0-8]?\d{1,18})(?:\.(?P<fraction>\d{0,9})\d*)?$")
    _require_valid(groups.is_valid().to_numpy(zero_copy_only=False), text, label)
    return _parse_group(groups, "integer"), _parse_group(groups, "fraction")


def _parse_serial_dates(text: pa.Array) -> Integers | None:
    """Parse spreadsheet serial dates; return None if the values may be seconds since midnight.

    Only fractions of a day have many decimals and are all whole numbers of centiseconds.
    """
    centiseconds = (text.cast(pa.float64()).to_numpy() - _UNIX_EPOCH_SERIAL) * 86_400 * 100
    rounded = np.rint(centiseconds)
    has_many_decimals = _match_pattern(text, r"\.\d{6,}[1-9]").any()
    if not has_many_decimals or np.abs(centiseconds - rounded).max() > 0.005:
        return None
    return rounded.astype(np.int64) * (SECOND // 100)


def _parse_group(groups: pa.StructArray, name: str) -> Integers:
    """Return a regex group as integers, 0 if absent. `fraction` is returned in nanoseconds."""
    pad = pc.utf8_rpad if name == "fraction" else pc.utf8_lpad
    return pad(groups.field(name), 9, "0").cast(pa.int64()).to_numpy()


def _match_pattern(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def _compute_time_of_day(
    hour: Integers, minute: Integers, second: Integers, text: pa.Array, label: str
) -> Integers:
    _require_valid((hour < 24) & (minute < 60) & (second < 60), text, label)
    return hour * HOUR + minute * MINUTE + second * SECOND


def _require_valid(is_valid: NDArray[np.bool_], text: pa.Array, label: str) -> None:
    if not is_valid.all():
        raise DataError(
            f"{label} contains {text[int(is_valid.argmin())].as_py()!r}, which is not a date or a "
            "time of day. Use the format 2024-01-31 09:30:03.500."
        )
