"""Refuse to score data that is out of date: its newest bar, or any input of the model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.calendars import Calendar
from goant.market.findings import format_count, format_examples
from goant.market.loading import Market
from goant.market.panel import Grid, Panel
from goant.market.rows import Times, floor_to_days, format_time
from goant.market.rules_schema import EVERY_DAY, WEEKDAYS, MarketRules
from goant.market.symbols import find_symbol_indices
from goant.market.updates import find_table_updates, find_value_updates
from goant.portfolio.settings import ApplySettings

_DAY = np.timedelta64(1, "D")
_MAX_REPEATED_SHARE = 0.9
_RECENT_DAY_COUNT = 60
_MIN_WEEKLY_STEP = 5 * _DAY
_MIN_DAYS_OF_FULL_YEAR = 340
# The default `max_bar_age` allows at least this long for fetching the data.
_MIN_BAR_AGE = np.timedelta64(1, "h")
# Bars that are more sessions old than this are too old to be worth counting.
_MAX_COUNTED_SESSIONS = 1000
# A column is overdue after this multiple of its usual longest interval.
_VALUE_MARGIN, _TABLE_MARGIN = 1.25, 1.5
# Applies to a joined field whose history is too short to show an interval.
_MAX_AGE_WITHOUT_INTERVAL = 183 * _DAY
_ERROR_SHARE, _WARNING_SHARE = 0.5, 0.2


class StaleDataError(DataError):
    """The newest bar is too old or repeats the previous one, or an input is no longer updated."""


def check_freshness(
    market: Market,
    panel: Panel,
    settings: ApplySettings,
    *,
    columns: Iterable[str],
    horizon: int,
    days_per_year: float,
    update_intervals: Mapping[str, float],
    library: Mapping[str, Grid],
) -> list[str]:
    """Check the age of the last bar of `panel`, and of the inputs on that bar. Return warnings.

    Args:
        market: The source of `panel`.
        columns: The fields and groups that the model reads.
        horizon: The run's horizon, after which a signal has expired.
        days_per_year: The development window's, which shows weekend trading that a short `panel`
            may not.
        update_intervals: The development window's, from `measure_update_intervals`. Those of the
            other columns are measured on `market`.
        library: The grids of existing factors that the model reads.

    Raises:
        StaleDataError: If the last bar or an input is too old.
        DataError: If the last bar is later than `settings.as_of`.
    """
    calendar = _create_calendar(market.rows.times, panel.rules, days_per_year, settings)
    _check_bar_age(market.rows.times, panel.intraday, calendar, settings, horizon)
    _check_repeated_closes(panel)
    for name, grid in library.items():
        if np.isnan(grid[-1][panel.members[-1]]).all():
            raise StaleDataError(
                f"The data is stale: the library factor {name} has no value on "
                f"{format_time(panel.times[-1])}. Update its file."
            )
    checker = _InputChecker(market, panel, settings, update_intervals)
    names = sorted({*columns, *panel.trading, market.settings.universe or "all"})
    warnings = [checker.check_values(name) for name in names if _may_be_stale(panel, name)]
    warnings += [*map(checker.check_table, names), _describe_missing_sessions(calendar)]
    return [*dict.fromkeys(filter(None, warnings))]


def _may_be_stale(panel: Panel, name: str) -> bool:
    """Return whether `name` is a field that many members lack a new value of on the last bar.

    The values of trading columns, universes and groups may rightly stay the same for years.
    """
    if name not in panel.fields:
        return False
    recent_values = panel.fields[name][-2:, panel.members[-1]]
    is_new = np.abs(recent_values[-1] - recent_values[0]) > 0
    return bool(np.count_nonzero(~is_new) > _WARNING_SHARE * len(is_new))


def _create_calendar(
    times: Times, rules: MarketRules, days_per_year: float, settings: ApplySettings
) -> Calendar:
    if rules.calendar == WEEKDAYS and days_per_year > _MIN_DAYS_OF_FULL_YEAR:
        rules = rules.model_copy(update={"calendar": EVERY_DAY})
    job_day = np.datetime64((settings.as_of or datetime.now()).isoformat()[:10])
    return Calendar(rules, np.unique(floor_to_days(times))[-_RECENT_DAY_COUNT:], job_day)


def _get_day_step(calendar: Calendar) -> np.timedelta64:
    """Return one day, or the length of weekly or monthly bars."""
    step = np.median(np.diff(calendar.bar_days)) if len(calendar.bar_days) > 5 else _DAY
    return step if step >= _MIN_WEEKLY_STEP else _DAY


def _describe_missing_sessions(calendar: Calendar) -> str | None:
    if _get_day_step(calendar) > _DAY or not len(days := calendar.list_missing_sessions()):
        return None
    return (
        f"The data lacks {format_count(len(days), 'recent trading day')} of the calendar "
        f"{calendar.rules.calendar}: {format_examples([*map(str, days[::-1])])}. Formula windows "
        "that span a missing day are wrong."
    )


def _check_bar_age(
    times: Times, intraday: bool, calendar: Calendar, settings: ApplySettings, horizon: int
) -> None:
    as_of, last_day = settings.as_of, calendar.bar_days[-1]
    job_time = as_of or datetime.now().astimezone()
    if isinstance(job_time, datetime) and job_time.tzinfo:
        with suppress(OverflowError, ValueError):  # In the years 1 and 9999, the zone is moot.
            job_time = job_time.astimezone(calendar.timezone)
        job_time = job_time.replace(tzinfo=None)
    now, today = np.datetime64(job_time, "us"), np.datetime64(job_time, "D")
    has_clock_time = intraday and isinstance(as_of, datetime)
    if as_of and (times[-1].astype("M8[us]") > now if has_clock_time else last_day > today):
        newest = format_time(times[-1]) if has_clock_time else last_day
        raise DataError(f"The data runs to {newest}, past --as-of {as_of}. Check that date.")

    sessions = calendar.list_sessions(last_day + _get_day_step(calendar), today)
    if len(sessions) > settings.max_age:
        raise StaleDataError(
            f"The data is stale: its newest date is {last_day}, "
            f"{format_count(len(sessions), 'trading day')} before {today}. Update it, raise "
            f"--max-age, or score that day with --as-of {last_day}."
        )
    # An explicit allowance of whole days replaces the default one in bars.
    allows_days = "max_age" in settings.model_fields_set and settings.max_age > 0
    if not intraday or len(times) < 2 or (allows_days and settings.max_bar_age is None):
        return
    max_bar_age = settings.max_bar_age
    if max_bar_age is None:
        max_bar_age = max(horizon, round(_MIN_BAR_AGE / np.diff(times).min()))
    days = np.append(last_day, sessions[:_MAX_COUNTED_SESSIONS])
    if (age := _count_missing_bars(times, calendar, days, now)) > max_bar_age:
        raise StaleDataError(
            f"The data is stale: its newest bar is at {pd.Timestamp(times[-1]).floor('s')}, "
            f"{format_count(age, 'bar')} before {job_time:%Y-%m-%d %H:%M} "
            f"({calendar.timezone or 'local time'}), and --max-bar-age is {max_bar_age}. Update "
            f"it, raise that limit, or score that bar with --as-of {last_day}."
        )


def _count_missing_bars(times: Times, calendar: Calendar, days: Times, now: np.datetime64) -> int:
    """Count the bars that end after `times` and by `now`, at the data's usual times of day."""
    bar_days = floor_to_days(times)
    is_recent = bar_days >= calendar.bar_days[0]
    offsets = np.unique((times - bar_days)[is_recent]).astype("m8[us]")
    early_closes = calendar.get_early_closes()
    ends = np.minimum([early_closes.get(day, now).astype("M8[us]") for day in days], now)
    counts = np.searchsorted(offsets, ends - days, side="right")
    present_count = np.searchsorted(offsets, (times[-1] - days[0]).astype("m8[us]"), side="right")
    return int(max(counts[0] - present_count, 0) + counts[1:].sum())


def _check_repeated_closes(panel: Panel) -> None:
    close, members = panel.fields["close"], panel.members[-1]
    if not panel.intraday and len(close) > 1 and members.sum() >= 10:
        repeated_share = (close[-1] == close[-2])[members].mean()
        if repeated_share > _MAX_REPEATED_SHARE:
            raise StaleDataError(
                f"The data is stale: on {floor_to_days(panel.times)[-1]}, {repeated_share:.0%} of "
                "the closes repeat the previous day's. Fetch that day again, or remove it if it "
                "was a holiday."
            )


class _InputChecker:
    """Compares each input's age on the last bar with its usual interval between updates."""

    def __init__(
        self,
        market: Market,
        panel: Panel,
        settings: ApplySettings,
        intervals: Mapping[str, float],
    ) -> None:
        self._market, self._intervals, self._max_age = market, intervals, settings.max_input_age
        days = np.unique(floor_to_days(market.rows.times))
        # A daily input may arrive a session after the prices.
        self._last_day, self._due_day = days[-1], days[-2:][0]
        members = [panel.symbols[column] for column in np.flatnonzero(panel.members[-1])]
        self._member_codes = find_symbol_indices(members, market.rows.symbols)

    def check_values(self, name: str) -> str | None:
        """Raise if field `name` is overdue for most members. Return a warning if it is for many."""
        if (updates := find_value_updates(self._market, name, self._last_day + _DAY)) is None:
            return None
        last_days = updates.get_last_days(len(self._market.rows.symbols))[self._member_codes]
        last_days = np.sort(last_days[~np.isnat(last_days)])
        interval = self._intervals.get(name, updates.measure_interval())
        overdue_days = last_days[self._mark_overdue(last_days, interval, _VALUE_MARGIN)]
        if len(overdue_days) <= _WARNING_SHARE * len(last_days):
            return None
        table = self._market.joined_tables.get(name)
        last_update = overdue_days[len(overdue_days) // 2]
        finding = (
            f"{name}{f' in {table.name}' if table else ''} is out of date for {len(overdue_days)} "
            f"of {len(last_days)} members, typically since {last_update}, "
            f"{self._describe_age(last_update, interval)}."
        )
        if len(overdue_days) > _ERROR_SHARE * len(last_days):
            raise StaleDataError(
                f"The data is stale: {finding} Update it, or accept it with --max-input-age DAYS."
            )
        return finding

    def check_table(self, name: str) -> str | None:
        """Return a warning if the side table with column `name` is overdue for a new date."""
        updates = find_table_updates(self._market, name, self._last_day + _DAY)
        if updates is None or not len(updates.days):
            return None
        interval = self._intervals.get(f"*{name}", updates.measure_interval())
        if interval is None and self._max_age is None:
            is_old = self._last_day - updates.days[-1] > _MAX_AGE_WITHOUT_INTERVAL
            is_overdue = is_old and name in self._market.schema.fields
        else:
            is_overdue = self._mark_overdue(updates.days[-1:], interval, _TABLE_MARGIN)[0]
        if not is_overdue:
            return None
        return (
            f"The side table {self._market.joined_tables[name].name} ends on {updates.days[-1]}, "
            f"{self._describe_age(updates.days[-1], interval)}. Pass a newer one with --join."
        )

    def _mark_overdue(self, days: Times, interval: float | None, margin: float) -> np.ndarray:
        is_overdue = (self._due_day - days).astype(int) > margin * (interval or 0)
        if self._max_age is None:
            return is_overdue & (interval is not None)
        return (self._last_day - days).astype(int) > self._max_age

    def _describe_age(self, day: np.datetime64, interval: float | None) -> str:
        age = f"{format_count(int((self._last_day - day).astype(int)), 'day')} before the last bar"
        if self._max_age is not None:
            return f"{age}; --max-input-age is {self._max_age}"
        if interval is None:
            return age
        cadence = f"within {interval:g} days" if interval else "daily"
        return f"{age}; it is usually updated {cadence}"
