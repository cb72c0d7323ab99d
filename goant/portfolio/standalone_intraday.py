"""Intraday bars as daily columns, in plain NumPy and pandas, for the Python export.

Operands are one day's (bars, symbols) arrays. `bars` has that day's fields, and `minute`, which is
NaN where a stock has no bar.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from goant.portfolio.standalone_operators import Grid, to_finite
from goant.portfolio.standalone_table import match_columns, select_bars


def join_intraday(
    table: pd.DataFrame,
    intraday: pd.DataFrame,
    reductions: dict[str, Callable],
    fields: dict[str, float],
    universe: str | None,
    groups: list[str],
    clock: tuple[float, float],
) -> pd.DataFrame:
    """Return `table` up to the last intraday day, with a column per reduction.

    It gains `is_scored` too, and `is_warm_up`, which is true before the intraday data starts.
    `fields` gives the power of adj_factor by which each intraday field is multiplied. `clock` has
    the minute at which a day's first bar ends, and the minutes of one bar.
    """
    required = [*groups, *([universe] if universe else [])]
    table = select_bars(match_columns(table, required), required)
    intraday = prepare_intraday(intraday, fields, clock)
    table = table[table["date"] <= intraday["date"].max()].sort_values("date", ignore_index=True)
    table["symbol"] = table["symbol"].astype(str)
    is_member = table[universe].to_numpy(float, na_value=0) > 0 if universe else True
    is_covered, first_date = mark_covered_rows(table, intraday)
    table["is_scored"], table["is_warm_up"] = is_member & is_covered, table["date"] < first_date
    factors = table.get("adj_factor", pd.Series(1.0, table.index)).where(lambda x: x > 0)
    factors = factors.groupby(table["symbol"]).ffill().fillna(1).to_numpy(np.float32)
    values = np.full((len(table), len(reductions)), np.nan, np.float32)
    rows_by_date = table.groupby("date").indices
    for date, day in intraday.groupby("date"):
        if (rows := rows_by_date.get(date)) is not None:
            bars = pivot_day(day, table.iloc[rows], factors[rows], fields, groups)
            members = np.broadcast_to(table["is_scored"].to_numpy()[rows], bars["minute"].shape)
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                for index, reduce_bars in enumerate(reductions.values()):
                    values[rows, index] = reduce_bars(bars, members)[0]
    return pd.concat([table, pd.DataFrame(values, columns=list(reductions))], axis=1)


def prepare_intraday(
    intraday: pd.DataFrame, fields: dict[str, float], clock: tuple[float, float]
) -> pd.DataFrame:
    """Return the bars with `date`, `minute`, `returns` and `vwap`, sorted by symbol and time."""
    intraday = match_columns(intraday, fields)
    table = intraday.rename(columns={} if "time" in intraday else {"date": "time"})
    derived = {"returns", "minute", *(["vwap"] if {"amount", "volume"} <= set(table) else [])}
    required = ["time", "symbol", "open", "close", *(n for n in fields if n not in derived)]
    if missing := [name for name in required if name not in table]:
        raise ValueError(f"The intraday table lacks {missing}. See `goant check --write`.")
    times = pd.to_datetime(table["time"]).dt.tz_localize(None)
    table = table.assign(time=times, date=times.dt.normalize(), symbol=table["symbol"].astype(str))
    table = table[table["close"] > 0].drop_duplicates().sort_values(["symbol", "time"])
    if table.duplicated(["symbol", "time"]).any():
        raise ValueError("The intraday table has more than one row for a time and symbol.")
    table["minute"] = (table["time"] - table["date"]) / pd.Timedelta(minutes=1)
    clocks = table[["date", "minute"]].drop_duplicates().sort_values("minute").groupby("date")
    first_minute, bar_minutes = clock
    if not np.isclose(step := clocks["minute"].diff().median(), bar_minutes, rtol=0.01):
        raise ValueError(f"The factors need bars of {bar_minutes:g} minutes; got {step:g}.")
    if np.isclose(clocks["minute"].min().median(), first_minute - bar_minutes):
        table["minute"] += bar_minutes  # The bars are stamped at their start.
    close = table["close"].astype(np.float32)
    previous = table.groupby(["symbol", "date"])["close"].shift()
    previous = previous.fillna(table["open"]).astype(np.float32)
    table["returns"] = (close - previous) / previous
    if "vwap" in derived:
        vwap = table["amount"].astype(np.float32) / table["volume"].astype(np.float32)
        table["vwap"] = vwap.mask((table["amount"] == 0) | (table["volume"] == 0), close)
    return table


def mark_covered_rows(table: pd.DataFrame, intraday: pd.DataFrame) -> tuple[np.ndarray, Any]:
    """Mark the rows whose stock had bars on one of the last 20 dates, or when coverage starts.

    The second result is the date on which it starts.
    """
    keys = pd.MultiIndex.from_frame(table[["date", "symbol"]])
    is_present = keys.isin(pd.MultiIndex.from_frame(intraday[["date", "symbol"]].drop_duplicates()))
    has_bars = pd.Series(is_present, keys).unstack(fill_value=False)
    counts = has_bars.sum(axis=1).to_numpy()
    if not counts.any():
        raise ValueError("The intraday table has no date and symbol of the daily table.")
    early_counts = counts[: np.flatnonzero(counts)[0] + 20]
    first_row = np.argmax(2 * early_counts >= early_counts.max())
    is_recent = has_bars.rolling(20, min_periods=1).max() > 0
    is_recent.iloc[:first_row] = is_recent.iloc[first_row].to_numpy()
    return is_recent.stack().reindex(keys).to_numpy(bool), has_bars.index[first_row]


def drop_warm_up_rows(values: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the dates that only give daily operators a history."""
    return values[values["date"] >= table["date"][~table["is_warm_up"]].min()].reset_index(
        drop=True
    )


def pivot_day(
    day: pd.DataFrame, daily: pd.DataFrame, factors: Grid, fields: dict[str, float], groups: list
) -> dict:
    """Return the adjusted fields of one day's bars, with a column for each row of `daily`."""
    rows, minutes = pd.factorize(day["minute"], sort=True)
    columns = pd.Index(daily["symbol"]).get_indexer(day["symbol"])
    shape, bars = (len(minutes), len(daily)), {}
    for name, exponent in {**fields, "minute": 0.0}.items():
        # The extra column receives the symbols that have no daily row.
        grid = np.full((shape[0], shape[1] + 1), np.nan, np.float32)
        grid[rows, columns] = day[name].to_numpy(np.float32, na_value=np.nan)
        bars[name] = to_finite(grid[:, :-1] * factors ** np.float32(exponent))
    return bars | {name: np.broadcast_to(pd.factorize(daily[name])[0], shape) for name in groups}


def select_values(bars: dict, *operands: Grid) -> list[Grid]:
    """Return float64 operands, each NaN wherever one of them is or the stock has no bar."""
    values = [to_finite(x).astype(float) for x in operands]
    is_valid = ~np.isnan(sum(values) + bars["minute"])
    return [np.where(is_valid, x, np.nan) for x in values]


def repeat_by_bar(result: Grid, values: Grid) -> Grid:
    """Give each bar its day's `result`, or NaN if the day has none of `values`."""
    return np.broadcast_to(
        to_finite(np.where(np.isnan(values).all(0), np.nan, result)), values.shape
    )


def reduce_values(statistic: Callable, bars: dict, *operands: Grid) -> Grid:
    values = select_values(bars, *operands)
    return repeat_by_bar(statistic(*values), values[0])


def count_values(x: Grid) -> Grid:
    return np.sum(~np.isnan(x), axis=0)


def compute_comoment(x: Grid, y: Grid, order: int = 1) -> Grid:
    """Return the sum of the deviations of x to the power `order` times those of y."""
    return np.nansum((x - np.nanmean(x, axis=0)) ** order * (y - np.nanmean(y, axis=0)), axis=0)


def take_first_value(x: Grid, is_selected: Grid) -> Grid:
    return np.take_along_axis(x, is_selected.argmax(axis=0)[None], axis=0)[0]


def day_sum(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: np.nansum(v, axis=0), bars, x)


def day_count(x: Grid, bars: dict) -> Grid:
    return repeat_by_bar(count_values(*select_values(bars, x)), bars["minute"])


def day_mean(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: np.nanmean(v, axis=0), bars, x)


def day_weighted_mean(x: Grid, y: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v, w: np.nansum(v * w, axis=0) / np.nansum(w, axis=0), bars, x, y)


def day_var(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: np.nanvar(v, axis=0, ddof=1), bars, x)


def day_std(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: np.nanstd(v, axis=0, ddof=1), bars, x)


def day_skew(x: Grid, bars: dict) -> Grid:
    def compute_skewness(v: Grid) -> Grid:
        n, ratio = count_values(v), compute_comoment(v, v, 2) / compute_comoment(v, v) ** 1.5
        return ratio * n * np.sqrt(n - 1) / (n - 2)

    return reduce_values(compute_skewness, bars, x)


def day_kurt(x: Grid, bars: dict) -> Grid:
    def compute_excess_kurtosis(v: Grid) -> Grid:
        n, ratio = count_values(v), compute_comoment(v, v, 3) / compute_comoment(v, v) ** 2
        return (n - 1) * (ratio * n * (n + 1) - 3 * (n - 1)) / ((n - 2) * (n - 3))

    return reduce_values(compute_excess_kurtosis, bars, x)


def day_min(x: Grid, bars: dict) -> Grid:
    return reduce_values(np.fmin.reduce, bars, x)


def day_max(x: Grid, bars: dict) -> Grid:
    return reduce_values(np.fmax.reduce, bars, x)


def day_quantile(x: Grid, q: float, bars: dict) -> Grid:
    def interpolate_quantile(v: Grid) -> Grid:
        position = np.maximum(count_values(v) - 1, 0) * q
        indices = np.array([np.floor(position), np.ceil(position)], int)
        low, high = np.take_along_axis(np.sort(v, axis=0), indices, axis=0)
        return low + (high - low) * (position % 1)

    return reduce_values(interpolate_quantile, bars, x)


def day_median(x: Grid, bars: dict) -> Grid:
    return day_quantile(x, 0.5, bars)


def day_first(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: take_first_value(v, ~np.isnan(v)), bars, x)


def day_last(x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda v: take_first_value(v[::-1], ~np.isnan(v[::-1])), bars, x)


def day_time_of_max(x: Grid, bars: dict) -> Grid:
    return reduce_values(
        lambda v: take_first_value(bars["minute"], v == np.fmax.reduce(v)), bars, x
    )


def day_time_of_min(x: Grid, bars: dict) -> Grid:
    return day_time_of_max(-x, bars)


def day_cov(x: Grid, y: Grid, bars: dict) -> Grid:
    return reduce_values(lambda a, b: compute_comoment(a, b) / (count_values(a) - 1), bars, x, y)


def day_corr(x: Grid, y: Grid, bars: dict) -> Grid:
    def correlate_values(a: Grid, b: Grid) -> Grid:
        return compute_comoment(a, b) / np.sqrt(compute_comoment(a, a) * compute_comoment(b, b))

    return reduce_values(correlate_values, bars, x, y)


def day_beta(y: Grid, x: Grid, bars: dict) -> Grid:
    return reduce_values(lambda a, b: compute_comoment(a, b) / compute_comoment(b, b), bars, y, x)


def mask(x: Grid, condition: Grid, bars: dict) -> Grid:
    return to_finite(np.where(to_finite(condition) > 0, select_values(bars, x)[0], np.nan))


def between(x: Grid, start: float, end: float, bars: dict) -> Grid:
    first, last = (time // 100 * 60 + time % 100 for time in (start, end))
    return mask(x, (bars["minute"] > first) & (bars["minute"] <= last), bars)


def first_minutes(x: Grid, minutes: float, bars: dict) -> Grid:
    return mask(x, bars["minute"] < np.fmin.reduce(bars["minute"]) + minutes, bars)


def last_minutes(x: Grid, minutes: float, bars: dict) -> Grid:
    return mask(x, bars["minute"] > np.fmax.reduce(bars["minute"]) - minutes, bars)


def top_bars(x: Grid, y: Grid, q: float, bars: dict) -> Grid:
    return mask(x, to_finite(y) >= day_quantile(y, 1 - q, bars), bars)


def bottom_bars(x: Grid, y: Grid, q: float, bars: dict) -> Grid:
    return mask(x, to_finite(y) <= day_quantile(y, q, bars), bars)


def bar_rank(x: Grid, bars: dict) -> Grid:
    return to_finite(pd.DataFrame(*select_values(bars, x)).rank(pct=True))


def bar_cumsum(x: Grid, bars: dict) -> Grid:
    return to_finite(pd.DataFrame(*select_values(bars, x)).cumsum())
