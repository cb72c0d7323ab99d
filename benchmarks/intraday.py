"""Never-seen intraday formulas against polars and pandas, on one thread.

    python -m benchmarks.intraday DAILY INTRADAY

Each engine starts from loaded bars with `returns`, and computes one daily value per stock-day.
The peers get sorted rows, float32 columns, an integer stock-day key and the clock. GoAnt computes
each formula alone, with no cached reduction; its last row has the fields on disk too.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import pandas as pd
import polars as pl

from goant.engine.interpreter import Engine
from goant.engine.intraday import blocks
from goant.formula.parser import parse
from goant.market.loading import Market, load_market
from goant.market.panel import Panel
from goant.market.settings import DataSettings
from goant.market.values import to_long_table

REPEATS = 3
returns, volume, close, minute = map(pl.col, ("returns", "volume", "close", "minute"))
is_closing = pl.col("remaining") < 30
is_busy = volume >= volume.quantile(0.8, "linear")


def group_by_day(table: pd.DataFrame, values: pd.Series) -> Any:
    return values.groupby(table["key"], sort=False)


def correlate_by_day(table: pd.DataFrame, x: pd.Series, y: pd.Series) -> pd.Series:
    """Use grouped sums, which are many times as fast as `groupby.corr`."""
    x, y = x.where(y.notna()).astype(float), y.where(x.notna()).astype(float)
    terms = pd.DataFrame({"x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y})
    m = terms.groupby(table["key"], sort=False).mean()
    return (m.xy - m.x * m.y) / ((m.xx - m.x**2) * (m.yy - m.y**2)).clip(lower=0) ** 0.5


def sum_where(table: pd.DataFrame, values: pd.Series, is_selected: pd.Series) -> pd.Series:
    return group_by_day(table, values.where(is_selected)).sum()


# One formula of each kind in the prior: the text, a polars aggregation and a pandas function.
CASES: list[tuple[str, pl.Expr, Callable[[pd.DataFrame], pd.Series]]] = [
    ("day_std(returns)", returns.std(), lambda t: group_by_day(t, t.returns).std()),
    ("day_skew(returns)", returns.skew(bias=False), lambda t: group_by_day(t, t.returns).skew()),
    ("day_kurt(volume)", volume.kurtosis(bias=False), lambda t: group_by_day(t, t.volume).kurt()),
    (
        "day_var(min(returns, 0)) / day_var(returns)",
        returns.clip(upper_bound=0).var() / returns.var(),
        lambda t: group_by_day(t, t.returns.clip(upper=0)).var() / group_by_day(t, t.returns).var(),
    ),
    (
        "day_sum(returns) / day_sum(abs(returns))",
        returns.sum() / returns.abs().sum(),
        lambda t: group_by_day(t, t.returns).sum() / group_by_day(t, t.returns.abs()).sum(),
    ),
    (
        "day_sum(last_minutes(returns, 30))",
        returns.filter(is_closing).sum(),
        lambda t: sum_where(t, t.returns, t.remaining < 30),
    ),
    (
        "day_sum(between(volume, 930, 1000)) / day_sum(volume)",
        volume.filter(minute <= 600).sum() / volume.sum(),
        lambda t: sum_where(t, t.volume, t.minute <= 600) / group_by_day(t, t.volume).sum(),
    ),
    (
        "day_time_of_max(close)",
        minute.get(close.arg_max()),
        lambda t: t.minute[group_by_day(t, t.close).idxmax()],
    ),
    (
        "day_sum(top_bars(returns, volume, 0.2))",
        returns.filter(is_busy).sum(),
        lambda t: sum_where(
            t, t.returns, t.volume >= group_by_day(t, t.volume).transform("quantile", 0.8)
        ),
    ),
    (
        "day_corr(close, volume)",
        pl.corr(close, volume),
        lambda t: correlate_by_day(t, t.close, t.volume),
    ),
    (
        "day_corr(returns, ts_delay(returns, 1))",
        pl.corr(returns, returns.shift()),
        lambda t: correlate_by_day(t, t.returns, group_by_day(t, t.returns).shift()),
    ),
    (
        "day_weighted_mean(sign(returns), volume)",
        (returns.sign() * volume).sum() / volume.sum(),
        lambda t: (
            group_by_day(t, np.sign(t.returns) * t.volume).sum() / group_by_day(t, t.volume).sum()
        ),
    ),
]


def load_peer_table(path: str) -> tuple[pd.DataFrame, pd.MultiIndex]:
    table = pd.read_parquet(path).sort_values(["symbol", "time"], ignore_index=True)
    dates = table["time"].dt.normalize()
    table["key"], keys = pd.MultiIndex.from_arrays([dates, table["symbol"]]).factorize()
    table["minute"] = (table["time"] - dates) / pd.Timedelta(minutes=1)
    table["remaining"] = group_by_day(table, table["minute"]).transform("max") - table["minute"]
    previous = group_by_day(table, table["close"]).shift().fillna(table["open"]).astype("f4")
    table["returns"] = (table["close"].astype("f4") - previous) / previous
    names = ["close", "volume", "returns", "minute", "remaining"]
    return table[["key", *names]].astype(dict.fromkeys(names, "f4")), keys


def measure_seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def create_engine(market: Market) -> Engine:
    """Return an engine that has read the fields, and has cached no reduction of `CASES`."""
    engine = Engine(market.build_full_panel())
    engine.values(parse("day_last(last_minutes(close + volume + returns, 1))"))
    return engine


def measure_agreement(panel: Panel, values: Any, peer: Any, keys: pd.MultiIndex) -> float:
    actual = to_long_table(panel, {"x": values}).set_index(["date", "symbol"])["x"].reindex(keys)
    is_compared = actual.notna().to_numpy()
    return np.isclose(actual, np.asarray(peer), rtol=1e-3, atol=1e-4)[is_compared].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("daily")
    parser.add_argument("intraday")
    options = parser.parse_args()
    market = load_market(options.daily, DataSettings(universe="all", intraday=options.intraday))
    table, keys = load_peer_table(options.intraday)
    frame = pl.from_pandas(table).set_sorted("key").lazy().group_by("key", maintain_order=True)
    print(f"{len(table):,} bars\n\n| formula | GoAnt, ms | polars | pandas | ratio | agreement |")
    print("|---|--:|--:|--:|--:|--:|")
    times = []
    for text, expression, pandas_function in CASES:
        samples, formula = [], parse(text)
        for _ in range(REPEATS):
            engine = create_engine(market)
            goant_seconds, values = measure_seconds(lambda: engine.values(formula))  # noqa: B023
            polars, result = measure_seconds(frame.agg(x=expression).collect)
            pandas, other = measure_seconds(lambda: pandas_function(table))  # noqa: B023
            samples.append((goant_seconds, polars, pandas))
        peers = result["x"], other
        agreement = min(measure_agreement(engine.panel, values, peer, keys) for peer in peers)
        times.append(best := np.min(samples, axis=0))
        cells = " | ".join(f"{1e3 * seconds:.1f}" for seconds in best)
        print(f"| `{text}` | {cells} | {min(best[1:]) / best[0]:.1f} | {agreement:.1%} |")
    totals, fastest_peers = np.sum(times, axis=0), np.sum(np.min(np.array(times)[:, 1:], axis=1))
    cells = " | ".join(f"{1e3 * seconds:.1f}" for seconds in totals)
    print(f"| all, against the faster peers | {cells} | {fastest_peers / totals[0]:.1f} | |")

    blocks.FIELD_CACHE_BYTES = 0
    formulas = [parse(text) for text, _, _ in CASES]
    engines = [Engine(market.build_full_panel()) for _ in range(REPEATS)]
    seconds = min(measure_seconds(lambda e=e: e.prefetch_reductions(formulas))[0] for e in engines)
    print(f"| one pass from disk | {1e3 * seconds:.1f} | | | {fastest_peers / seconds:.1f} | |")


if __name__ == "__main__":
    main()
