"""The cost model of scoring, the optimiser, the ledger and trading rules.

    cost of trading `value` = value * (fees + half_spread + impact * sqrt(value))
    impact = 0.7 * daily volatility / sqrt(daily traded value)
    cost of holding a short `value` = value * borrow rate * calendar years held

Fees and borrow rates come from `goant.market.rules`. Where the data has no quotes, the spread is

    spread = hypot(tick / raw price, 4 * cbrt(daily volatility ** 2 / daily traded value))

The second term is how spreads scale with liquidity under market-microstructure invariance. The
tick applies where the market profile has one. Adjusted US prices, for example, would misstate it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import jitable
from goant.engine.arrays import as_read_only
from goant.engine.kernels.lanes import FLOAT32, FLOAT64, WIDTH, Value, where
from goant.engine.kernels.tracing import TracedArray, build_kernel, loop
from goant.evaluation.labels import fill_forward
from goant.evaluation.settings import ScoringSettings
from goant.market.panel import Grid, Panel
from goant.market.rules import Rates, get_borrow_rates, get_levies_on, get_ticks, mark_shortable
from goant.market.sample_size import count_bars_per_day

IMPACT_SCALE = 0.7
SPREAD_SCALE = 4.0
DECAY_DAYS = 20
DEFAULT_HALF_SPREAD = 5e-4
MAX_ESTIMATED_HALF_SPREAD = 0.01


@dataclass(frozen=True, eq=False)
class Liquidity:
    """Finite (times, symbols) grids. Row t uses no data after the end of bar t.

    Attributes:
        half_spread: As a fraction of the price; quoted if the data has quotes, else estimated.
        impact: The coefficient of the cost formula; 0 where the data has no volume.
    """

    half_spread: Grid
    impact: Grid


class CostCurve(NamedTuple):
    """One bar's costs for an optimiser: trading `v` costs `linear[side] * v + impact * v ** 1.5`.

    It omits the minimum commission and the depth of an order book, which are not convex in `v` or
    not known in advance.

    Attributes:
        linear: (sides, symbols), fees, tax and half the spread. The sides are (BUY, SELL).
        impact, borrow_rate, is_shortable: (symbols,). The rate is annual, on the short value.
    """

    linear: Rates
    impact: Rates
    borrow_rate: Rates
    is_shortable: NDArray[np.bool_]


@jitable(inline="always")
def consume_book_level(remaining: Any, cost: Any, value: Any, rate: Any, minimum: Any) -> Any:
    """Return an order's remaining value and cumulative cost after a level of `value` at `rate`.

    `minimum` is `min` for scalars and `select_min` for kernel vectors.
    """
    filled = minimum(remaining, value)
    return remaining - filled, cost + filled * rate


@jitable()
def compute_slippage(value: Any, half_spread: Any, impact: Any) -> Any:
    """Return the money lost to spread and impact, for scalars, arrays or kernel vectors."""
    return value * (half_spread + impact * np.sqrt(value))


def get_capital(panel: Panel, settings: ScoringSettings) -> float:
    return settings.capital or (1e6 if panel.intraday else 1e7)


def build_cost_curve(
    panel: Panel, liquidity: Liquidity, row: int, commission: float | None = None
) -> CostCurve:
    """Return the costs known at the end of bar `row`. `commission` replaces the market's rate."""
    rows = np.array([row])
    fee, *taxes = get_levies_on(panel.rules, panel.times[row].astype("datetime64[D]").item())
    commission = panel.rules.commission if commission is None else commission
    return CostCurve(
        linear=commission + fee + np.array(taxes, float)[:, None] + liquidity.half_spread[row],
        impact=liquidity.impact[row].astype(float),
        borrow_rate=get_borrow_rates(panel, rows)[0].astype(float),
        is_shortable=mark_shortable(panel, rows)[0] & panel.rules.short_sales,
    )


def estimate_liquidity(panel: Panel) -> Liquidity:
    close = panel.fields["close"]
    decay = 1 - 1 / (DECAY_DAYS * count_bars_per_day(panel.times))
    with np.errstate(all="ignore"):
        squared_returns = np.full(panel.shape, np.nan, np.float32)
        np.square(np.log(close[1:] / close[:-1]), out=squared_returns[1:])
        illiquidity = _compute_exponential_mean(squared_returns, decay)
        # Variance and traded value both grow with a bar's length, so their ratio is the day's.
        illiquidity /= _compute_exponential_mean(_compute_traded_value(panel), decay)
        illiquidity[~np.isfinite(illiquidity)] = np.nan
        half_spread = np.float32(SPREAD_SCALE / 2) * np.cbrt(illiquidity)
        np.nan_to_num(half_spread, copy=False, nan=DEFAULT_HALF_SPREAD)
        if panel.rules.ticks:
            factor = panel.trading.get("adj_factor", 1)
            ticks = get_ticks(panel.rules, panel.times, close / factor)
            half_tick = fill_forward(ticks / 2 * factor / close)
            np.hypot(half_spread, np.nan_to_num(half_tick, copy=False), out=half_spread)
    np.minimum(half_spread, MAX_ESTIMATED_HALF_SPREAD, out=half_spread)
    if (quoted_half_spread := panel.trading.get("half_spread")) is not None:
        np.copyto(half_spread, quoted_half_spread, where=quoted_half_spread >= 0)
    impact = np.nan_to_num(np.float32(IMPACT_SCALE) * np.sqrt(illiquidity), copy=False)
    return Liquidity(half_spread, impact)


def _compute_traded_value(panel: Panel) -> Grid:
    missing = np.broadcast_to(np.float32("nan"), panel.shape)
    amount = panel.fields.get("amount", missing)
    estimated_amount = panel.fields.get("volume", missing) * panel.fields["close"]
    return np.where(np.isnan(amount), estimated_amount, amount)


def _compute_exponential_mean(grid: Grid, decay: float) -> Grid:
    """Return each column's exponentially weighted running mean, skipping gaps."""
    means = np.empty(grid.shape, np.float32)
    _EXPONENTIAL_MEAN_KERNEL(means, as_read_only(grid), decay, np.zeros((2, grid.shape[1] + WIDTH)))
    return means


def _trace_exponential_mean(
    out: TracedArray, grid: TracedArray, decay: Value, state: TracedArray
) -> None:
    """Excess lanes extend into the next row, which is written later."""
    with loop(0, out.size, out.shape[1]) as start, loop(0, out.shape[1], WIDTH) as column:
        x, sums = grid.load_lanes(start + column).to(FLOAT64), []
        for index, term in ((column, x), (state.shape[1] + column, 1)):
            previous = state.load_unchecked(index)
            sums.append(where(abs(x) < np.inf, previous * decay + term, previous))
            state.store_unchecked(index, sums[-1])
        out.store_lanes(start + column, (sums[0] / sums[1]).to(FLOAT32))


_EXPONENTIAL_MEAN_KERNEL = build_kernel("exponential_mean", _trace_exponential_mean)
