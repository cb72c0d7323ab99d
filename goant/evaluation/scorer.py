"""Rank IC and its statistics for any signal, on one window and one set of labels."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from goant.engine.arrays import Float32s, Float64s, Int32s, Int64s, Mask, Scalar
from goant.errors import DataError
from goant.evaluation.coverage import Coverage, WindowRows
from goant.evaluation.result import Metrics, SignalScore
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.spearman import (
    RankBuffers,
    allocate_rank_buffers,
    build_layout,
    pack_layout,
    rank_signal,
)
from goant.evaluation.statistics import IcStatistics
from goant.evaluation.targets import compute_scoring_labels
from goant.market.panel import Grid, Panel
from goant.market.sample_size import (
    MIN_MEMBERS,
    count_overlap_days,
    find_sample_size_problem,
    get_min_day_count,
)


class Ranker:
    """Ranks signals against (rows, symbols) `labels`, one row at a time."""

    def __init__(self, labels: Grid, members: Mask) -> None:
        self._layout = build_layout(labels, members)
        self._layouts_by_width = {labels.shape[1]: self._layout}
        self._buffer_pool: deque[RankBuffers] = deque()

    def accept_packed_values(self, packed_columns: Int32s, column_count: int) -> None:
        """Also rank grids of `column_count` columns, given the columns of their `Packing`."""
        self._layouts_by_width[column_count] = pack_layout(
            self._layout, packed_columns, column_count
        )

    @contextmanager
    def borrow_buffers(self) -> Iterator[RankBuffers]:
        """Yield buffers for `write_ranks`, which are reused after the block."""
        try:
            ranks = self._buffer_pool.pop()
        except IndexError:
            ranks = allocate_rank_buffers(self._layout)
        try:
            yield ranks
        finally:
            self._buffer_pool.append(ranks)

    def write_ranks(self, values: Grid, ranks: RankBuffers, *, with_weights: bool) -> None:
        """Fill `ranks` from (rows, symbols) `values`, or from their packed grid."""
        layout = self._layouts_by_width[values.shape[1]]
        rank_signal(values, layout, ranks, with_weights=with_weights)

    @contextmanager
    def rank_signal(self, values: Grid, *, with_weights: bool) -> Iterator[RankBuffers]:
        """Yield the ranks of `values`, in buffers that are reused after the block."""
        with self.borrow_buffers() as ranks:
            self.write_ranks(values, ranks, with_weights=with_weights)
            yield ranks


class WindowSummarizer:
    """Summarizes the per-row results of the rows from `first_row` on. It reads no grid of values.

    Raises:
        DataError: If the window has too few bars, members or labels.
    """

    def __init__(
        self, panel: Panel, settings: ScoringSettings, first_row: int, label_counts: Int64s
    ) -> None:
        self.first_row = first_row
        self.days, starts = np.unique(panel.times[first_row:].astype("M8[D]"), return_index=True)
        self.day_starts = np.append(starts, len(panel.times) - first_row).astype(np.int64)
        self._months = self.days.astype("M8[M]").astype(np.int64)
        self.overlap_days = count_overlap_days(
            panel.times, panel.closes_overnight, settings.label_overlap
        )
        self._min_days = get_min_day_count(panel.intraday, self.overlap_days)
        self._lags = 2 * self.overlap_days

        self._member_counts = panel.members[first_row:].sum(axis=1)
        self._is_scorable = label_counts >= MIN_MEMBERS
        if problem := find_sample_size_problem(
            panel.times[first_row:],
            self._member_counts,
            label_counts,
            intraday=panel.intraday,
            closes_overnight=panel.closes_overnight,
            horizon=settings.horizon,
            entry_lag=settings.entry_lag,
            entry_price=settings.entry_price,
            window="holdout" if first_row else "development",
        ):
            raise DataError(problem)

    def summarize_ic(self, row_ic: Float64s, sign: Scalar) -> IcStatistics:
        """Return the daily ICs and their metrics. `sign=0` selects the better sign."""
        return IcStatistics(row_ic, self.day_starts, self._months, self._lags, sign)

    def score_rows(self, row_ic: Float64s) -> SignalScore:
        """Return the IC metrics of a signal as written; the trading metrics are 0."""
        statistics = self.summarize_ic(row_ic, 1)
        return SignalScore(Metrics(*statistics.metrics), statistics.daily_ic)

    def measure_coverage(
        self, ranks: RankBuffers, daily_ic: Float32s, lookback: Scalar
    ) -> Coverage:
        """Return the coverage of the rows after the panel's first `lookback`."""
        rows = WindowRows(self.first_row, self._is_scorable, self._member_counts, self._min_days)
        return Coverage(ranks, daily_ic, rows, lookback)


class Scorer(WindowSummarizer):
    """Scores (times, symbols) signals. Its per-row arrays start at `first_row`."""

    def __init__(
        self, panel: Panel, settings: ScoringSettings, first_row: int, shuffle_seed: int | None
    ) -> None:
        self.labels = compute_scoring_labels(panel, settings, shuffle_seed)
        labels, members = self.labels.values[first_row:], panel.members[first_row:]
        super().__init__(panel, settings, first_row, (members & ~np.isnan(labels)).sum(axis=1))
        self.ranker = Ranker(labels, members)

    def score_signal(self, values: Grid) -> SignalScore:
        with self.ranker.rank_signal(values[self.first_row :], with_weights=False) as ranks:
            return self.score_rows(ranks.ic)
