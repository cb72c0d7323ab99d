"""Small synthetic markets and assertions for the tests of `goant.market`."""

import numpy as np
import pandas as pd

from goant.market.loading import load_market
from goant.market.rules import compute_lot_sizes
from goant.market.settings import DataSettings

PRICE_FIELDS = ["open", "high", "low", "close"]
CORE_COLUMNS = ["date", "symbol", *PRICE_FIELDS, "volume", "amount"]


def make_bars(symbols=8, days=60, seed=0, names=None):
    """Return a long table rounded to cents, without gaps or splits."""
    rng = np.random.default_rng(seed)
    names = names or [f"S{number:02}" for number in range(symbols)]
    shape = (len(names), days)
    close = rng.uniform(20, 60, (len(names), 1)) * np.exp(rng.normal(0, 0.02, shape).cumsum(1))
    open_ = np.column_stack([close[:, 0], close[:, :-1]]) * np.exp(rng.normal(0, 0.003, shape))
    high, low = np.maximum(open_, close) * 1.005, np.minimum(open_, close) * 0.995
    volume = rng.integers(5_000, 9_000, shape) * 100.0
    columns = {"open": open_, "high": high, "low": low, "close": close, "volume": volume}
    columns["amount"] = volume * (open_ + close) / 2
    return pd.DataFrame(
        {
            "date": np.tile(pd.bdate_range("2021-01-04", periods=days), len(names)),
            "symbol": np.repeat(names, days),
            **{name: values.ravel().round(2) for name, values in columns.items()},
        }
    )


def add_split(bars, symbol, day, ratio=2):
    """Return raw prices with a split of `symbol` at date index `day`, and its `adj_factor`."""
    is_after_split = (bars.symbol == symbol) & (bars.date >= bars.date.unique()[day])
    result = bars.assign(
        adj_factor=bars.get("adj_factor", 1.0) * np.where(is_after_split, ratio, 1)
    )
    result.loc[is_after_split, PRICE_FIELDS] /= ratio
    result.loc[is_after_split, "volume"] *= ratio
    return result


def load_test_market(source, extra_columns=(), **settings):
    return load_market(source, DataSettings(**settings), extra_columns=extra_columns)


def pivot_column(bars, column):
    return bars.pivot(index="date", columns="symbol", values=column).to_numpy(float)


def get_finding_kinds(market, blocked_window=None):
    findings = (*market.audit.findings, *market.holdout_findings)
    return {finding.kind for finding in findings if finding.blocked_window == blocked_window}


def assert_same_bars(market, bars, fields=CORE_COLUMNS[2:]):
    panel = market.build_full_panel()
    assert panel.symbols == tuple(sorted(bars.symbol.unique()))
    np.testing.assert_array_equal(panel.times, np.unique(bars.date))
    for name in fields:
        np.testing.assert_allclose(
            panel.fields[name], pivot_column(bars, name), rtol=1e-6, err_msg=name
        )


def get_lot_sizes(panel, row=-1):
    """Return the (symbols,) minimum buy and its increment on `row`."""
    minimum_buys, lot_sizes = compute_lot_sizes(panel, np.array([row]))
    return minimum_buys[0], lot_sizes[0]
