"""Parse dates and times in common formats as `datetime64[ns]`, on the clock as written."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.rows import Times

type Offsets = NDArray[np.timedelta64]

_TIME_OF_DAY = r"(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([AP]M)?"
_OPTIONAL_TIME = rf"(?:[T ]\s*{_TIME_OF_DAY}\s*(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.年]?\s?(\d\d?)[-/.月]\s?(\d\d?)日?{_OPTIONAL_TIME}", re.I)
_COMPACT = re.compile(rf"(\d{{4}})(\d\d)(\d\d){_OPTIONAL_TIME}", re.I)
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_OPTIONAL_TIME}", re.I)
_ALL_DIGITS = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(?:(\d\d)(?:\d{3})?)?")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_NAMES = _MONTHS.split("|")
_NAMED_MONTH_DATE = re.compile(rf"(\d\d?)[- ]?({_MONTHS})[- ]?(\d{{4}})", re.I)
_MONTH_NAME = re.compile(rf"(?=.*\d\D+\d)(?=.*({_MONTHS}))", re.I)
_GROUPED_DIGITS = re.compile(r"(19|20)([,. ]\d{3}){2}")
_NUMBER = re.compile(r"\d+(\.\d*)?")
_UNIX_TIME = re.compile(r"\d{9,19}(\.\d*)?")
_UTC_OFFSET = re.compile(r":\d\d(?:\.\d+)?\s*(?:[AP]M\s*)?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)$", re.I)
_ISO_OFFSET = r"(:\d\d)(?:(\.\d{1,6})\d*)?(?:Z|[+-]\d\d:\d\d)$"
_OFFSET_SAMPLE_SIZE = 200
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_MIN_DATE, _MAX_DATE = np.datetime64("1800-01-01"), np.datetime64("2200-01-01")


def parse_times(values: pa.Array, date_format: str | None = None) -> Times:
    """Parse `values`, with NaT for those that are not dates. Pass distinct values: it is slow.

    Raises:
        DataError: If the order of day and month is ambiguous or inconsistent.
    """
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        local = pc.local_timestamp(values) if getattr(values.type, "tz", None) else values
        return _clamp_times(local.to_numpy(zero_copy_only=False))
    if date_format is None and pa.types.is_string(values.type):
        with suppress(pa.ArrowInvalid):
            clocks = pc.replace_substring_regex(values, _ISO_OFFSET, r"\1\2")
            return _clamp_times(clocks.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
    if date_format is None and (unix_times := _parse_unix_times(values)) is not None:
        return unix_times
    texts = _normalize_texts(values)
    if date_format is not None:
        times = [_parse_with_format(text, date_format) for text in texts]
    else:
        day_first = _is_day_first(texts)
        times = [_parse_time(text, day_first) for text in texts]
    return _clamp_times(np.array(times, "datetime64[us]"))


def parse_utc_offsets(values: pa.Array) -> Offsets:
    """Return the UTC offset that each value declares: 0 for Unix time, and NaT for none."""
    if getattr(values.type, "tz", None):
        offsets = pc.subtract(
            pc.local_timestamp(values), values.cast(pa.timestamp(values.type.unit))
        )
        return offsets.to_numpy(zero_copy_only=False).astype("timedelta64[ns]")
    offsets = np.full(len(values), np.timedelta64("NaT", "ns"))
    if pa.types.is_temporal(values.type):
        return offsets
    sample = values.take(np.arange(0, len(values), len(values) // _OFFSET_SAMPLE_SIZE + 1))
    if all(_parse_offset(text) is None for text in _normalize_texts(sample)):
        return offsets
    if _parse_unix_times(values) is not None:
        return np.zeros_like(offsets)
    # The dates differ, but the times of day repeat.
    tails = pc.replace_substring_regex(values.cast(pa.string()).fill_null(""), r"^[^:]*:", ":")
    encoded = tails.dictionary_encode()
    distinct = [_parse_offset(text) for text in _normalize_texts(encoded.dictionary)]
    return np.array(distinct, offsets.dtype)[encoded.indices.to_numpy()]


def parse_times_of_day(values: pa.Array) -> NDArray[np.timedelta64]:
    """Parse 09:35, 09:35:00.5, 935 or 93500 as offsets from midnight. Other values give NaT."""
    texts = _normalize_texts(values)
    widths = sorted(len(text) for text in texts if text.isdecimal()) or [0]
    # A total row may hold the sum of the times.
    width = widths[-2 if len(widths) > 3 else -1]
    width = 4 if width <= 4 else 6 if width <= 6 else 9
    offsets = np.full(len(texts), np.timedelta64("NaT", "ns"))
    for index, text in enumerate(texts):
        if text.isdecimal() and len(text) <= width:
            digits = text.zfill(width).ljust(9, "0")
            text = f"{digits[:2]}:{digits[2:4]}:{digits[4:6]}.{digits[6:]}"
        if (match := re.fullmatch(_TIME_OF_DAY, text, re.I)) and int(match[1]) < 24:
            offsets[index] = _compute_offset(*match.groups())
    return offsets


def _parse_unix_times(values: pa.Array) -> Times | None:
    """Parse `values` if all are whole seconds or a smaller unit since 1970, from the year 2001."""
    try:
        numbers = values.cast(pa.int64()).fill_null(0).to_numpy()
    except pa.ArrowException:
        return None
    widths = np.floor(np.log10(np.maximum(numbers, 1))).astype(np.int64) + 1
    # 8, 12, 14 and 17 digits spell a date.
    if not np.all(np.isin(widths, (10, 13, 16, 19)) & (numbers < 5 * 10 ** (widths - 1))):
        return None
    return (
        (numbers * 10 ** (19 - widths) // 10**6).astype("datetime64[ms]").astype("datetime64[ns]")
    )


def _parse_offset(text: str) -> np.timedelta64 | None:
    if _UNIX_TIME.fullmatch(text) and not _ALL_DIGITS.fullmatch(text):
        return np.timedelta64(0, "m")
    if not (match := _UTC_OFFSET.search(text)):
        return None
    sign, hours, minutes = match.groups("0")
    return np.timedelta64((-1 if sign == "-" else 1) * (60 * int(hours) + int(minutes)), "m")


def _clamp_times(times: Times) -> Times:
    """Placeholders such as 9999-12-31 would overflow nanoseconds, so they are clamped."""
    days = times.astype("datetime64[D]")
    result = np.where((days < _MIN_DATE) | (days > _MAX_DATE), np.datetime64("NaT", "D"), times)
    result = result.astype("datetime64[ns]")
    result[days > _MAX_DATE] = _MAX_DATE
    return result


def _normalize_texts(values: pa.Array) -> list[str]:
    cells = ("" if value is None else str(value) for value in values.to_pylist())
    return [unicodedata.normalize("NFKC", c).strip(" '\"\t").removesuffix(".0") for c in cells]


def _parse_with_format(text: str, date_format: str) -> np.datetime64 | datetime | None:
    try:
        return datetime.strptime(text, date_format).replace(tzinfo=None)
    except ValueError, re.error:
        # Side tables often use another date format, which is accepted if it is unambiguous.
        return None if _YEAR_LAST.fullmatch(text) else _parse_time(text, True)


def _is_day_first(texts: Sequence[str]) -> bool:
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    day_first = next((match[0] for match in matches if int(match[1]) > 12), None)
    month_first = next((match[0] for match in matches if int(match[2]) > 12), None)
    if day_first and month_first:
        raise DataError(
            f"its dates mix day-first ({day_first}) and month-first ({month_first}) formats. "
            "Write them as YYYY-MM-DD."
        )
    ambiguous = [m[0] for m in matches if m[1] != m[2] and m[0][len(m[1])] != "."]
    if ambiguous and not (day_first or month_first):
        raise DataError(
            f"the date {ambiguous[0]} may be day-first or month-first. "
            "Specify --date-format, such as '%d/%m/%Y'."
        )
    return not month_first


def _parse_time(text: str, day_first: bool) -> np.datetime64 | datetime | None:
    if _GROUPED_DIGITS.fullmatch(text):
        text = re.sub(r"\D", "", text)
    try:
        if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            year, month, day, *time_parts = match.groups()
        elif match := _YEAR_LAST.fullmatch(text):
            first, second, year, *time_parts = match.groups()
            day, month = (first, second) if day_first else (second, first)
            year = year if len(year) == 4 else ("19" if int(year) >= 69 else "20") + year
        elif match := _ALL_DIGITS.fullmatch(text):
            year, month, day, *time_parts = match.groups()
        elif match := _NAMED_MONTH_DATE.fullmatch(text):
            day, month_name, year = match.groups()
            return datetime(int(year), _MONTH_NAMES.index(month_name.lower()) + 1, int(day))
        elif _NUMBER.fullmatch(text):
            return _parse_serial_time(float(text))
        else:
            return pd.Timestamp(text).tz_localize(None) if _MONTH_NAME.match(text) else None
        midnight = np.datetime64(datetime(int(year), int(month), int(day)))
        return midnight + _compute_offset(*time_parts) if time_parts[0] else midnight
    except ValueError, OverflowError:
        return None


def _compute_offset(hour: str, minute: str, second: str, meridiem: str = "") -> np.timedelta64:
    """Return the time since midnight. `second` and `meridiem` are optional regex groups."""
    hours = int(hour) % 12 + 12 * (meridiem.upper() == "PM") if meridiem else int(hour)
    return np.timedelta64(round((hours * 3600 + int(minute) * 60 + float(second or 0)) * 1e6), "us")


def _parse_serial_time(number: float) -> datetime | None:
    """Parse a spreadsheet serial date, or Unix time in any unit from seconds to nanoseconds."""
    if 10_000 <= number < 80_000:
        return _SPREADSHEET_EPOCH + pd.Timedelta(seconds=round(number * 86_400))
    for units_per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / units_per_second < 5e9:
            return pd.Timestamp(round(number / units_per_second * 1e3), unit="ms")
    return None
