"""A signal's mean rank IC against the return over several horizons, from one ranking of it."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.errors import DataError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.labels import compute_labels
from goant.evaluation.scorer import WindowSummarizer
from goant.market.memory import require_memory
from goant.market.panel import Grid
from goant.market.sample_size import MIN_MEMBERS

_HORIZONS = (1, 2, 5, 10, 20)
_PEAK_BYTES_PER_CELL = 32


class _SortedLabels(NamedTuple):
    """The labels of one horizon.

    Attributes:
        columns: (bars, width), each bar's labelled members in label order. A column whose label
            equals the previous one is stored as its bitwise complement.
        counts: (bars,), the number of labelled members.
    """

    columns: NDArray[np.int32]
    counts: NDArray[np.int64]
    summarizer: WindowSummarizer


class DecayAnalyzer:
    """Gives the same ICs as a `Scorer` for each horizon, which would each sort the signal.

    A label is missing because of its entry bar, or on a whole row near the end of a window or
    session. One ranking therefore serves every horizon.

    Attributes:
        is_labelled: (bars, symbols), the members that have a return at any horizon.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        panel, first_row = evaluator.panel, evaluator.first_row
        members = panel.members[first_row:]
        self.is_labelled = np.zeros(members.shape, bool)
        self._labels_by_horizon: dict[int, _SortedLabels] = {}
        run_horizon = evaluator.settings.horizon
        horizons = {*_HORIZONS, run_horizon, 2 * run_horizon, 4 * run_horizon}
        # The evaluator scores the run's horizon itself, unless it has another label.
        for horizon in sorted(horizons if evaluator.settings.label else horizons - {run_horizon}):
            settings = evaluator.settings.model_copy(update={"horizon": horizon, "label": None})
            with suppress(DataError):  # The horizon exceeds the window, a session or the memory.
                require_memory(_PEAK_BYTES_PER_CELL * members.size, f"Scoring at {horizon=}")
                labels = compute_labels(panel, settings).values[first_row:]
                self.is_labelled |= (is_labelled := members & ~np.isnan(labels))
                counts = is_labelled.sum(axis=1)
                summarizer = WindowSummarizer(panel, settings, first_row, counts)
                columns = _sort_columns(np.where(is_labelled, labels, np.inf), int(counts.max()))
                self._labels_by_horizon[horizon] = _SortedLabels(columns, counts, summarizer)

    def compute_rank_ics(self, ranks: Grid) -> dict[int, float]:
        """Return the mean IC by horizon, given the `rank_rows` of a signal among `is_labelled`."""
        doubled_ranks, row_ic = np.empty(ranks.shape, np.int32), np.empty(len(ranks))
        moments = np.empty((len(ranks), 2), np.int64)
        _double_ranks(ranks, doubled_ranks, moments)
        rank_ics = {}
        for horizon, (columns, counts, summarizer) in self._labels_by_horizon.items():
            _correlate_ranks(doubled_ranks, moments, columns, counts, row_ic)
            rank_ics[horizon] = summarizer.score_rows(row_ic).metrics.rank_ic
        return rank_ics


def _sort_columns(labels: Grid, width: int) -> NDArray[np.int32]:
    columns = np.argsort(labels, axis=1)[:, :width].astype(np.int32)
    sorted_labels = np.take_along_axis(labels, columns, axis=1)
    is_tied = sorted_labels[:, 1:] == sorted_labels[:, :-1]
    np.invert(columns[:, 1:], out=columns[:, 1:], where=is_tied)
    return columns


@compiled
def _double_ranks(ranks: Grid, out: NDArray[np.int32], moments: NDArray[np.int64]) -> None:
    """Write twice each rank, or 0 if missing, and each row's count and centred sum of squares."""
    for row in range(len(ranks)):
        current, doubled = ranks[row], out[row]
        count = squares = 0
        for j in range(len(current)):
            count += current[j] == current[j]
        scale = np.float32(2 * count)
        for j in range(len(current)):
            doubled[j] = np.int32(np.rint(scale * current[j]) if current[j] == current[j] else 0)
            squares += int(doubled[j]) * int(doubled[j])
        moments[row, 0], moments[row, 1] = count, squares - count * (count + 1) ** 2


@compiled
def _correlate_ranks(
    doubled_ranks: NDArray[np.int32],
    moments: NDArray[np.int64],
    columns: NDArray[np.int32],
    label_counts: NDArray[np.int64],
    out: NDArray[np.float64],
) -> None:
    """Write each row's Spearman correlation. Labels are ranked among the cells with a value."""
    for row in range(len(out)):
        ranks, row_columns, count = doubled_ranks[row], columns[row], moments[row, 0]
        position = product = tie_product = tie_cubes = group_size = group_sum = 0
        for index in range(label_counts[row]):
            column = row_columns[index]
            rank = int(ranks[np.uint32(max(column, ~column))])
            has_value = 1 * (rank > 0)
            if column >= 0:
                group_size, group_sum = has_value, rank
            elif has_value:  # Tied labels share their average position.
                tie_product += group_size * rank - group_sum
                tie_cubes += group_size * (group_size + 1)
                group_size, group_sum = group_size + 1, group_sum + rank
            position += has_value
            product += rank * position
        covariance = 2 * product - count * (count + 1) ** 2 - tie_product
        label_squares = (count**3 - count) // 3 - tie_cubes
        is_scored = count >= MIN_MEMBERS and position == count
        scale = np.sqrt(np.float64(moments[row, 1]) * label_squares)
        out[row] = covariance / scale if is_scored else np.nan
