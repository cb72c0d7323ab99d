"""The return of trading a signal, before and after costs.

Each bar's rank weights are one of h overlapping tranches, and the target position is their mean.
An order fills `entry_lag` bars later, unless that bar is missing or locked on the order's side.
A market without short sales holds the long leg only. Returns are in excess of the equal-weight
universe under the same rules, which matters only where the legs do not cancel.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import (
    Float64s,
    Int64s,
    Mask,
    Scalar,
    allocate_aligned_zeros,
    copy_with_padding,
)
from goant.engine.kernels.lanes import WIDTH, Value, make_constant, select_max, select_min, where
from goant.engine.kernels.tracing import LoopVariables, TracedArray, build_kernel, loop, loop_while
from goant.evaluation import execution, labels
from goant.evaluation.costs import Liquidity, estimate_liquidity, get_capital
from goant.evaluation.execution import NO_BUY, NO_SELL, Restrictions
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.trading_kernel import SimulationInputs, build_trade_kernel
from goant.market.panel import Grid, Panel
from goant.market.rules import compute_price_limits, get_smallest_tick, has_borrow_cost


class MarketHistory(NamedTuple):
    """The (times, symbols) inputs of trading that depend on each symbol's whole history."""

    marks: Grid
    restrictions: Restrictions
    half_spread: Grid
    impact: Grid


def compute_market_history(
    panel: Panel, settings: ScoringSettings, shuffle_seed: int | None = None
) -> MarketHistory:
    liquidity = estimate_liquidity(panel)
    prices = labels.compute_trade_prices(panel, settings, shuffle_seed)
    restrictions = _find_restrictions(panel, prices)
    return MarketHistory(prices.marks, restrictions, liquidity.half_spread, liquidity.impact)


class Trader:
    """Simulates trading rank weights on the rows from `first_row` on. Call `fit_benchmark` first.

    A simulation can continue another one: pass the `state` that it has updated.

    Args:
        scorable: (times,), whether a row's weights are traded.
    """

    def __init__(
        self,
        panel: Panel,
        settings: ScoringSettings,
        first_row: int,
        scorable: Mask,
        history: MarketHistory,
    ) -> None:
        last_row = len(panel.times) - 1
        fill_rows = np.minimum(np.arange(first_row, last_row + 1) + settings.entry_lag, last_row)
        next_rows = np.minimum(fill_rows + 1, labels.find_session_ends(panel)[fill_rows] - 1)
        # Weights are not rounded to lots, whose grids would only take memory.
        trading = {name: grid for name, grid in panel.trading.items() if name != "lot_size"}
        self._conditions = conditions = execution.build_conditions(
            replace(panel, trading=trading),
            Liquidity(history.half_spread, history.impact),
            fill_rows,
            history.restrictions[fill_rows],
            settings.entry_price,
        )
        # The kernel measures money as a fraction of the capital.
        capital = get_capital(panel, settings)
        conditions.impact[:] *= np.float32(capital**0.5)
        conditions.book_value[:] /= capital
        returns = history.marks[next_rows] / history.marks[fill_rows] - 1
        # Lanes past the last symbol never trade.
        min_weights = np.full(len(panel.symbols) + WIDTH, np.inf, np.float32)
        min_weights[:-WIDTH] = -np.inf if panel.rules.short_sales else 0
        self._inputs = SimulationInputs(
            returns=copy_with_padding(np.nan_to_num(returns, copy=False)),
            fee_rates=copy_with_padding(conditions.fee_rates.T),
            benchmark=allocate_aligned_zeros(len(fill_rows), np.float32),
            scorable=copy_with_padding(scorable[first_row:]),
            horizon=settings.horizon,
            min_weights=min_weights,
        )
        has_short_terms = has_borrow_cost(panel) or "is_shortable" in panel.trading
        self._kernel = build_trade_kernel(has_short_terms, len(conditions.book_cost) > 0)

    def simulate_periods(
        self, weights: Grid, sign: Scalar, starts: Int64s, state: Grid | None = None
    ) -> Float64s:
        """Trade `sign` times flat `weights`, and return the totals between the rows `starts`."""
        totals = np.empty((len(starts) - 1, 4))
        # Without a `state`, the kernel discards the last one, so that the call can be replayed.
        state = np.empty(0, np.float32) if state is None else state
        sign = np.asarray(sign, float)
        self._kernel(weights, sign, self._conditions, self._inputs, starts, state, totals)
        return totals

    def fit_benchmark(self, members: Mask, first_row: int = 0, state: Grid | None = None) -> None:
        """Set the benchmark to the equal-weight portfolio's return per unit of exposure."""
        member_counts = np.maximum(members.sum(axis=1, keepdims=True), 1).astype("f4")
        weights = copy_with_padding(members / member_counts)
        rows = np.arange(first_row, len(members) + 1, dtype=np.int64)
        benchmark = self._inputs.benchmark[first_row : len(members)]
        initial_state = None if state is None else state.copy()
        gross = self.simulate_periods(weights, 1, rows, initial_state)[:, 0]
        # The totals omit the exposure, but a benchmark of 1 lowers the return by exactly that.
        benchmark[:] = 1
        exposure = gross - self.simulate_periods(weights, 1, rows, state)[:, 0]
        benchmark[:] = np.where(exposure > 1e-4, gross / np.maximum(exposure, 1e-4), 0)


def allocate_state(symbol_count: int) -> Grid:
    """Return the targets and positions of an empty portfolio."""
    return np.zeros(2 * (symbol_count + WIDTH), np.float32)


def summarize_totals(
    panel: Panel, totals: Float64s, day_starts: Int64s, days_per_year: float
) -> Float64s:
    """Return the fields of `Metrics` from `turnover` on, from each day's totals."""
    metrics = np.empty(5)
    _ANNUALISING_KERNEL(metrics, totals, day_starts, days_per_year, 1 + panel.rules.short_sales)
    return metrics


def compute_days_per_year(days: NDArray[np.datetime64]) -> float:
    """Return the trading days per year implied by sorted, distinct `days`."""
    calendar_days = float((days[-1] - days[0]) / np.timedelta64(1, "D"))
    return 365.25 * (len(days) - 1) / max(calendar_days, 1)


def _find_restrictions(panel: Panel, prices: labels.Prices) -> Restrictions:
    """Flag missing and locked bars, consistently with the labels."""
    missing = np.isnan(prices.fills)
    # After its last bar a stock is sold at its last close, as its label assumes.
    missing &= ~np.logical_and.accumulate(missing[::-1], axis=0)[::-1]
    close, locked = panel.fields["close"], labels.find_locked_bars(panel)
    locked_up, locked_down = locked.copy(), locked
    previous_close = labels.fill_forward(close)[:-1]
    locked_up[1:] &= ~(close[1:] < previous_close)
    locked_down[1:] &= ~(close[1:] > previous_close)
    if panel.intraday and {"high", "low"} <= panel.fields.keys():
        limit_up, limit_down = compute_price_limits(panel)
        factor, tolerance = panel.trading.get("adj_factor", 1), get_smallest_tick(panel.rules) / 4
        locked_up |= panel.fields["low"] / factor > limit_up - tolerance
        locked_down |= panel.fields["high"] / factor < limit_down + tolerance
    return (missing | locked_up) * NO_BUY | (missing | locked_down) * NO_SELL


def _trace_annualised_totals(
    out: TracedArray,
    totals: TracedArray,
    starts: TracedArray,
    days_per_year: Value,
    leg_count: Value,
) -> None:
    """Store the trading fields of `Metrics`, from the first day with a trade, or 0 without one."""
    day_count, zero = totals.shape[0], make_constant(0.0)
    first_day = LoopVariables(make_constant(0))

    def has_no_trade() -> Value:
        traded = totals[4 * select_min(first_day.value, day_count - 1) + 2]
        return (first_day.value < day_count) & traded.equals(0)

    with loop_while(has_no_trade):
        first_day.add_terms(1)
    sums, equity = LoopVariables(*[zero] * 4), LoopVariables(zero + 1, zero)
    with loop(first_day.value, day_count) as day:
        sums.add_terms(*(totals[4 * day + metric] for metric in range(4)))
        peak_ratio, drawdown = equity.get_values()
        growth = select_max(1 + totals[4 * day] - totals[4 * day + 1], 0.0)
        peak_ratio = select_min(peak_ratio * growth, 1.0)
        equity.set_values(peak_ratio, select_min(peak_ratio - 1, drawdown))
    (gross, cost, traded, spread_cost), (_, drawdown) = sums.get_values(), equity.get_values()
    years = (day_count - first_day.value) / days_per_year
    turnover = traded / (2 * leg_count * (starts[day_count] - starts[first_day.value]))
    metrics = turnover, 2e4 * spread_cost / traded, gross / years, (gross - cost) / years, drawdown
    for index, metric in enumerate(metrics):
        out[index] = where(first_day.value < day_count, metric, 0.0)


_ANNUALISING_KERNEL = build_kernel("annualise_totals", _trace_annualised_totals)
