"""Style exposures from prices and volume. Row t uses no data after bar t, and only its members."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.market.panel import Grid, Panel

STYLES = ("beta", "size", "volatility", "momentum", "reversal", "activity")
_MAX_DEVIATIONS = 3.0


class BarFrequency(NamedTuple):
    """(times,) bar counts, as observed up to each bar."""

    per_day: NDArray[np.float64]
    per_year: NDArray[np.float64]


def measure_bar_frequency(panel: Panel) -> BarFrequency:
    """Return the most bars in a day so far, and that count times the trading days per year."""
    days, starts, day_indices = np.unique(
        panel.times.astype("datetime64[D]"), return_index=True, return_inverse=True
    )
    per_day = np.maximum.accumulate(np.arange(len(day_indices)) - starts[day_indices] + 1.0)
    # One prior week of five days stabilises the first estimates.
    days_per_year = 365.25 * (np.arange(len(days)) + 5) / ((days - days[0]).astype(float) + 7)
    return BarFrequency(per_day, per_day * days_per_year[day_indices])


def compute_running_mean(grid: NDArray, half_life_days: float, frequency: BarFrequency) -> Grid:
    """Return each column's exponentially weighted mean, skipping gaps; NaN before any value."""
    decays = 0.5 ** (1 / (half_life_days * frequency.per_day))
    means = np.empty(grid.shape, np.float32)
    _accumulate_means(
        np.require(grid, np.float32, ["C", "W"]), decays, means, *np.zeros((2, grid.shape[1]))
    )
    return means


def standardize_rows(grid: Grid, members: NDArray[np.bool_], out: Grid) -> Grid:
    """Write z-scores by the members' winsorised moments to `out`; 0 for a missing value."""
    out[:] = grid
    _standardize_rows(out, members)
    return out


def compute_style_exposures(panel: Panel, returns: Grid, frequency: BarFrequency) -> Grid:
    """Return the (`STYLES`, times, symbols) z-scores, given each bar's `returns`."""

    def average(grid: NDArray, half_life_days: float) -> Grid:
        return compute_running_mean(grid, half_life_days, frequency)

    def store_style(name: str, grid: NDArray) -> None:
        standardize_rows(grid, panel.members, exposures[STYLES.index(name)])

    exposures = np.zeros((len(STYLES), *panel.shape), np.float32)
    is_counted = panel.members & ~np.isnan(returns)
    with np.errstate(all="ignore"):
        total = returns.sum(axis=1, dtype=float, where=is_counted, keepdims=True)
        market = (total / is_counted.sum(axis=1, keepdims=True)).astype(np.float32)
        beta = average(returns * market, 60) / average(market * market + 0 * returns, 60)
        store_style("beta", beta.clip(-1, 3))
        relative = returns - market
        store_style("volatility", np.log(average(relative * relative, 30)))
        np.nan_to_num(relative, copy=False)
        recent = average(relative, 10)
        store_style("reversal", recent)
        # Subtracting the recent mean at the ratio of the half-lives skips the newest bars.
        store_style("momentum", average(relative, 120) - recent / 12)
        if "volume" in panel.fields:
            value = np.log(panel.fields["volume"] * panel.fields["close"])
            size = average(value, 60)
            store_style("size", size)
            store_style("activity", average(value, 5) - size)
    return exposures


@compiled
def _accumulate_means(
    grid: Grid, decays: NDArray, means: Grid, sums: NDArray, weights: NDArray
) -> None:
    for t in range(grid.shape[0]):
        decay = decays[t]
        for j in range(grid.shape[1]):
            is_valid = np.isfinite(grid[t, j])
            sums[j] = sums[j] * decay + grid[t, j] if is_valid else sums[j]
            weights[j] = weights[j] * decay + 1 if is_valid else weights[j]
            means[t, j] = sums[j] / weights[j]


@compiled
def _standardize_rows(grid: Grid, members: NDArray[np.bool_]) -> None:
    for t in range(grid.shape[0]):
        low, high, mean, deviation = -np.inf, np.inf, 0.0, 0.0
        for _ in range(2):
            count = total = squares = 0.0
            for j in range(grid.shape[1]):
                if members[t, j] and np.isfinite(grid[t, j]):
                    value = min(max(grid[t, j], low), high) - mean
                    count, total, squares = count + 1, total + value, squares + value * value
            deviation = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
            mean += total / count
            low, high = mean - _MAX_DEVIATIONS * deviation, mean + _MAX_DEVIATIONS * deviation
        scale = 1 / deviation if deviation > 1e-6 * abs(mean) else np.nan
        for j in range(grid.shape[1]):
            value = (grid[t, j] - mean) * scale
            is_valid = np.isfinite(value)
            grid[t, j] = min(max(value, -_MAX_DEVIATIONS), _MAX_DEVIATIONS) if is_valid else 0.0
