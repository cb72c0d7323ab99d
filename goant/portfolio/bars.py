"""A backtest's market inputs: unadjusted bars and their execution conditions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.evaluation import execution
from goant.evaluation.costs import Liquidity
from goant.evaluation.execution import NO_BUY, NO_SELL, ExecutionConditions
from goant.evaluation.labels import fill_forward, find_locked_bars
from goant.market.panel import Grid, Panel
from goant.portfolio.settings import BacktestSettings


class RawBars(NamedTuple):
    """(bars, symbols) grids in unadjusted prices and shares.

    Attributes:
        price, volume: The fill price, and the volume that participation caps; NaN if none.
        factor: The adjustment factor, filled forward.
        day: (bars,), the number of each bar's trading day.
        settlement_days: The days without a bar after which a stock is paid its last close.
    """

    price: Grid
    close: Grid
    volume: Grid
    factor: Grid
    day: NDArray[np.int64]
    settlement_days: int


def get_settlement_days(panel: Panel) -> int:
    """Return the days without a bar after which a stock counts as delisted.

    Only later rows could tell a delisting from a suspension. Markets with price limits suspend
    stocks for months, and rarely delist them.
    """
    return 250 if panel.rules.has_price_limits else 20


def build_backtest_inputs(
    panel: Panel, liquidity: Liquidity, rows: slice, entry_price: str, settings: BacktestSettings
) -> tuple[RawBars, ExecutionConditions]:
    """Return the bars and conditions of `rows`, with the participation and commission given."""
    fill_rows, close = np.arange(len(panel.times))[rows], panel.fields["close"]
    factor = np.ones(close[rows].shape, np.float32)
    if "adj_factor" in panel.trading:
        factor = fill_forward(panel.trading["adj_factor"])[rows]
    price = panel.fields[entry_price][rows] / factor
    # A book's resting orders can fill in a bar without trades, and are costed by level instead.
    has_cap = "volume" in panel.fields and "ask_value1" not in panel.trading
    volume = factor * (panel.fields["volume"][rows] if has_cap else np.nan)
    day = np.unique(panel.times.astype("datetime64[D]"), return_inverse=True)[1]
    settlement_days = get_settlement_days(panel)
    bars = RawBars(price, close[rows] / factor, volume, factor, day[rows], settlement_days)

    restrictions = execution.find_price_restrictions(panel, rows, price)
    # A single-price day is locked at a limit that the rule table may lack, such as an ST stock's.
    locked = find_locked_bars(panel)[rows]
    previous_close = fill_forward(close)[np.maximum(fill_rows - 1, 0)]
    restrictions |= (locked & (close[rows] > previous_close)) * NO_BUY
    restrictions |= (locked & (close[rows] < previous_close)) * NO_SELL
    conditions = execution.build_conditions(
        panel, liquidity, fill_rows, restrictions, entry_price, settings.commission
    )
    return bars, conditions._replace(participation=settings.participation)


def remove_frictions(conditions: ExecutionConditions) -> ExecutionConditions:
    """Return conditions in which every order fills at once at no cost, even if suspended."""
    conditions = conditions._replace(book_cost=conditions.book_cost[:0])  # No level is consumed.
    zeros = (np.zeros(x.shape, x.dtype) if isinstance(x, np.ndarray) else 0.0 for x in conditions)
    session = np.arange(len(conditions.session), dtype=np.int64)
    return ExecutionConditions._make(zeros)._replace(participation=np.inf, session=session)
