"""Simulate intraday bars that add up to given daily bars, with a signal that only they reveal.

Each day's path is a Brownian bridge from the open to the close, and its volume is U-shaped. The
share of that volume in the last half hour is drawn jointly with the stock's later return. The daily
bars are unchanged, so no daily formula gains from the signal.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import SettingsError

PLANTED_INTRADAY_FORMULAS = {
    "closing_volume": "day_sum(last_minutes(volume, 30)) / day_sum(volume)"
}

_SESSION_MINUTES = 240
_OPEN_MINUTE, _LUNCH_START_MINUTE, _LUNCH_MINUTES = 570, 690, 90
_HORIZON = 5
_BAR_COUNTS = (8, 16, 24, 48, 120, 240)


def simulate_intraday(
    daily: pd.DataFrame, *, bars_per_day: int = 24, seed: int = 0, strength: float = 0.1
) -> pd.DataFrame:
    """Return a long table of raw bars for a table of `simulate_market`, stamped at their end.

    Args:
        bars_per_day: The bars in a session of four hours with a lunch break.
        strength: About the rank IC of the planted formula against the 5-day label.

    Raises:
        SettingsError: If a number is out of range.
    """
    return pd.concat(iter_intraday_days(daily, bars_per_day, seed, strength), ignore_index=True)


def iter_intraday_days(
    daily: pd.DataFrame, bars_per_day: int, seed: int, strength: float
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `simulate_intraday` one day at a time."""
    if bars_per_day not in _BAR_COUNTS:
        raise SettingsError(f"bars_per_day must be one of {_BAR_COUNTS}; got {bars_per_day=}.")
    if not 0 <= strength <= 0.5:
        raise SettingsError(f"strength must be a rank IC from 0 to 0.5; got {strength=}.")
    rng = np.random.default_rng(seed)
    minutes = _OPEN_MINUTE + np.arange(1, bars_per_day + 1) * (_SESSION_MINUTES // bars_per_day)
    minutes += _LUNCH_MINUTES * (minutes > _LUNCH_START_MINUTE)
    table = daily.assign(symbol=daily["symbol"].astype("category"), label=_rank_labels(daily))
    for date, day in table.groupby("date"):
        noise = rng.standard_normal(len(day))
        tilts = strength * day["label"].to_numpy() + (1 - strength**2) ** 0.5 * noise
        columns = _sample_prices(rng, day, bars_per_day)
        columns["volume"] = _sample_volumes(rng, day["volume"].to_numpy(), tilts, minutes)
        times = np.datetime64(date, "us") + minutes.astype("timedelta64[m]")
        keys = {"time": np.tile(times, len(day)), "symbol": day["symbol"].array.repeat(len(times))}
        yield pd.DataFrame(keys | {name: grid.ravel() for name, grid in columns.items()})


def _rank_labels(daily: pd.DataFrame) -> NDArray[np.float64]:
    """Return each row's standardised rank of its later return, or 0 if it has none."""
    adjusted = daily.assign(open=daily["open"] * daily["adj_factor"])
    opens = adjusted.pivot(index="date", columns="symbol", values="open")
    ranks = (opens.shift(-1 - _HORIZON) / opens.shift(-1)).rank(axis=1, pct=True)
    scores = ranks.sub(ranks.mean(axis=1), axis=0).fillna(0).to_numpy() * 12**0.5
    return scores[
        opens.index.get_indexer(daily["date"]), opens.columns.get_indexer(daily["symbol"])
    ]


def _sample_prices(
    rng: np.random.Generator, day: pd.DataFrame, bar_count: int
) -> dict[str, NDArray[np.floating]]:
    """Return (symbols, bars) prices whose first, highest, lowest and last are those of `day`."""
    open_, high, low, close = (
        day[name].to_numpy(np.float32)[:, None] for name in ("open", "high", "low", "close")
    )
    walk = np.cumsum(rng.standard_normal((len(day), bar_count), dtype=np.float32), axis=1)
    progress = np.arange(1, bar_count + 1, dtype=np.float32) / bar_count
    bridge = (walk - progress * walk[:, -1:]) * (0.4 / bar_count**0.5)
    closes = np.clip(open_ + (close - open_) * progress + (high - low) * bridge, low, high)
    closes[:, -1:] = close
    opens = np.hstack([open_, closes[:, :-1]])
    highs, lows = np.maximum(opens, closes), np.minimum(opens, closes)
    np.put_along_axis(highs, highs.argmax(axis=1, keepdims=True), high, axis=1)
    np.put_along_axis(lows, lows.argmin(axis=1, keepdims=True), low, axis=1)
    return {"open": opens, "high": highs, "low": lows, "close": closes}


def _sample_volumes(
    rng: np.random.Generator, totals: NDArray[np.floating], tilts: NDArray, minutes: NDArray
) -> NDArray[np.floating]:
    """Split each of `totals` into whole shares. A tilt raises the last half hour's share."""
    weights = (0.5 + rng.random((len(totals), len(minutes)))) * (
        1 + np.linspace(-1, 1, len(minutes)) ** 2
    )
    is_closing = minutes > minutes[-1] - 30
    odds = 0.2 * np.exp(0.3 * tilts) * weights[:, ~is_closing].sum(axis=1)
    weights[:, is_closing] *= (odds / weights[:, is_closing].sum(axis=1))[:, None]
    cumulative = np.cumsum(weights, axis=1)
    return np.diff(np.rint(cumulative / cumulative[:, -1:] * totals[:, None]), axis=1, prepend=0)
