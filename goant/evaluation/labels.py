"""Labels: the forward returns of each bar, stored separately from the panel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goant.errors import DataError
from goant.evaluation.settings import ScoringSettings
from goant.market.panel import Grid, Panel
from goant.market.sample_size import find_entry_price_problem, mark_scorable_bars


@dataclass(frozen=True, eq=False)
class Labels:
    """Forward returns, for non-members too.

    Attributes:
        values: (times, symbols), price[t + lag + h] / price[t + lag] - 1 at row t, or NaN.
        scorable: (times,), false on the last lag + h rows of the panel or of an intraday session.
        span: The number of later bars that a value depends on.
    """

    values: Grid
    scorable: NDArray[np.bool_]
    span: int


@dataclass(frozen=True, eq=False)
class Prices:
    """`fills` is NaN where a bar cannot trade; `marks` fills those gaps with the last close."""

    fills: Grid
    marks: Grid


def find_session_ends(panel: Panel) -> NDArray[np.intp]:
    """Return each row's exclusive upper bound on the rows that its label may read."""
    if not panel.closes_overnight:
        return np.full(len(panel.times), len(panel.times))
    days = panel.times.astype("datetime64[D]")
    return np.searchsorted(days, days, side="right")


def find_locked_bars(panel: Panel) -> NDArray[np.bool_]:
    """Return the mask of daily bars with a single price. Intraday bars are never locked."""
    if panel.intraday or not {"high", "low"} <= panel.fields.keys():
        return np.zeros(panel.shape, bool)
    return panel.fields["high"] == panel.fields["low"]


def fill_forward(grid: Grid) -> Grid:
    """Return a copy of `grid` with each NaN replaced by the column's last value."""
    filled = grid.copy()
    for row in np.flatnonzero(np.isnan(grid[1:]).any(axis=1)):
        np.copyto(filled[row + 1], filled[row], where=np.isnan(grid[row + 1]))
    return filled


def compute_trade_prices(
    panel: Panel, settings: ScoringSettings, shuffle_seed: int | None
) -> Prices:
    """Return the fill and mark prices. Raise `DataError` if `entry_price` is not in the data."""
    if problem := find_entry_price_problem(settings.entry_price, panel.fields):
        raise DataError(problem)
    raw_prices = panel.fields[settings.entry_price], panel.fields["close"]
    fills, closes = (np.where(grid > 0, grid, np.nan) for grid in raw_prices)
    missing = np.isnan(fills)
    marks = np.where(missing, fill_forward(np.where(np.isnan(closes), fills, closes)), fills)
    if shuffle_seed is None:
        return Prices(fills, marks)
    marks = _flip_return_signs(marks, shuffle_seed)
    return Prices(np.where(missing, np.nan, marks), marks)


def _flip_return_signs(marks: Grid, seed: int) -> Grid:
    """Return prices whose log returns are negated on a random half of the bars.

    No feature predicts them, but gaps, volatility, co-movement and label overlap are preserved.
    Shifting time would leave a persistent factor correlated with its stocks' mean returns, and
    permuting stocks would break industries and membership.
    """
    log_returns = np.diff(np.log(marks), axis=0, prepend=np.float32("nan"))
    np.nan_to_num(log_returns, copy=False)
    log_returns *= np.random.default_rng(seed).choice([-1, 1], (len(marks), 1))
    log_prices = np.cumsum(log_returns, axis=0, out=log_returns)
    return np.where(np.isnan(marks), np.nan, np.exp(log_prices))


def compute_labels(
    panel: Panel, settings: ScoringSettings, shuffle_seed: int | None = None
) -> Labels:
    """Return the labels. A missing exit uses the session's next price, else the last close."""
    prices = compute_trade_prices(panel, settings, shuffle_seed)
    session_ends = find_session_ends(panel)
    exits = prices.fills.copy()
    for row in np.flatnonzero(np.isnan(exits).any(axis=1))[::-1]:
        next_price = prices.marks[row] if row + 1 == session_ends[row] else exits[row + 1]
        np.copyto(exits[row], next_price, where=np.isnan(exits[row]))

    lag, exit_lag = settings.entry_lag, settings.entry_lag + settings.horizon
    scorable = mark_scorable_bars(panel.times, panel.closes_overnight, exit_lag)
    values = np.full(panel.shape, np.nan, np.float32)
    label_count = max(len(values) - exit_lag, 0)
    entries = prices.fills[lag : lag + label_count]
    # The difference of two nearby floats is exact, so only equal returns tie.
    np.divide(exits[exit_lag:] - entries, entries, out=values[:label_count])
    values[:label_count][find_locked_bars(panel)[lag : lag + label_count]] = np.nan
    values[~scorable] = np.nan
    values.flags.writeable = False
    return Labels(values, scorable, exit_lag)
