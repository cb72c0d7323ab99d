"""The market states on which a combination's weights depend. This module reads no label."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from goant.engine.interpreter import Engine
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.search.records import Record

_TREND_WINDOWS = (5, 20, 60)
_STATE_LIMIT = 2.0
# Tilts fitted on fewer weeks, or on fewer non-overlapping labels, would be mostly noise.
_MIN_PERIODS = 100
_BARS_PER_WEEK = 5


class Trend(Record):
    """The members' mean return over `bars`, with its fitted `mean` and standard deviation."""

    bars: int
    mean: float = 0.0
    spread: float = 1.0

    @property
    def formula(self) -> Formula:
        return parse(f"ts_pct(close, {self.bars})")


def fit_trends(engine: Engine, rows: slice, horizon: int) -> tuple[Trend, ...]:
    """Fit the trends; none for a short history, or for intraday bars, whose ICs are daily."""
    panel = engine.panel
    if panel.intraday or len(panel.times[rows]) < _MIN_PERIODS * max(horizon, _BARS_PER_WEEK):
        return ()
    trends = []
    for bars in _TREND_WINDOWS:
        returns = compute_member_means(engine, Trend(bars=bars).formula, rows)
        valid_returns = returns[~np.isnan(returns)]
        if len(valid_returns) and (std := round(valid_returns.std(), 6)):
            trends.append(Trend(bars=bars, mean=round(valid_returns.mean(), 6), spread=std))
    return tuple(trends)


def compute_market_states(
    engine: Engine, trends: Sequence[Trend], rows: slice
) -> NDArray[np.float64]:
    """Return (rows, trends) z-scores, clipped to `_STATE_LIMIT`, with 0 where unknown."""
    states = np.empty((len(engine.panel.times[rows]), len(trends)))
    for index, trend in enumerate(trends):
        returns = compute_member_means(engine, trend.formula, rows)
        states[:, index] = (returns - trend.mean) / trend.spread
    return np.nan_to_num(states.clip(-_STATE_LIMIT, _STATE_LIMIT))


def compute_member_means(engine: Engine, formula: Formula, rows: slice) -> NDArray[np.float64]:
    """Return each row's mean over the members that have a value, or NaN."""
    returns = engine.values(formula)[rows]
    is_valid = engine.panel.members[rows] & ~np.isnan(returns)
    sums, counts = np.where(is_valid, returns, 0).sum(axis=1, dtype=float), is_valid.sum(axis=1)
    return sums / np.where(counts, counts, np.nan)
