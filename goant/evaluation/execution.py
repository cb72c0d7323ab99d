"""The execution conditions that scoring, backtests and trading rules share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from goant.compilation import NO_REFERENCE_COUNTING, jitable
from goant.engine.arrays import allocate_aligned_zeros
from goant.evaluation.costs import Liquidity, compute_slippage, consume_book_level
from goant.market.panel import Grid, Panel
from goant.market.rules import (
    Rates,
    compute_lot_sizes,
    compute_price_limits,
    get_borrow_rates,
    get_levies,
    get_smallest_tick,
    has_borrow_cost,
    mark_shortable,
)

BUY, SELL = 0, 1
NO_BUY, NO_SELL, SUSPENDED, NO_SHORT = np.int8(1), np.int8(2), np.int8(4), np.int8(8)
Restrictions = NDArray[np.int8]

_YEAR = np.timedelta64(365, "D")
_jitable = jitable(error_model="numpy", **NO_REFERENCE_COUNTING)


class ExecutionConditions(NamedTuple):
    """The costs and constraints of an order on each bar. A side axis is (BUY, SELL).

    Attributes:
        restrictions: (bars, symbols) bit flags NO_BUY and NO_SELL. SUSPENDED accompanies both.
            NO_SHORT forbids opening or increasing a short position in that symbol.
        half_spread, impact: (bars, symbols), as known when the order is sent. See `costs`.
        book_cost, book_value: (levels, sides, bars, symbols), each level's relative distance from
            the mid and its resting value. An empty level has the previous cost and a value of 0.
        transfer_fee, tax: (bars,) and (sides, bars), the sums of the market's fees and of its
            taxes, as fractions of the traded value.
        participation: The maximum fraction of a bar's volume to trade.
        minimum_buy, lot_size: (bars or 1, symbols). See `get_order_lots`.
        session: (bars,), a number that must change between a purchase and its sale.
        borrow_cost: (bars, symbols), the fraction of a short position's value that is owed for
            holding it since the previous bar.
    """

    restrictions: Restrictions
    half_spread: Grid
    impact: Grid
    book_cost: Grid
    book_value: Grid
    commission: float
    minimum_commission: float
    transfer_fee: Rates
    tax: Rates
    participation: float
    minimum_buy: Rates
    lot_size: Rates
    session: NDArray[np.int64]
    borrow_cost: Grid

    @property
    def fee_rates(self) -> Rates:
        """(sides, bars): commission, transfer fee and tax, without the minimum commission."""
        return self.commission + self.transfer_fee + self.tax


def build_conditions(
    panel: Panel,
    liquidity: Liquidity,
    fill_rows: NDArray[np.intp],
    restrictions: Restrictions,
    entry_price: str,
    commission: float | None = None,
) -> ExecutionConditions:
    """Return the conditions of orders that fill at `entry_price` on the panel's `fill_rows`.

    `restrictions` (fill rows, symbols) is extended by those of an empty side of the order book.
    The grids are padded for vector loads, and participation is unlimited. `commission` replaces the
    market's rate, and 0 waives the minimum too.
    """
    quote_rows = np.maximum(fill_rows - (entry_price != "close"), 0)
    level_count = sum(name.startswith("ask_cost") for name in panel.trading)
    flags = _allocate_padded(restrictions.shape, np.int8)
    half_spread, impact = (_allocate_padded(flags.shape) for _ in range(2))
    book_cost, book_value = (_allocate_padded((level_count, 2, *flags.shape)) for _ in range(2))
    flags[:] = restrictions
    liquidity.half_spread.take(quote_rows, axis=0, out=half_spread, mode="clip")
    liquidity.impact.take(quote_rows, axis=0, out=impact, mode="clip")
    for side, name, flag in ((BUY, "ask", NO_BUY), (SELL, "bid", NO_SELL)):
        if f"{name}_value1" in panel.trading:
            flags |= (panel.trading[f"{name}_value1"][quote_rows] == 0) * flag
        cost = half_spread
        for level in range(level_count):
            quoted_cost = panel.trading[f"{name}_cost{level + 1}"][quote_rows]
            book_cost[level, side] = cost = np.where(quoted_cost >= 0, quoted_cost, cost)
            value = panel.trading[f"{name}_value{level + 1}"][quote_rows]
            book_value[level, side] = np.nan_to_num(value, copy=False)
    if "is_shortable" in panel.trading:
        flags |= ~mark_shortable(panel, quote_rows) * NO_SHORT
    rules = panel.rules
    days = panel.times[fill_rows].astype("datetime64[D]")
    return ExecutionConditions(
        flags,
        half_spread,
        impact,
        book_cost,
        book_value,
        rules.commission if commission is None else commission,
        0.0 if commission == 0 else rules.minimum_commission,
        *get_levies(panel.market, panel.times[fill_rows]),
        np.inf,
        *compute_lot_sizes(panel, quote_rows),
        session=(fill_rows if rules.same_day_sale else days).astype(np.int64),
        borrow_cost=_compute_borrow_costs(panel, fill_rows),
    )


@_jitable
def get_order_lots(conditions: ExecutionConditions, bar: int, j: int) -> tuple[float, float]:
    """Return the minimum buy and its increment, in shares. A lot size of 0 allows fractions."""
    row = min(bar, len(conditions.lot_size) - 1)
    return conditions.minimum_buy[row, j], conditions.lot_size[row, j]


@_jitable
def compute_order_costs(
    conditions: ExecutionConditions, bar: int, j: int, side: int, value: float
) -> tuple[float, ...]:
    """Return the fees, tax, spread and impact of an order of `value`."""
    half_spread = level_cost = np.float64(conditions.half_spread[bar, j])
    remaining, cost = value, 0.0
    for level in range(len(conditions.book_cost)):
        level_value = np.float64(conditions.book_value[level, side, bar, j])
        if level_value > 0:
            level_cost = np.float64(conditions.book_cost[level, side, bar, j])
            remaining, cost = consume_book_level(remaining, cost, level_value, level_cost, min)
    impact = np.float64(conditions.impact[bar, j])
    cost = min(cost + compute_slippage(remaining, level_cost, impact), value)
    commission = max(value * conditions.commission, conditions.minimum_commission)
    fees, spread = commission + value * conditions.transfer_fee[bar], min(value * half_spread, cost)
    return fees, value * conditions.tax[side, bar], spread, cost - spread


def find_price_restrictions(panel: Panel, rows: slice, raw_price: NDArray[Any]) -> Restrictions:
    """Flag the cells of `rows` whose fill price is missing or at a price limit.

    A fill at the limit is refused, because the order's position in the queue is unknown.
    """
    limit_up, limit_down = compute_price_limits(panel)
    tolerance = get_smallest_tick(panel.rules) / 2
    return (
        (raw_price > limit_up[rows] - tolerance) * NO_BUY
        | (raw_price < limit_down[rows] + tolerance) * NO_SELL
        | ~(raw_price > 0) * (NO_BUY | NO_SELL | SUSPENDED)
    )


def _compute_borrow_costs(panel: Panel, rows: NDArray[np.intp]) -> Grid:
    costs = _allocate_padded((len(rows), len(panel.symbols)))
    if has_borrow_cost(panel):
        previous_rows = np.maximum(rows - 1, 0)
        years = ((panel.times[rows] - panel.times[previous_rows]) / _YEAR).astype(np.float32)
        np.multiply(get_borrow_rates(panel, previous_rows), years[:, None], out=costs)
    return costs


def _allocate_padded(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    size = int(np.prod(shape))
    return allocate_aligned_zeros(size, dtype)[:size].reshape(shape)
