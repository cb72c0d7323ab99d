"""Convert times that were saved in UTC to the exchange's clock.

The zone is the `timezone` setting, else the vendor's, else China's for A-share codes. Without one,
intraday bars get the zone whose sessions they fit, and a daily bar stamped late on a UTC day gets
the date that keeps it off Sundays.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.findings import LoadLog
from goant.market.rows import Mask, Rows, Times, floor_to_days, format_time, is_intraday
from goant.market.schedules import (
    MINUTE,
    SCHEDULES,
    count_times_in_session,
    get_clocks,
    match_schedules,
)
from goant.market.settings import NO_TIMEZONE
from goant.market.symbols import are_a_shares
from goant.market.times import Offsets

A_SHARE_ZONE = "Asia/Shanghai"
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6
# No zone is over 14 hours ahead of UTC, so an earlier time is not the next day's midnight.
_EARLIEST_MIDNIGHT = 600 * MINUTE
# Daylight saving time moves a stamp by an hour, and neighbouring exchanges differ by another.
_MAX_CLOCK_DISTANCE = 120 * MINUTE
# A table with more times of day is not one of daily values.
_MAX_DAILY_CLOCKS = 64
_ZERO, _ONE_DAY = np.timedelta64(0, "ns"), np.timedelta64(1, "D")


def localize_rows(
    rows: Rows, offsets: Offsets, timezone: str | None, vendor_zone: str | None, log: LoadLog
) -> Times:
    """Return the exchange time of each of `rows.times`, which are as written and in any order.

    Args:
        rows: The rows of one table.
        offsets: The UTC offset that each time declares, or NaT.
        timezone: The setting of this name.
        vendor_zone: The zone that the table's layout implies.
        log: Receives the conversion.

    Raises:
        DataError: If a daily bar fits two dates.
    """
    times = rows.times
    may_be_utc = ~np.isnat(offsets) | (_get_weekdays(times) == _SUNDAY)
    if timezone == NO_TIMEZONE or not np.any(
        may_be_utc & ~np.isnat(times) & (get_clocks(times) != 0)
    ):
        return times
    zone = timezone or vendor_zone or (A_SHARE_ZONE if are_a_shares(rows.symbols) else None)
    if is_intraday(rows.assign_times(times), np.nanmax(times) + _ONE_DAY):
        return _localize_intraday_times(times, offsets, zone, log, is_declared=bool(timezone))
    return _localize_daily_times(times, offsets, zone, log, is_strict=True)


def compute_zone_offsets(times: Times, zone: str) -> Offsets:
    """Return the UTC offset of each of `times`, which are on the clock of `zone`."""
    local = pd.DatetimeIndex(times).tz_localize(
        zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward"
    )
    offsets: Offsets = times - local.tz_convert(None).to_numpy()
    return offsets


def localize_side_dates(
    times: Times, offsets: Offsets, timezone: str | None, log: LoadLog
) -> Times:
    """Return the distinct `times` of a side table's column on the clock of the bars."""
    if timezone == NO_TIMEZONE or np.isnat(offsets).all():
        return times
    return _localize_daily_times(times, offsets, timezone or log.zone, log, is_strict=False)


def _localize_daily_times(
    times: Times, offsets: Offsets, zone: str | None, log: LoadLog, *, is_strict: bool
) -> Times:
    """A time at midnight is a date, and never moves. An ambiguous one raises if `is_strict`."""
    has_clock = ~np.isnat(times) & (get_clocks(times) != 0)
    is_naive, is_utc = np.isnat(offsets), offsets == _ZERO
    is_next_day, is_undecided = _mark_next_days(times, has_clock)
    if zone:
        # A time without an offset is local, unless that would put a week from Sunday to Thursday.
        offsets = np.where(is_naive & is_next_day, _ZERO, offsets)
        return _convert_times(times, offsets, has_clock, zone, log)
    is_ambiguous = np.where(is_utc, is_undecided, is_next_day)
    if is_strict and is_ambiguous.any():
        time = times[is_ambiguous].min()
        day = time.astype("datetime64[D]")
        raise DataError(
            f"The daily bar at {format_time(time)} is either that of {day}, or that of "
            f"{day + _ONE_DAY} with its midnight saved in another zone. For the first, pass "
            "--timezone none; for the second, the exchange's zone, such as --timezone Asia/Tokyo."
        )
    if not (is_next_day := is_next_day & is_utc).any():
        return times
    log.add_conversion("daily times late on a UTC day are the next day's local midnight")
    return np.where(is_next_day, floor_to_days(times) + _ONE_DAY, times)


def _localize_intraday_times(
    times: Times, offsets: Offsets, zone: str | None, log: LoadLog, *, is_declared: bool
) -> Times:
    """Convert `times` to `zone`: always if it `is_declared` by the user, else if they fit it."""
    is_valid = ~np.isnat(times)
    if zone and is_declared:
        return _convert_times(times, offsets, is_valid, zone, log)
    has_offset = is_valid & ~np.isnat(offsets)
    if not has_offset.any() or any(finding.kind == "timezone" for finding in log.findings):
        return times
    # The tables of one source share a clock, even if one of them has too few bars to identify it.
    if log.zone:
        return _convert_times(times, offsets, has_offset, log.zone, log)
    written, instants = np.unique(times[has_offset]), np.unique((times - offsets)[has_offset])
    if np.any((_get_weekdays(instants) == _SATURDAY) & (get_clocks(instants) >= 720 * MINUTE)):
        return times  # A market that trades at weekends has no exchange clock.
    if zone is None and not match_schedules(written, ()):
        zones = dict.fromkeys(name for name, _ in SCHEDULES)
        zone = next((z for z in zones if match_schedules(_to_zone(instants, z), (), z)), None)
        if zone is None and np.all(offsets[has_offset] == _ZERO):
            message = "The times are in UTC. For the exchange's clock and dates, pass --timezone."
            log.add_finding("timezone", message)
    if zone is None:
        return times
    # Local times are often saved as if they were UTC.
    counts = [count_times_in_session(t, zone) for t in (written, _to_zone(instants, zone))]
    return times if counts[0] > counts[1] else _convert_times(times, offsets, has_offset, zone, log)


def _convert_times(times: Times, offsets: Offsets, mask: Mask, zone: str, log: LoadLog) -> Times:
    mask = mask & ~np.isnat(offsets)
    local_times = times.copy()
    local_times[mask] = _to_zone(times[mask] - offsets[mask], zone)
    if np.any(local_times[mask] != times[mask]):
        log.add_conversion(f"times converted to {zone}")
        log.zone = zone
    return local_times


def _to_zone(utc_times: Times, zone: str) -> Times:
    return pd.DatetimeIndex(utc_times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _get_weekdays(times: Times) -> NDArray[np.int64]:
    """Return 0 for Monday. The Unix epoch was a Thursday."""
    return (floor_to_days(times).astype(np.int64) + 3) % 7


def _mark_next_days(times: Times, candidates: Mask) -> tuple[Mask, Mask]:
    """Mark the times whose clock occurs on Sundays but not Fridays, and those with both."""
    clocks, weekdays = get_clocks(times), _get_weekdays(times)
    candidates = candidates & (clocks >= _EARLIEST_MIDNIGHT) & (clocks % (15 * MINUTE) == 0)
    is_next_day, is_undecided = np.zeros((2, len(times)), bool)
    distinct_clocks = np.unique(clocks[candidates])
    is_evidence = candidates & np.isin(weekdays, (_FRIDAY, _SUNDAY))
    for clock in distinct_clocks if len(distinct_clocks) <= _MAX_DAILY_CLOCKS else ():
        # A clock that occurs only in midweek follows the nearest one that does not.
        distances = np.abs(clocks[is_evidence] - clock)
        nearest = weekdays[is_evidence][distances == distances.min(initial=_MAX_CLOCK_DISTANCE)]
        sunday_count, friday_count = np.sum(nearest == _SUNDAY), np.sum(nearest == _FRIDAY)
        is_clock = candidates & (clocks == clock)
        is_next_day[is_clock] = sunday_count > 3 * friday_count
        is_undecided[is_clock] = 0 < friday_count <= 3 * sunday_count <= 9 * friday_count
    return is_next_day, is_undecided
