"""Runs a rebalance schedule through ledgers: as traded, without frictions, and at other sizes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.evaluation.execution import ExecutionConditions
from goant.portfolio.bars import RawBars
from goant.portfolio.ledger import (
    BAR_COLUMNS,
    ENTRY_COLUMNS,
    BlockReason,
    EntryKind,
    LedgerState,
    simulate_bars,
)
from goant.portfolio.orders import Account, Allocation, Quotes, Vector, size_orders
from goant.portfolio.performance import COST_COLUMNS
from goant.portfolio.rebalancing import Rebalancer

_INITIAL_ENTRY_CAPACITY = 4096


class Ledger:
    """An account that starts in cash on bar 0, and is advanced from one rebalance to the next."""

    def __init__(
        self,
        bars: RawBars,
        conditions: ExecutionConditions,
        capital: float,
        *,
        with_entries: bool = False,
        with_values: bool = False,
    ) -> None:
        bar_count, symbol_count = bars.price.shape
        self._bars, self._conditions = bars, conditions
        self.state = LedgerState(
            np.zeros((bar_count, len(BAR_COLUMNS))),
            np.zeros((_INITIAL_ENTRY_CAPACITY * with_entries, len(ENTRY_COLUMNS))),
            np.zeros(1, np.int64),
            np.zeros((bar_count * with_values, symbol_count), np.float32),
            np.array([float(capital)]),
            *np.zeros((6, symbol_count)),
        )
        self.state.totals[:, BAR_COLUMNS.index("cash")] = capital

    @property
    def account(self) -> Account:
        return Account(self.state.shares, float(self.state.cash[0]))

    def trade_to_targets(
        self, targets: Vector, allocation: Allocation, quotes: Quotes, bar: int, last_bar: int
    ) -> None:
        """Trade towards the `targets` in shares, set at the close of `bar`, until `last_bar`."""
        state, start = self.state, bar + 1
        is_new = state.shares == 0
        state.target[:] = targets
        np.copyto(state.last_price, quotes.price, where=is_new)
        np.copyto(state.factor, self._bars.factor[bar], where=is_new)
        np.copyto(state.last_day, self._bars.day[bar], where=is_new)
        while True:
            arguments = self._bars, self._conditions, self.state, allocation.sequence
            if (start := simulate_bars(*arguments, bar + 1, start, last_bar + 1)) > last_bar:
                return
            self.state = self.state._replace(entries=np.tile(self.state.entries, (2, 1)))

    def pop_weights(self, first_bar: int) -> NDArray[np.float32]:
        """Return the (bars, symbols) closing weights, and stop recording them.

        The bars before `first_bar` repeat it, since the first purchases precede most of its return.
        """
        weights, equity = self.state.values, self.state.totals[:, :2].sum(axis=1, keepdims=True)
        self.state = self.state._replace(values=weights[:0].copy())
        weights /= np.where(equity > 1e-9, equity, np.inf).astype(np.float32)
        weights[:first_bar] = weights[first_bar]
        return weights

    def build_entry_table(self, times: NDArray, symbols: Sequence[str]) -> pd.DataFrame:
        """Return the entries with dates, symbols and labels instead of their codes."""
        table = pd.DataFrame(self.state.entries[: self.state.entry_count[0]], columns=ENTRY_COLUMNS)
        table.insert(0, "date", times[table.pop("bar").astype(int)])
        table.insert(1, "symbol", pd.Index([*symbols, ""]).take(table.pop("column").astype(int)))
        for name, codes in (("kind", EntryKind), ("reason", BlockReason)):
            labels = [code.name.lower().removeprefix("none") for code in codes]
            table[name] = pd.Index(labels).take(table[name].astype(int))
        table[["shares", "cash"]] += 0.0  # turns -0.0 into 0.0
        return table

    def aggregate_by_day(self, day_starts: NDArray[np.intp]) -> dict[str, NDArray]:
        """Return each day's closing balances, and its flows as fractions of the prior equity."""
        totals = self.state.totals
        closing = dict(zip(BAR_COLUMNS, totals[np.append(day_starts[1:], 0) - 1].T, strict=True))
        sums = dict(zip(BAR_COLUMNS, np.add.reduceat(totals, day_starts).T, strict=True))
        equity = closing["cash"] + closing["stocks"]
        previous_equity = np.append(totals[0, 0], equity[:-1])
        scale = np.where(previous_equity > 0, 1 / previous_equity.clip(min=1e-9), 0)
        return {
            "equity": equity,
            "cash": closing["cash"],
            "stocks": closing["stocks"],
            "positions": closing["positions"].astype(int),
            "return": (equity - previous_equity) * scale,
            "turnover": sums["traded"] / 2 * scale,
            **{name: sums[name] * scale for name in (*COST_COLUMNS[:-1], "dividends")},
        }


class PhaseLedgers(NamedTuple):
    """The rule sees the `traded` account. The others follow its target weights."""

    traded: Ledger
    frictionless: Ledger
    resized: list[Ledger]


def run_schedule(
    rebalancer: Rebalancer, ledgers: PhaseLedgers, first_row: int, decision_bars: Sequence[int]
) -> Counter[str]:
    """Rebalance after the close of each of `decision_bars`, which count from `first_row`.

    Return the number of rebalances that exceeded each limit.
    """
    exceeded_limits: Counter[str] = Counter()
    last_bars = [*decision_bars[1:], len(rebalancer.panel.times) - first_row - 1]
    for bar, last_bar in zip(decision_bars, last_bars, strict=True):
        quotes, account = rebalancer.get_quotes(first_row + bar), ledgers.traded.account
        allocation = rebalancer.compute_allocation(first_row + bar, account, quotes)
        exceeded_limits.update(set(allocation.exceeded_limits))
        targets = size_orders(allocation, account, quotes).shares
        if allocation.max_weights is None:
            # The ledger refuses a selected stock's order of under one lot, and records why.
            ideal = _convert_to_shares(allocation, account, quotes)
            np.copyto(targets, ideal, where=(targets == 0) & (ideal < quotes.minimum_buy))
        ledgers.traded.trade_to_targets(targets, allocation, quotes, bar, last_bar)

        for ledger in (ledgers.frictionless, *ledgers.resized):
            account = ledger.account
            followed = _follow_allocation(allocation, account)
            if ledger is ledgers.frictionless:
                targets = _convert_to_shares(followed, account, quotes)
            else:
                targets = size_orders(followed, account, quotes).shares
            ledger.trade_to_targets(targets, followed, quotes, bar, last_bar)
    return exceeded_limits


def _convert_to_shares(allocation: Allocation, account: Account, quotes: Quotes) -> Vector:
    values = allocation.weights * max(account.compute_equity(quotes.price), 0)
    return np.divide(values, quotes.price, out=values, where=values != 0)


def _follow_allocation(allocation: Allocation, account: Account) -> Allocation:
    """Adapt another account's allocation to `account`, which may hold other stocks."""
    is_other = account.shares != 0
    is_other[allocation.sequence] = False
    sequence = np.concatenate([allocation.sequence, is_other.nonzero()[0]])
    return allocation._replace(sequence=sequence, is_unchanged=np.zeros_like(is_other))
