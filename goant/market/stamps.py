"""Determine whether intraday bars are stamped at their start, and move such stamps to the end.

A setting or a vendor's layout declares the convention. Otherwise the usual times of day are
compared with the bars that each exchange's sessions produce under both conventions.
"""

from collections.abc import Collection

import numpy as np

from goant.errors import DataError
from goant.market.books.sessions import DAY, parse_bar_length
from goant.market.findings import LoadLog
from goant.market.rows import Rows, Times
from goant.market.schedules import (
    MINUTE,
    compute_bar_length,
    get_clocks,
    list_usual_clocks,
    match_schedules,
)
from goant.market.settings import BarStamp, DataSettings

# The last bar of a day ends 1 microsecond before midnight, which keeps it on its date.
_END_OF_DAY = DAY - 1000
_AMBIGUITY = "The bars may be stamped at their start or at their end; the first is at {clock}."
_REMEDY = "Pass --bar-stamp start or --bar-stamp end."


def restamp_rows(
    rows: Rows, holdout_start: np.datetime64, settings: DataSettings, log: LoadLog
) -> Rows:
    """Return intraday `rows` stamped at the end of each bar. Only development rows decide.

    Raises:
        DataError: If both conventions fit and `settings.bar` would merge the bars.
    """
    times = rows.times[rows.times < holdout_start]
    stamp = settings.bar_stamp or log.bar_stamp
    if stamp == "end":
        return rows
    symbols = rows.list_symbols(rows.mark_before(holdout_start))
    stamp = stamp or detect_bar_stamp(times, symbols)
    if stamp is None:
        ambiguity = _AMBIGUITY.format(clock=str(times[0].astype("datetime64[m]"))[-5:])
        if settings.bar and compute_bar_length(times) < parse_bar_length(settings.bar) < DAY:
            raise DataError(f"{ambiguity} bar={settings.bar!r} needs to know which. {_REMEDY}")
        log.add_finding("bar_stamps", f"{ambiguity} They are read as ends. {_REMEDY}")
    if stamp != "start":
        return rows
    log.add_conversion("bars stamped at their start are stamped at their end")
    return rows.assign_times(compute_end_times(rows.times, times))


def detect_bar_stamp(times: Times, symbols: Collection[str]) -> BarStamp | None:
    """Return the convention of the distinct, ascending local `times`, or None if both fit."""
    clocks = list_usual_clocks(times)
    if _END_OF_DAY in clocks:
        return "end"
    if stamps := {match.stamp for match in match_schedules(times, symbols)}:
        return stamps.pop() if len(stamps) == 1 else None
    # Any other exchange opens and closes on a quarter of an hour, and most on a half.
    length = compute_bar_length(times)
    is_short = length < 15 * MINUTE
    grid = (15 if is_short else 30) * MINUTE
    if not len(clocks) or clocks[0] % grid:
        return "end"
    stops_before_close = clocks[-1] % grid and not (clocks[-1] + length) % grid
    return "start" if is_short and clocks[0] and stops_before_close else None


def compute_end_times(starts: Times, sample: Times) -> Times:
    """Return the end of the bar at each of the ascending `starts`, for bars like `sample`."""
    clocks = get_clocks(starts)
    ends = np.minimum(clocks + compute_bar_length(sample), _END_OF_DAY)
    # A session's first or last bar may be shorter than the others.
    if match := next((m for m in match_schedules(sample, ()) if m.stamp == "start"), None):
        is_scheduled = np.isin(clocks, match.starts)
        ends[is_scheduled] = match.ends[np.searchsorted(match.starts, clocks[is_scheduled])]
    # An irregular stamp must not overtake the next bar.
    return np.maximum.accumulate(starts + (ends - clocks).astype("timedelta64[ns]"))
