"""Panels small enough to verify manually, and an irregular one."""

import numpy as np
import pandas as pd

from goant.formula.vocabulary import Vocabulary
from goant.market.panel import Panel


def build_raw_panel(
    close,
    *,
    opens=None,
    locked=False,
    volume=None,
    symbols=None,
    times=None,
    first_day="2020-01-06",
    market="cn",
    intraday=False,
    **trading,
):
    """Build a panel from unadjusted prices and volume. `opens` defaults to `close`."""
    close = np.array(close, np.float32)
    trading = {name: np.array(grid, np.float32) for name, grid in trading.items()}
    factor = trading.get("adj_factor", np.float32(1))
    opens = close if opens is None else np.array(opens, np.float32)
    margin = np.where(locked, np.float32(0), np.float32(0.01))
    fields = {
        "open": opens * factor,
        "high": (np.maximum(opens, close) + margin) * factor,
        "low": (np.minimum(opens, close) - margin) * factor,
        "close": close * factor,
    }
    if volume is not None:
        fields["volume"] = np.broadcast_to(np.float32(volume), close.shape) / factor
    times = pd.bdate_range(first_day, periods=len(close)) if times is None else times
    return Panel(
        times=np.array(times, "datetime64[ns]"),
        symbols=tuple(symbols or (f"60000{column}.SH" for column in range(close.shape[1]))),
        fields=fields,
        members=close > 0,
        vocabulary=Vocabulary({}),
        trading=trading,
        market=market,
        intraday=intraday,
    )


def simulate_irregular_market(seed, market):
    rng = np.random.default_rng(seed)
    shape = (70, 9)
    moves = rng.normal(0, 0.06, shape).clip(-0.1, 0.1)
    factor = rng.choice([1, 1.02, 1.5, 0.5], shape, p=[0.94, 0.03, 0.02, 0.01]).cumprod(axis=0)
    close = (rng.uniform(5, 80, 9) * (1 + moves).cumprod(axis=0) / factor).round(2)
    close[rng.random(shape) < 0.08] = np.nan
    close[:20, 0] = close[30:, 1] = np.nan
    is_locked = np.abs(moves) == 0.1
    opens = np.where(is_locked, close, (close * (1 - moves / 2)).round(2))
    panel = build_raw_panel(
        close,
        opens=opens,
        locked=is_locked,
        volume=rng.integers(100, 100_000, shape),
        symbols=[f"{board}00{n}" for board in (600, 300, 688) for n in range(3)],
        adj_factor=np.where(close > 0, factor, np.nan),
        market=market,
    )
    return (
        panel,
        pd.DataFrame(close, panel.times, panel.symbols),
        rng.normal(size=shape).astype("f4"),
    )
