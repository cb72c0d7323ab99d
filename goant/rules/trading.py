"""Trades one instrument on a rule's values: fully invested or in cash, at the next bar's open.

A value of 1 or more buys, and 0 or less sells. Any other value, including NaN, keeps the target.
A blocked order stays pending until the rule reverses it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.evaluation.costs import estimate_liquidity
from goant.evaluation.execution import (
    NO_BUY,
    NO_SELL,
    Restrictions,
    build_conditions,
    find_price_restrictions,
)
from goant.market.panel import Panel

Series = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Account:
    """Per traded bar: whether the instrument is held after the open, and log returns."""

    held: Flags
    gross: Series
    costs: Series

    @property
    def net(self) -> Series:
        return self.gross - self.costs

    @property
    def purchase_count(self) -> int:
        return int(self.held[0] + np.count_nonzero(self.held[1:] > self.held[:-1]))


class RuleSimulator:
    """Trades a one-symbol panel. Orders pay fees, tax and half the spread, but no impact.

    Attributes:
        gap_returns, bar_returns: (bars,) log returns from the previous close to the open, and
            from the open to the close.
    """

    def __init__(self, panel: Panel) -> None:
        opens, close = (panel.fields[name].astype(float) for name in ("open", "close"))
        raw_open = opens / panel.trading.get("adj_factor", 1.0)
        restrictions = find_price_restrictions(panel, slice(None), raw_open)
        rows, liquidity = np.arange(len(close)), estimate_liquidity(panel)
        conditions = build_conditions(panel, liquidity, rows, restrictions, "open")
        self._restrictions, self._session = conditions.restrictions[:, 0], conditions.session
        buy_rate, sell_rate = conditions.fee_rates + conditions.half_spread[:, 0]
        self._buy_cost, self._sell_cost = np.log1p(buy_rate), -np.log1p(-sell_rate)
        opens, close = np.where(opens > 0, opens, close)[:, 0], close[:, 0]
        self.gap_returns = np.log(opens / np.r_[opens[0], close[:-1]])
        self.bar_returns = np.log(close / opens)

    def trade_values(self, values: NDArray[np.float32], first_row: int) -> Account:
        """Trade (bars,) `values`, starting in cash at `first_row` >= 1 and selling at the end."""
        rows = slice(first_row, None)
        held = _compute_holdings(values, self._restrictions, self._session, first_row)[rows]
        was_held = np.concatenate(([False], held[:-1]))
        costs = (held > was_held) * self._buy_cost[rows] + (held < was_held) * self._sell_cost[rows]
        costs[-1] += held[-1] * self._sell_cost[-1]
        gross = was_held * self.gap_returns[rows] + held * self.bar_returns[rows]
        return Account(held, gross, costs)

    def trade_buy_and_hold(self, first_row: int) -> Account:
        return self.trade_values(np.ones(len(self.bar_returns), np.float32), first_row)


@compiled
def _compute_holdings(
    values: NDArray[np.float32], restrictions: Restrictions, session: NDArray[np.int64], start: int
) -> Flags:
    held = np.zeros(len(values), np.bool_)
    should_hold, purchase_session = False, 0
    for bar in range(start, len(values)):
        if values[bar - 1] >= 1:
            should_hold = True
        elif values[bar - 1] <= 0:
            should_hold = False
        if held[bar - 1]:
            cannot_sell = restrictions[bar] & NO_SELL != 0 or session[bar] == purchase_session
            held[bar] = should_hold or cannot_sell
        elif should_hold and not restrictions[bar] & NO_BUY:
            held[bar], purchase_session = True, session[bar]
    return held
