"""The excess return before costs, and the turnover, of a signal's quantiles."""

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.engine.arrays import as_read_only
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.labels import compute_labels
from goant.evaluation.residual import count_median_members
from goant.market.panel import Grid

_Table = NDArray[np.float64]
_MIN_MEMBERS_FOR_DECILES = 20


class QuantileAnalyzer:
    """Groups the labelled members into deciles or, in a small universe, quintiles.

    Attributes:
        is_labelled: (bars, symbols), the members that have a return over the run's horizon.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        rows = slice(evaluator.first_row, None)
        self._horizon = evaluator.settings.horizon
        returns = evaluator.labels
        if evaluator.settings.label:
            returns = compute_labels(evaluator.panel, evaluator.settings)
        self._labels = as_read_only(returns.values[rows])
        members = evaluator.panel.members[rows]
        self.is_labelled = members & ~np.isnan(self._labels)
        self._unlabelled_rows = np.flatnonzero(~self.is_labelled.any(axis=1))
        use_deciles = count_median_members(members) >= _MIN_MEMBERS_FOR_DECILES
        self._quantile_count = 10 if use_deciles else 5

    def compute_metrics(self, ranks: Grid) -> tuple[_Table, _Table]:
        """Measure a signal, given its `rank_rows` on each labelled bar. `ranks` is overwritten.

        Returns:
            excess: (bars, quantiles), lowest first. A quantile's mean label minus the overall mean.
            turnover: (bars, 2). The fraction of the lowest and the highest quantile's members that
                were not in it one horizon earlier. Both arrays are NaN where a quantile is empty.
        """
        ranks[self._unlabelled_rows] = np.nan
        excess, turnover = np.zeros((len(ranks), self._quantile_count)), np.zeros((len(ranks), 2))
        _measure_quantiles(ranks, self._labels, self._horizon, excess, turnover)
        return excess, turnover


@compiled
def _measure_quantiles(
    ranks: Grid, labels: Grid, horizon: int, excess: _Table, turnover: _Table
) -> None:
    """Cut as `pandas.qcut` does, and overwrite `ranks` with quantiles from 1, or 0 if missing."""
    quantile_count = excess.shape[1]
    sums, sizes = np.empty(quantile_count + 1), np.empty(quantile_count + 1, np.int64)
    counts = np.zeros(len(ranks), np.int64)
    for row in range(len(ranks)):
        current, lagged, row_labels = ranks[row], ranks[max(row - horizon, 0)], labels[row]
        count = 0
        for j in range(len(current)):
            count += current[j] == current[j]
        counts[row] = count = count * (count >= quantile_count)
        # Twice a rank is an integer, so a small epsilon resolves a rank that lies on a cut.
        rank_scale, step = 2.0 * count, 0.5 * quantile_count / (count - 1)
        lowest_entries = highest_entries = 0
        for j in range(len(current)):
            quantile = max(np.ceil((np.rint(rank_scale * current[j]) - 2) * step - 1e-9), 1.0)
            current[j] = quantile if (current[j] == current[j]) & (count > 0) else 0.0
        for j in range(len(current)):
            lowest_entries += (current[j] == 1) & (lagged[j] != 1)
            highest_entries += (current[j] == quantile_count) & (lagged[j] != quantile_count)
        for index in range(quantile_count + 1):
            sums[index], sizes[index] = 0.0, 0
        for j in range(len(current)):
            sums[np.uint32(current[j])] += row_labels[j]
            sizes[np.uint32(current[j])] += 1
        total = 0.0
        for index in range(quantile_count):
            total += sums[index + 1]
        for index in range(quantile_count):
            excess[row, index] = sums[index + 1] / sizes[index + 1] - total / count
        has_lagged_row = row >= horizon and counts[row - horizon] > 0
        turnover[row, 0] = lowest_entries / sizes[1] if has_lagged_row else np.nan
        turnover[row, 1] = highest_entries / sizes[quantile_count] if has_lagged_row else np.nan
