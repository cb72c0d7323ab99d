"""The trading sessions of the main exchanges, and the comparison of bar times with them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.market.rows import Times, floor_to_days
from goant.market.settings import BarStamp

# Nanoseconds since midnight.
type Clocks = NDArray[np.int64]

MINUTE = 60 * 10**9
_DAY = 24 * 60 * MINUTE
# The sessions of each exchange, as HHMM-HHMM in its time zone.
SCHEDULES = (
    ("America/New_York", "0930-1600"),
    ("America/New_York", "0400-2000"),
    ("Asia/Shanghai", "0930-1130 1300-1500"),
    ("Asia/Hong_Kong", "0930-1200 1300-1600"),
    ("Asia/Tokyo", "0900-1130 1230-1500"),
    ("Asia/Tokyo", "0900-1130 1230-1530"),
    ("Asia/Seoul", "0900-1530"),
    ("Asia/Taipei", "0900-1330"),
    ("Asia/Kolkata", "0915-1530"),
    ("Australia/Sydney", "1000-1600"),
    ("Europe/Berlin", "0900-1730"),
    ("Europe/London", "0800-1630"),
)
# Half-hour bars that end in Seoul have the stamps of those that start in New York.
_NUMERIC_CODE_ZONES = ("Asia/Seoul", "Asia/Taipei")
# Auction bars and minutes without trading may differ from the schedule.
_MAX_MISMATCH_SHARE = 1 / 8
_STAMPS: tuple[BarStamp, ...] = ("start", "end")


class ScheduleMatch(NamedTuple):
    """The bars of one exchange, and how many of their stamps differ from those of the data."""

    mismatch_count: int
    zone: str
    stamp: BarStamp
    starts: Clocks
    ends: Clocks


def compute_bar_length(times: Times) -> int:
    """Return the most frequent step within a day of the distinct `times`, in nanoseconds."""
    days = floor_to_days(times)
    steps, counts = np.unique(np.diff(times)[days[1:] == days[:-1]], return_counts=True)
    return int(steps[counts.argmax()].astype(np.int64)) if len(steps) else _DAY


def match_schedules(
    times: Times, symbols: Collection[str], zone: str | None = None
) -> list[ScheduleMatch]:
    """Return the schedules, of `zone` or of any zone, that fit the local `times` equally well."""
    clocks, length = list_usual_clocks(times), compute_bar_length(times)
    # Irregular or sub-second stamps are not bars of a schedule.
    if len(clocks) < 2 or _DAY // length > 100 * len(clocks):
        return []
    has_letter_codes = bool(symbols) and not any(symbol[:1].isdigit() for symbol in symbols)
    # Vendors count bars from each session's open more often than from midnight.
    for is_from_midnight in (False, True):
        matches = []
        for name, sessions in SCHEDULES:
            is_excluded = has_letter_codes and name in _NUMERIC_CODE_ZONES
            if zone in (None, name) and not is_excluded:
                starts, ends = _list_scheduled_bars(sessions, length, is_from_midnight)
                matches += [
                    ScheduleMatch(len(np.setxor1d(clocks, stamps)), name, stamp, starts, ends)
                    for stamp, stamps in zip(_STAMPS, (starts, ends), strict=True)
                ]
        best_count = min((match.mismatch_count for match in matches), default=0)
        if best_count <= _MAX_MISMATCH_SHARE * len(clocks):
            return [match for match in matches if match.mismatch_count == best_count]
    return []


def count_times_in_session(times: Times, zone: str) -> int:
    """Count the local `times` that lie between the earliest open and the latest close of `zone`."""
    bounds = [_parse_sessions(sessions) for name, sessions in SCHEDULES if name == zone]
    edges = [edge for sessions in bounds for session in sessions for edge in session] or [0, _DAY]
    clocks = get_clocks(times)
    return int(np.count_nonzero((clocks >= min(edges)) & (clocks <= max(edges))))


def _list_scheduled_bars(sessions: str, length: int, from_midnight: bool) -> tuple[Clocks, Clocks]:
    edges = []
    for open_, close in _parse_sessions(sessions):
        first_edge = open_ + (-open_ % length if from_midnight else 0)
        edges.append(np.unique([open_, *range(first_edge, close, length), close]))
    return np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])


def _parse_sessions(sessions: str) -> list[list[int]]:
    return [
        [(60 * int(clock[:2]) + int(clock[2:])) * MINUTE for clock in session.split("-")]
        for session in sessions.split()
    ]


def get_clocks(times: Times) -> Clocks:
    return (times - floor_to_days(times)).astype("timedelta64[ns]").astype(np.int64)


def list_usual_clocks(times: Times) -> Clocks:
    """Return the times of day that occur at least half as often as the most frequent one."""
    clocks, counts = np.unique(get_clocks(times), return_counts=True)
    return clocks[2 * counts >= counts.max(initial=0)]
