"""The kernel of the cash and share ledgers. On each bar:

1. Charge short positions for borrowing, record dividends and splits (`_apply_adjustment`), and
   settle stocks that have left the data.
2. Sell, then buy in sequence (`_execute_order`). Unfilled orders retry until the next rebalance.
3. Mark to the close.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import NO_REFERENCE_COUNTING, compiled, jitable
from goant.evaluation.execution import (
    BUY,
    NO_BUY,
    NO_SELL,
    NO_SHORT,
    SELL,
    SUSPENDED,
    ExecutionConditions,
    compute_order_costs,
    get_order_lots,
)
from goant.portfolio.bars import RawBars
from goant.portfolio.orders import Columns, round_price, round_to_lots

Table = NDArray[np.float64]

BAR_COLUMNS = (
    *("cash", "stocks", "traded", "fees", "tax", "spread", "impact", "borrow", "dividends"),
    "positions",
)
ENTRY_COLUMNS = (
    *("bar", "column", "kind", "reason", "ordered", "shares", "price", "cash"),
    *("fees", "tax", "spread", "impact"),
)
_CASH, _STOCKS, _TRADED, _COSTS, _BORROW, _DIVIDENDS, _POSITIONS = 0, 1, 2, 3, 7, 8, 9
NO_SYMBOL = -1
# A dividend or split, then a delisting or an order.
_MAX_ENTRIES_PER_SYMBOL = 2

# An adjustment factor does not identify the corporate action. A step under 10% is recorded as a
# cash dividend, and any other as a split. Both preserve the holding's value.
_MIN_SPLIT_RATIO = 1.099
_FACTOR_TOLERANCE = 1e-5
_SHARE_TOLERANCE = 1e-6

# The kernel never allocates, and reference counting of its tuples would dominate its run time.
_jitable = jitable(error_model="numpy", **NO_REFERENCE_COUNTING)


class EntryKind(IntEnum):
    BUY = BUY
    SELL = SELL
    DIVIDEND = 2
    SPLIT = 3
    DELISTING = 4
    BORROW = 5


class BlockReason(IntEnum):
    """Why an order was not filled in full."""

    NONE = 0
    SUSPENDED = 1
    LIMIT_UP = 2
    LIMIT_DOWN = 3
    BOUGHT_TODAY = 4
    PARTICIPATION = 5
    CASH = 6
    LOT = 7
    NOT_SHORTABLE = 8


class LedgerState(NamedTuple):
    """The kernel's mutable state. The arrays from `shares` on are (symbols,).

    `entries` and `values` are recorded only if they have rows.

    Attributes:
        totals: (bars, `BAR_COLUMNS`).
        entries: (capacity, `ENTRY_COLUMNS`); `shares` and `cash` are changes.
        entry_count: (1,).
        values: (bars, symbols), each position's closing value.
        factor: The adjustment factor that `shares`, `target` and `last_price` are in.
    """

    totals: Table
    entries: Table
    entry_count: NDArray[np.int64]
    values: NDArray[np.float32]
    cash: Table
    shares: Table
    target: Table
    bought_today: Table
    last_price: Table
    factor: Table
    last_day: Table


@_jitable
def _append_entry(state: LedgerState, entry: tuple[float, ...]) -> None:
    if len(state.entries):
        for index in range(len(entry)):
            state.entries[state.entry_count[0], index] = entry[index]
        state.entry_count[0] += 1


@_jitable
def _record_event(
    state: LedgerState, bar: int, j: int, kind: int, shares: float, cash: float
) -> None:
    state.shares[j] += shares
    state.cash[0] += cash
    event = (1.0 * bar, 1.0 * j, 1.0 * kind, 0.0, 0.0, shares, round_price(state.last_price[j]))
    _append_entry(state, (*event, cash, 0.0, 0.0, 0.0, 0.0))


@_jitable
def _apply_adjustment(state: LedgerState, bar: int, j: int, factor: float, lot_size: float) -> None:
    ratio, held = factor / state.factor[j], state.shares[j]
    if abs(ratio - 1) < _FACTOR_TOLERANCE:
        return
    old_price = round_price(state.last_price[j])
    state.factor[j], state.last_price[j] = factor, old_price / ratio
    if 1 < ratio < _MIN_SPLIT_RATIO:
        if held:
            dividend = held * (old_price - old_price / ratio)
            state.totals[bar, _DIVIDENDS] += dividend
            _record_event(state, bar, j, EntryKind.DIVIDEND.value, 0.0, dividend)
        return
    new_shares = np.trunc(held * ratio * (1 + 2e-7)) if lot_size else held * ratio
    if held:
        fraction = np.sign(held) * max(abs(held * ratio) - abs(new_shares), 0.0)
        cash_in_lieu = fraction * state.last_price[j]
        _record_event(state, bar, j, EntryKind.SPLIT.value, new_shares - held, cash_in_lieu)
    state.target[j] = state.shares[j] if state.target[j] == held else state.target[j] * ratio


@_jitable
def _get_block_reason(flags: int, side: int) -> int:
    if flags & SUSPENDED:
        return BlockReason.SUSPENDED.value
    if side == BUY:
        return BlockReason.LIMIT_UP.value if flags & NO_BUY else BlockReason.NONE.value
    return BlockReason.LIMIT_DOWN.value if flags & NO_SELL else BlockReason.NONE.value


@_jitable
def _execute_order(
    bars: RawBars,
    conditions: ExecutionConditions,
    state: LedgerState,
    bar: int,
    j: int,
    is_new: bool,
) -> int:
    """Trade column `j` towards its target. Return the `BlockReason`; log a refusal if `is_new`."""
    held, (minimum_buy, lot_size) = state.shares[j], get_order_lots(conditions, bar, j)
    side, ordered = SELL if held > state.target[j] else BUY, abs(state.target[j] - held)
    # Closing a position may sell an odd lot.
    shares = ordered if state.target[j] == 0 else round_to_lots(ordered, minimum_buy, lot_size)
    reason = _get_block_reason(conditions.restrictions[bar, j], side)
    if shares == 0:
        state.target[j], reason = held, BlockReason.LOT.value
        if held:
            return reason
    else:
        ordered = shares
    price = round_price(bars.price[bar, j] if bars.price[bar, j] > 0 else state.last_price[j])
    if reason:
        shares = 0.0
    if side == SELL and conditions.restrictions[bar, j] & NO_SHORT and shares > max(held, 0.0):
        shares, reason = max(held, 0.0), BlockReason.NOT_SHORTABLE.value
    is_locked = side == SELL and held > 0 and state.bought_today[j] > 0
    if is_locked and shares > held - state.bought_today[j] + _SHARE_TOLERANCE:
        shares = round_to_lots(held - state.bought_today[j], minimum_buy, lot_size)
        reason = BlockReason.BOUGHT_TODAY.value
    max_shares = bars.volume[bar, j] * np.float32(conditions.participation) * (1 + _SHARE_TOLERANCE)
    if shares > max_shares:
        shares = round_to_lots(max_shares, minimum_buy, lot_size)
        reason = BlockReason.PARTICIPATION.value

    direction = 1.0 if side == BUY else -1.0
    fees = tax = spread = impact = outflow = 0.0
    while shares > 0:
        fees, tax, spread, impact = compute_order_costs(conditions, bar, j, side, shares * price)
        outflow = direction * shares * price + fees + tax + spread + impact
        if outflow <= max(state.cash[0], 0.0):
            break
        # Except for the minimum commission, a smaller order costs less per share: one retry fits.
        affordable = (state.cash[0] - conditions.minimum_commission) / outflow * (1 - 1e-12)
        shares = round_to_lots(shares * affordable, minimum_buy, lot_size) if side == BUY else 0.0
        shares, reason = shares * (shares > ordered * _SHARE_TOLERANCE), BlockReason.CASH.value
        fees = tax = spread = impact = outflow = 0.0
    if shares == 0 and not is_new:
        return reason

    state.cash[0] -= outflow
    state.shares[j] += direction * shares
    if not reason:
        state.target[j] = state.shares[j]
    if side == BUY:
        state.bought_today[j] += shares
    if shares > 0:
        state.last_price[j] = price
    state.totals[bar, _TRADED] += shares * price
    for index, cost in enumerate((fees, tax, spread, impact)):
        state.totals[bar, _COSTS + index] += cost
    order = (1.0 * bar, 1.0 * j, 1.0 * side, 1.0 * reason, ordered, direction * shares)
    _append_entry(state, (*order, price, -outflow, fees, tax, spread, impact))
    return reason


@partial(compiled, **NO_REFERENCE_COUNTING)
def simulate_bars(
    bars: RawBars,
    conditions: ExecutionConditions,
    state: LedgerState,
    sequence: Columns,
    rebalance_bar: int,
    start: int,
    stop: int,
) -> int:
    """Trade the columns `sequence` from bar `start`, towards the targets set for `rebalance_bar`.

    Return `stop`, or the earlier bar for which `state.entries` may be too small.
    """
    shares, target, last_price = state.shares, state.target, state.last_price
    for bar in range(start, stop):
        if 0 < len(state.entries) <= state.entry_count[0] + _MAX_ENTRIES_PER_SYMBOL * len(sequence):
            return bar
        is_new, has_pending_sale, borrow_cost = bar == rebalance_bar, False, 0.0
        if conditions.session[bar] != conditions.session[bar - 1]:
            state.bought_today[:] = 0
        for j in sequence:
            if shares[j] < 0:
                borrow_cost -= shares[j] * last_price[j] * conditions.borrow_cost[bar, j]
            factor = np.float64(bars.factor[bar, j])
            if factor != state.factor[j] and factor > 0:
                _apply_adjustment(state, bar, j, factor, get_order_lots(conditions, bar, j)[1])
            if bars.close[bar, j] > 0:
                state.last_day[j] = bars.day[bar]
            elif bars.day[bar] - state.last_day[j] >= bars.settlement_days:
                target[j] = 0
                if shares[j]:
                    proceeds = shares[j] * round_price(last_price[j])
                    _record_event(state, bar, j, EntryKind.DELISTING.value, -shares[j], proceeds)
        if borrow_cost:
            state.totals[bar, _BORROW] = borrow_cost
            state.cash[0] -= borrow_cost
            event = (1.0 * bar, 1.0 * NO_SYMBOL, 1.0 * EntryKind.BORROW.value, 0.0, 0.0, 0.0, 0.0)
            _append_entry(state, (*event, -borrow_cost, 0.0, 0.0, 0.0, 0.0))
        for direction in (-1, 1):
            for j in sequence:
                if direction * (target[j] - shares[j]) > 0:
                    reason = _execute_order(bars, conditions, state, bar, j, is_new)
                    has_pending_sale |= shares[j] > target[j]
                    if direction > 0 and reason == BlockReason.CASH.value and not has_pending_sale:
                        target[j] = shares[j]
        state.totals[bar, _CASH] = state.cash[0]
        for j in sequence:
            if bars.close[bar, j] > 0:
                last_price[j] = bars.close[bar, j]
            if shares[j]:
                value = shares[j] * round_price(last_price[j])
                state.totals[bar, _STOCKS] += value
                state.totals[bar, _POSITIONS] += 1
                if len(state.values):
                    state.values[bar, j] = value
    return stop
