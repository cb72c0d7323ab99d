"""A market whose planted signal may stop working."""

from functools import cache

import numpy as np
import pandas as pd

DATES = pd.bdate_range("2020-01-01", periods=640)
HOLDOUT_FROM = DATES[300].date()
LAST_PAST_DATE = DATES[399].date()
SIGNAL = "-ts_pct(close, 5)"


@cache
def make_market(decays_from=None):
    """Return prices that revert until the day `decays_from`. Callers must not modify them."""
    rng, shape = np.random.default_rng(3), (len(DATES), 40)
    returns = rng.normal(0, 0.02, shape)
    for day in range(5, decays_from or len(DATES)):
        returns[day] -= 0.12 * returns[day - 5 : day].sum(axis=0)
    close = 50 * np.exp(returns.cumsum(axis=0))
    open_ = np.vstack([close[:1], close[:-1]]) * np.exp(rng.normal(0, 0.002, shape))
    columns = {"open": open_, "close": close, "volume": rng.integers(10**5, 10**6, shape)}
    columns |= {"high": np.maximum(open_, close) * 1.004, "low": np.minimum(open_, close) * 0.996}
    index = pd.MultiIndex.from_product(
        [DATES, [f"S{n:02}" for n in range(40)]], names=["date", "symbol"]
    )
    return pd.DataFrame({name: grid.ravel() for name, grid in columns.items()}, index).reset_index()


def add_formulas(library, formulas=SIGNAL, **settings):
    """Add `formulas` as of day 399, with all earlier days as their reference."""
    table = make_market()
    past = table[table["date"] < DATES[400]]
    return library.add_formulas(
        past, formulas, holdout_from=DATES[400].date(), threads=1, **settings
    )
