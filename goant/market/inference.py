"""Infer the market profile, and whether bars run round the clock, from the development rows."""

import re
from collections.abc import Sequence

import numpy as np

from goant.market.rows import Times, floor_to_days
from goant.market.rules_schema import MarketChoice, MarketName
from goant.market.settings import DataSettings
from goant.market.symbols import HONG_KONG_CODE, are_a_shares

_MIN_SYMBOL_SHARE = 0.8
_CRYPTO_PAIR = re.compile(
    r"(\w+:)?\w{1,20}[-/]?(USD[TC]?|BUSD|FDUSD|BTC|ETH|EUR|KRW)([-_:]?(PERP|SWAP|USD[TC]?)|\.P)?",
    re.IGNORECASE,
)
# (month, occurrence, weekday) of Martin Luther King Day, Memorial Day, Labor Day and Thanksgiving.
# No other large market closes on two consecutive ones. -1 is the previous month's last.
_US_HOLIDAYS = ((1, 2, "Mon"), (6, -1, "Mon"), (9, 0, "Mon"), (11, 3, "Thu"))
_FIRST_KING_DAY = np.datetime64("1998-01-01")
# A futures market that pauses for an hour a day still trades round the clock.
_MAX_DAILY_BREAK = np.timedelta64(2, "h")


def infer_market(settings: DataSettings, symbols: Sequence[str], times: Times) -> MarketChoice:
    """Return `settings.market`, or else the profile that `symbols` and ascending `times` imply."""
    if settings.market:
        return settings.market
    if are_a_shares(symbols):
        return "cn"
    return _infer_other_market(symbols, times) if settings.market_profiles else "plain"


def infer_round_the_clock(settings: DataSettings, times: Times) -> bool:
    """Return whether a typical day of intraday `times` has no long break, even at midnight."""
    if settings.round_the_clock is not None:
        return settings.round_the_clock
    # The last day has no step across midnight.
    *day_starts, last_day_start = np.unique(floor_to_days(times), return_index=True)[1]
    if not day_starts:
        return False
    steps = np.diff(times)[:last_day_start]
    longest_steps = np.sort(np.maximum.reduceat(steps, day_starts))
    return bool(longest_steps[len(longest_steps) // 2] <= max(_MAX_DAILY_BREAK, 1.01 * steps.min()))


def _infer_other_market(symbols: Sequence[str], times: Times) -> MarketName:
    days = np.unique(floor_to_days(times))
    if _matches_most_symbols(HONG_KONG_CODE, symbols):
        return "hk"
    # Currency pairs look the same, but do not trade on Saturdays.
    has_pairs = _matches_most_symbols(_CRYPTO_PAIR, symbols)
    has_coins = has_pairs or {"BTC", "ETH"} <= {*map(str.upper, symbols)}
    if has_coins and np.is_busday(days, weekmask="Sat").any():
        return "crypto"
    return "us" if _observes_us_holidays(days) else "plain"


def _matches_most_symbols(pattern: re.Pattern[str], symbols: Sequence[str]) -> bool:
    match_count = sum(pattern.fullmatch(symbol) is not None for symbol in symbols)
    return match_count > _MIN_SYMBOL_SHARE * len(symbols)


def _observes_us_holidays(days: Times) -> bool:
    years = np.unique(days[days >= _FIRST_KING_DAY].astype("M8[Y]")).astype("M8[M]")
    holidays = np.concatenate(
        [
            np.busday_offset(years + np.timedelta64(month - 1, "M"), index, "forward", weekday)
            for month, index, weekday in _US_HOLIDAYS
        ]
    )
    # A holiday is evidence only between two days with bars.
    neighbors = np.busday_offset(holidays[:, None], [-1, 1])
    holidays = holidays[np.isin(neighbors, days).all(axis=1)]
    return len(holidays) >= 2 and not np.isin(holidays, days).any()
