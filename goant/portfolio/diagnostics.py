"""The returns of a score's quantiles before costs, from non-overlapping labels."""

import numpy as np
import pandas as pd

from goant.engine.ranking import rank_rows
from goant.evaluation.labels import compute_labels
from goant.evaluation.settings import ScoringSettings
from goant.market.panel import Grid, Panel
from goant.portfolio.performance import compute_max_drawdown, compute_sharpe


def compute_quantile_returns(
    panel: Panel, scores: Grid, settings: ScoringSettings, first_row: int, quantile_count: int
) -> pd.DataFrame:
    """Return each quantile's mean label minus the universe's, on every h-th bar. 1 is the lowest.

    Equal scores share the quantile of their average rank. An empty quantile returns 0.
    """
    rows = slice(first_row, None, settings.horizon)
    labels = compute_labels(panel, settings).values[rows]
    ranks = np.empty(labels.shape, np.float32)
    rank_rows(scores[rows], panel.members[rows] & ~np.isnan(labels), ranks)
    row, column = np.nonzero(~np.isnan(ranks))
    counts = np.bincount(row, minlength=len(ranks))
    centred = ranks[row, column].astype(float) - 0.5 / counts[row]
    quantile = (centred * quantile_count + 1e-6).astype(int).clip(0, quantile_count - 1)
    bins, shape = row * quantile_count + quantile, (len(ranks), quantile_count)
    sums = np.bincount(bins, labels[row, column], np.prod(shape)).reshape(shape)[counts > 0]
    sizes = np.bincount(bins, minlength=np.prod(shape)).reshape(shape)[counts > 0]
    universe_mean = sums.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    excess = np.where(sizes > 0, sums / np.maximum(sizes, 1) - universe_mean, 0)
    dates = pd.Index(panel.times[rows][counts > 0], name="date")
    return pd.DataFrame(excess, dates, range(1, quantile_count + 1))


def compute_quantile_metrics(
    returns: pd.DataFrame, periods_per_year: float, years: float
) -> pd.DataFrame:
    """Return a row for each quantile, and one for the highest minus the lowest."""
    series = {str(name): returns[name].to_numpy() for name in returns}
    series["long_short"] = series[str(returns.shape[1])] - series["1"]
    records = [
        (name, x.sum() / years, compute_sharpe(x, periods_per_year), compute_max_drawdown(x))
        for name, x in series.items()
    ]
    return pd.DataFrame(records, columns=["quantile", "excess", "sharpe", "drawdown"])
