"""Small intraday tables with the irregularities of real ones, and a slow pandas reference."""

import warnings

import numpy as np
import pandas as pd

from goant.engine.interpreter import Engine
from goant.formula.parser import parse
from goant.formula.tree import FIELD, NUMBER
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.values import to_long_table

# An opening auction, then half-hour bars around a lunch break.
CLOCKS = ("09:25", "10:00", "10:30", "11:00", "11:30", "13:30", "14:00", "14:30", "15:00")
HALF_DAY_INDEX = 3


def build_bars(symbol_count=6, day_count=8, seed=0, missing_share=0.1):
    """Return shuffled bars with ties, missing bars, bars without trades and a half day."""
    rng, days = np.random.default_rng(seed), pd.bdate_range("2024-01-01", periods=day_count)
    times = [
        day + pd.Timedelta(f"{clock}:00")
        for index, day in enumerate(days)
        for clock in CLOCKS[: 5 if index == HALF_DAY_INDEX else None]
    ]
    symbols = [f"{600000 + number}.SH" for number in range(symbol_count)]
    bars = pd.MultiIndex.from_product([symbols, times], names=["symbol", "time"]).to_frame(False)
    # Multiples of 1/8 are exact in float32, so that the reference has the same ties.
    steps = rng.integers(-2, 3, (symbol_count, len(times)))
    close = (100 + steps.cumsum(axis=1) / 8).ravel()
    open_ = close + rng.integers(-1, 2, len(bars)) / 8
    bars = bars.assign(
        open=open_,
        high=np.maximum(open_, close) + rng.integers(1, 3, len(bars)) / 8,
        low=np.minimum(open_, close) - 1 / 8,
        close=close,
        volume=100.0 * rng.integers(0, 12, len(bars)),
    )
    bars = bars[rng.random(len(bars)) >= missing_share]
    return bars.sample(frac=1, random_state=seed, ignore_index=True)


def derive_daily(bars):
    ordered = bars.sort_values("time").assign(date=lambda table: table["time"].dt.normalize())
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return ordered.groupby(["date", "symbol"]).agg(rules).reset_index()


def load_joined(daily, bars, directory, **settings):
    """Return the market of `daily` with `bars`, a table or a path, as its intraday data."""
    if isinstance(bars, pd.DataFrame):
        path = directory / f"bars-{len(list(directory.iterdir()))}.parquet"
        bars.to_parquet(path)
        bars = path
    return load_market(daily, DataSettings(intraday=bars, **settings))


def compute_values(market, *texts):
    """Return a column per formula, indexed by the members' date and symbol."""
    panel = market.build_full_panel()
    engine = Engine(panel)
    table = to_long_table(panel, {text: engine.values(parse(text)) for text in texts})
    return table.astype({"symbol": str}).set_index(["date", "symbol"]).sort_index()


def compute_reference(text, bars, index):
    """Compute a reducer on each stock-day in `index`, one Series at a time."""
    bars = bars.sort_values("time").assign(date=lambda table: table["time"].dt.normalize())
    results = {}
    for date, day in bars.groupby("date"):
        for symbol, rows in day.set_index("time").groupby("symbol"):
            previous = rows["close"].shift().fillna(rows["open"])
            minutes = (rows.index - date) / pd.Timedelta(minutes=1)
            returns = ((rows["close"] - previous) / previous).astype("f4").astype(float)
            rows = rows.assign(returns=returns, minute=minutes).reindex(day["time"].unique())
            with warnings.catch_warnings(action="ignore"):
                results[date, symbol] = _compute_node(parse(text), rows)
    return pd.Series(results, dtype=float).replace([np.inf, -np.inf], np.nan).reindex(index)


def _compute_node(node, rows):
    if node.op == FIELD:
        return rows[node.params[0]]
    if node.op == NUMBER:
        return pd.Series(node.params[0], rows.index)
    operands = [pd.Series(_compute_node(arg, rows), rows.index, float) for arg in node.args]
    if node.op in _DAILY_RULES:
        return _DAILY_RULES[node.op](*operands, *node.params)
    operands, minute = [x.where(rows["close"].notna()) for x in operands], rows["minute"]
    if node.op in _INTRADAY_RULES:
        return _INTRADAY_RULES[node.op](minute, *operands, *node.params)
    valid = pd.concat([*operands, minute], axis=1, ignore_index=True).dropna()
    if valid.empty and node.op != "day_count":
        return np.nan
    *operands, minute = (valid[column] for column in valid)
    return _REDUCERS[node.op](minute, *operands, *node.params)


def _convert_clock(clock):
    return clock // 100 * 60 + clock % 100


_DAILY_RULES = {
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "abs": abs,
    "gt": lambda x, y: (x > y).astype(float).where(x.notna() & y.notna()),
    "ts_delay": lambda x, w: x.shift(w),
    "ts_delta": lambda x, w: x.diff(w),
    "ts_max": lambda x, w: x.rolling(w).max(),
    "ts_backfill": lambda x, w: x.ffill(limit=w - 1),
}
_INTRADAY_RULES = {
    "mask": lambda t, x, y: x.where(y > 0),
    "between": lambda t, x, a, b: x.where((t > _convert_clock(a)) & (t <= _convert_clock(b))),
    "first_minutes": lambda t, x, m: x.where(t - t.min() < m),
    "last_minutes": lambda t, x, m: x.where(t.max() - t < m),
    "top_bars": lambda t, x, y, q: x.where(y >= y.quantile(1 - q)),
    "bottom_bars": lambda t, x, y, q: x.where(y <= y.quantile(q)),
    "bar_rank": lambda t, x: x.rank(pct=True).astype("f4"),
    "bar_cumsum": lambda t, x: x.cumsum(),
}
_REDUCERS = {
    **{
        f"day_{name}": lambda t, x, *params, name=name: getattr(x, name)(*params)
        for name in ("sum", "count", "mean", "var", "std", "min", "max", "median", "quantile")
    },
    # pandas gives 0 for equal values; every GoAnt moment that divides by a variance of 0 is NaN.
    "day_skew": lambda t, x: x.skew() if x.nunique() > 1 else np.nan,
    "day_kurt": lambda t, x: x.kurt() if x.nunique() > 1 else np.nan,
    "day_first": lambda t, x: x.iloc[0],
    "day_last": lambda t, x: x.iloc[-1],
    "day_time_of_max": lambda t, x: t[x.idxmax()],
    "day_time_of_min": lambda t, x: t[x.idxmin()],
    "day_weighted_mean": lambda t, x, y: (x * y).sum() / y.sum(),
    "day_cov": lambda t, x, y: x.cov(y),
    "day_corr": lambda t, x, y: x.corr(y),
    "day_beta": lambda t, y, x: y.cov(x) / x.var(),
}
