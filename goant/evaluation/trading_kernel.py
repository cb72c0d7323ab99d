"""The traced kernel of `trading`: it fills each bar's orders and sums their returns and costs."""

import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any, NamedTuple

from goant.engine.kernels.lanes import (
    FLOAT32,
    INT32,
    REGISTER_WIDTH,
    WIDTH,
    Operand,
    Value,
    make_constant,
    make_filled,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    Kernel,
    LoopVariables,
    ScratchBuffer,
    TracedArray,
    allocate_scratch,
    build_kernel,
    loop,
    loop_while,
)
from goant.evaluation.costs import compute_slippage, consume_book_level
from goant.evaluation.execution import BUY, NO_BUY, NO_SELL, NO_SHORT, SELL
from goant.market.panel import Grid

_PREFETCH_DISTANCE = 16 * WIDTH
_BOOK_PREFETCH_DISTANCE = 8 * WIDTH
# Most orders end at one of these levels, so a test for unfilled orders would often mispredict.
_UNCONDITIONAL_LEVELS = 2
_CHUNK_CELLS = 2048
_NO_TERM = -0.0  # Unlike 0.0, it is the identity of addition, so LLVM removes the addition.
_LANE_OFFSETS = range(0, WIDTH, REGISTER_WIDTH)

# Maps the first cell and signed values of some orders to the results of `_price_orders`.
type _OrderHandler = Callable[[Value, Value], tuple[Operand, Operand, Operand]]


class SimulationInputs(NamedTuple):
    """Flat, padded arrays by signal row. `returns` run from its fill to the next bar's fill.

    `min_weights` is by symbol: a weight is traded if it exceeds that.
    """

    returns: Grid
    fee_rates: Grid
    benchmark: Grid
    scorable: Grid
    horizon: int
    min_weights: Grid


def _trace_trades(
    has_short_terms: bool,
    has_book: bool,
    weights: TracedArray,
    sign: Value,
    conditions: Any,
    inputs: Any,
    starts: TracedArray,
    state: TracedArray,
    totals: TracedArray,
) -> None:
    """Fill `totals` with each period's gross return, cost, traded value and half-spread cost."""
    symbol_count, zero = conditions.impact.shape[1], make_filled(0, FLOAT32)
    chunk_rows = select_max(make_constant(_CHUNK_CELLS) // symbol_count, 1)
    state_size, float_zero = 2 * (symbol_count + WIDTH), make_constant(0).to(FLOAT32)
    with (
        allocate_scratch(state_size, float_zero) as aligned_state,
        allocate_scratch(chunk_rows * symbol_count + 2 * WIDTH, float_zero) as orders,
    ):
        with loop(0, state_size) as index:
            aligned_state[index] = float_zero
        with loop(0, state.size) as index:
            aligned_state[index] = state[index]
        portfolio = _Portfolio(weights, sign, conditions, inputs, aligned_state, has_short_terms)
        with loop(0, totals.shape[0]) as period:
            # Each total has `WIDTH` lanes on every processor, so that its rounding is the same.
            sums = {lane: LoopVariables(*[zero] * 4) for lane in _LANE_OFFSETS}
            if has_book:
                with loop(starts[period], starts[period + 1], chunk_rows) as first_row:
                    stop_row = select_min(first_row + chunk_rows, starts[period + 1])
                    _trade_against_book(portfolio, first_row, stop_row, orders, sums)
            else:
                with loop(starts[period], starts[period + 1]) as row:
                    portfolio.trade_row(row, sums, partial(_price_orders, conditions, False))
            for metric, parts in enumerate(
                zip(*(s.get_values() for s in sums.values()), strict=True)
            ):
                totals[4 * period + metric] = reduce(operator.add, parts).sum_lanes()
        with loop(0, state.size) as index:
            state[index] = aligned_state[index]


class _Portfolio(NamedTuple):
    """The traced inputs of trading. `state` alternates `WIDTH` targets and negated positions."""

    weights: TracedArray
    sign: Value
    conditions: Any
    inputs: Any
    state: ScratchBuffer
    has_short_terms: bool

    def trade_row(
        self, row: Value, sums: dict[int, LoopVariables], send_orders: _OrderHandler
    ) -> None:
        """Fill the orders of `row`, and add their returns and fees to each lane offset's `sums`."""
        weights, sign, conditions, inputs, state, _ = self
        symbol_count, horizon = conditions.impact.shape[1], inputs.horizon
        old_row, tranche_scale = select_max(row - horizon, 0), (sign / horizon).to(FLOAT32)
        entry_scale = tranche_scale * inputs.scorable[row]
        exit_scale = tranche_scale * inputs.scorable[old_row]
        exit_scale = where(row < horizon, exit_scale - exit_scale, exit_scale)
        fee_rates = inputs.fee_rates[2 * row + BUY], inputs.fee_rates[2 * row + SELL]
        benchmark = inputs.benchmark[row]
        with loop(0, symbol_count, WIDTH) as column:
            for grid in (weights, inputs.returns, conditions.half_spread, conditions.impact):
                grid.prefetch_element(row * symbol_count + column + _PREFETCH_DISTANCE)
            for lane, lane_sums in sums.items():
                cell, old_cell = (r * symbol_count + column + lane for r in (row, old_row))
                min_weight = inputs.min_weights.load_unchecked(column + lane)
                entering, leaving = (
                    where(tranche > min_weight, tranche, 0)
                    for tranche in (
                        weights.load_unchecked(cell) * entry_scale,
                        weights.load_unchecked(old_cell) * exit_scale,
                    )
                )
                index = 2 * column + lane
                target = state.load_lanes(index) + (entering - leaving)
                # Negation stops LLVM from using a masked store, which is slow on AMD processors.
                held = -state.load_lanes(index + WIDTH)
                position = self._restrict_position(cell, target, held, lane_sums)
                state.store_lanes(index, target)
                state.store_lanes(index + WIDTH, -position)
                order = position - held
                fees = abs(order) * where(target > held, *fee_rates)
                gross = position * (inputs.returns.load_unchecked(cell) - benchmark)
                cost, traded, spread_cost = send_orders(cell, order)
                lane_sums.add_terms(gross, fees + cost, traded, spread_cost)

    def _restrict_position(
        self, cell: Value, target: Value, held: Value, sums: LoopVariables
    ) -> Value:
        """Return the position that the bar allows, and charge the borrow cost of `held`."""
        flags = self.conditions.restrictions.load_unchecked(cell).to(INT32)
        side_flag = where(target > held, make_filled(int(NO_BUY), INT32), int(NO_SELL))
        position = where((flags & side_flag).equals(0), target, held)
        if self.has_short_terms:
            short = select_min(held, 0)
            position = where((flags & int(NO_SHORT) > 0) & (position < short), short, position)
            borrow_cost = -short * self.conditions.borrow_cost.load_unchecked(cell)
            sums.add_terms(_NO_TERM, borrow_cost, _NO_TERM, _NO_TERM)
        return position


def _trade_against_book(
    portfolio: _Portfolio,
    first_row: Value,
    stop_row: Value,
    orders: ScratchBuffer,
    sums: dict[int, LoopVariables],
) -> None:
    """Collect the rows' orders, and price them in one flat pass, which leaves no lane idle."""
    symbol_count = portfolio.conditions.impact.shape[1]
    first_cell, cell_count = first_row * symbol_count, (stop_row - first_row) * symbol_count

    def store_orders(cell: Value, order: Value) -> tuple[Operand, Operand, Operand]:
        orders.store_lanes(cell - first_cell, order)  # The next row overwrites the excess lanes.
        return _NO_TERM, _NO_TERM, _NO_TERM

    with loop(first_row, stop_row) as row:
        portfolio.trade_row(row, sums, store_orders)
    for lane in _LANE_OFFSETS:
        orders.store_lanes(cell_count + lane, make_filled(0, FLOAT32))
    with loop(0, cell_count, WIDTH) as offset:
        for lane, lane_sums in sums.items():
            cell, order = first_cell + offset + lane, orders.load_lanes(offset + lane)
            lane_sums.add_terms(_NO_TERM, *_price_orders(portfolio.conditions, True, cell, order))


def _price_orders(
    conditions: Any, has_book: bool, cell: Value, order: Value
) -> tuple[Value, Value, Value]:
    """Return the slippage, the traded value and the half-spread cost of a signed `order`."""
    value, half_spread = abs(order), conditions.half_spread.load_unchecked(cell)
    remaining, rate = value, half_spread
    book_cost: Operand = _NO_TERM
    if has_book:
        remaining, book_cost, rate = _consume_book(conditions, cell, order > 0, value, rate)
    slippage = compute_slippage(remaining, rate, conditions.impact.load_unchecked(cell))
    return slippage + book_cost, value, value * half_spread


def _consume_book(
    conditions: Any, cell: Value, is_buy: Value, value: Value, rate: Value
) -> tuple[Value, ...]:
    """Return the unfilled value, the cumulative cost and the last level's rate."""
    cell_count = conditions.impact.size
    state, ask_cell = LoopVariables(value, make_filled(0, FLOAT32), rate), LoopVariables(cell)

    def load_side(book: TracedArray) -> Value:
        cells = ask_cell.value, ask_cell.value + cell_count
        for side_cell in cells:  # The next orders are likely to reach this level too.
            book.prefetch_element(side_cell + _BOOK_PREFETCH_DISTANCE)
        return where(is_buy, *map(book.load_unchecked, cells))

    def needs_level() -> Value:
        has_level = ask_cell.value < conditions.book_cost.size
        is_near = ask_cell.value < 2 * _UNCONDITIONAL_LEVELS * cell_count
        return has_level & (is_near | (state.get_values()[0] > 0).has_true_lane())

    with loop_while(needs_level):
        remaining, cost, _ = state.get_values()
        rate, depth = load_side(conditions.book_cost), load_side(conditions.book_value)
        state.set_values(*consume_book_level(remaining, cost, depth, rate, select_min), rate)
        ask_cell.set_values(ask_cell.value + 2 * cell_count)
    return state.get_values()


@cache
def build_trade_kernel(has_short_terms: bool, has_book: bool) -> Kernel:
    """Build `kernel(weights, sign, conditions, inputs, starts, state, totals)`."""
    name = f"simulate_trades_{has_short_terms:d}{has_book:d}"
    trace = partial(_trace_trades, has_short_terms, has_book)
    return build_kernel(name, trace, REGISTER_WIDTH, optimizes_fully=True)
