"""A market's trading sessions. `exchange_calendars` is imported on first use, as that is slow."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.market.rows import Times, floor_to_days
from goant.market.rules_schema import EVERY_DAY, WEEKDAYS, MarketRules, load_market_rules
from goant.market.symbols import format_suggestion

_DAY = np.timedelta64(1, "D")
# The library refuses a range without sessions, and no closure is this long.
_MARGIN = 30 * _DAY
# The library's timestamps end in 2262. Sessions further away than this count as weekdays.
_MAX_SPAN = 3650 * _DAY
_MIN_WEEKEND_SHARE = 0.05


def validate_calendar(rules: MarketRules) -> None:
    """Raise `SettingsError` if the profile names an unknown calendar."""
    if rules.calendar in (EVERY_DAY, WEEKDAYS, load_market_rules(rules.base).calendar):
        return
    import exchange_calendars

    if rules.calendar not in (names := exchange_calendars.get_calendar_names()):
        raise SettingsError(
            f"The market '{rules.name}' has the unknown calendar '{rules.calendar}'."
            f"{format_suggestion(rules.calendar, names)} Give an exchange's MIC code, such as "
            f"XLON or XTKS, or '{WEEKDAYS}' or '{EVERY_DAY}'."
        )


@dataclass(frozen=True, eq=False)
class Calendar:
    """The sessions of `rules` from the first of `bar_days` on.

    Attributes:
        bar_days: The data's recent dates. A market without an exchange calendar, or beyond its
            range, trades on weekdays and on the weekend days that these usually include.
        last_day: The last date to be queried.
    """

    rules: MarketRules
    bar_days: Times
    last_day: np.datetime64

    @property
    def timezone(self) -> tzinfo | None:
        """The zone of the data's times. None is the machine's."""
        if self.rules.timezone:
            return ZoneInfo(self.rules.timezone)
        return self._exchange.tz if self._exchange else None

    def list_sessions(self, first_day: np.datetime64, last_day: np.datetime64) -> Times:
        """Return the trading dates from `first_day` to `last_day`, inclusive."""
        days = np.arange(first_day, last_day + _DAY, dtype="M8[D]")
        is_session = np.is_busday(days, self._weekmask)
        if self._exchange:
            sessions = floor_to_days(self._exchange.sessions.to_numpy())
            is_known = (days >= sessions[0]) & (days <= sessions[-1])
            is_session[is_known] = np.isin(days[is_known], sessions)
        return days[is_session & ~np.isin(days, np.array(self.rules.holidays, "M8[D]"))]

    def list_missing_sessions(self) -> Times:
        """Return the known trading dates that `bar_days` skip."""
        if self.rules.calendar != EVERY_DAY and not self._exchange:
            return self.bar_days[:0]
        last_day = self.bar_days[-1]
        if self._exchange:
            last_day = min(last_day, np.datetime64(self._exchange.last_session.date()))
        return np.setdiff1d(self.list_sessions(self.bar_days[0], last_day), self.bar_days)

    def get_early_closes(self) -> dict[np.datetime64, np.datetime64]:
        """Return the local closing time of each half day."""
        if not self._exchange:
            return {}
        closes = self._exchange.closes[self._exchange.early_closes]
        times = closes.dt.tz_convert(self.timezone).dt.tz_localize(None).to_numpy()
        return dict(zip(floor_to_days(times), times, strict=True))

    @property
    def _weekmask(self) -> list[bool]:
        if self.rules.calendar == EVERY_DAY:
            return [True] * 7
        weekend = (np.is_busday(self.bar_days, day).mean() for day in ("Sat", "Sun"))
        return [True] * 5 + [bool(share > _MIN_WEEKEND_SHARE) for share in weekend]

    @cached_property
    def _exchange(self) -> Any:
        """The library's calendar, or None if the profile has none for these dates."""
        if self.rules.calendar in (EVERY_DAY, WEEKDAYS):
            return None
        import exchange_calendars

        start, data_end = pd.Timestamp(self.bar_days[0] - _MARGIN), self.bar_days[-1]
        end = pd.Timestamp(np.clip(self.last_day, data_end, data_end + _MAX_SPAN) + _MARGIN)
        try:
            return exchange_calendars.get_calendar(self.rules.calendar, start=start, end=end)
        except ValueError:
            # Some exchanges announce holidays a year at a time, which bounds their calendars.
            bounds = exchange_calendars.get_calendar(self.rules.calendar)
        start, end = max(start, bounds.bound_min() or start), min(end, bounds.bound_max() or end)
        if end - start < _MARGIN:
            return None
        return exchange_calendars.get_calendar(self.rules.calendar, start=start, end=end)
