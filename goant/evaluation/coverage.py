"""How much of a window a ranked signal covers, for the admission gates."""

from typing import Any, NamedTuple

import numpy as np

from goant.engine.arrays import Float32s, Int64s, Mask, Scalar
from goant.engine.kernels.lanes import (
    INT64,
    Value,
    make_constant,
    make_filled,
    make_lane_indices,
    select_max,
    where,
)
from goant.engine.kernels.tracing import LoopVariables, TracedArray, build_kernel, loop
from goant.evaluation.spearman import RankBuffers

_LANES = 4


class WindowRows(NamedTuple):
    """The rows from `first_row` on. With fewer than `min_day_count` ICs, the IC coverage is 0."""

    first_row: int
    is_scorable: Mask
    member_counts: Int64s
    min_day_count: int


class Coverage:
    """Counts the scorable rows from the panel's row `lookback`. It is valid after a batch ends."""

    def __init__(
        self, ranks: RankBuffers, daily_ic: Float32s, rows: WindowRows, lookback: Scalar
    ) -> None:
        self._results = np.empty(3)
        _KERNEL(self._results, ranks, daily_ic, rows, np.asarray(lookback, float))

    def get_values(self) -> tuple[bool, float, float]:
        """Return `varies`, `ic_coverage` and `value_coverage`, as defined by `Candidate`."""
        varying_row_count, ic_coverage, value_coverage = self._results.tolist()
        return varying_row_count > 0, ic_coverage, value_coverage


def _trace_coverage(
    out: TracedArray, ranks: Any, daily_ic: TracedArray, rows: Any, lookback: Value
) -> None:
    _, dispersion, value_counts, ic = ranks
    first_row, scorable, member_counts, min_day_count = rows
    warm_up_rows = lookback.to(INT64) - first_row
    day_count = LoopVariables(make_constant(0))
    with loop(0, daily_ic.size) as day:
        day_count.add_terms(~daily_ic[day].is_nan())
    sums = LoopVariables(*[make_filled(0, INT64)] * 5)
    with loop(0, scorable.size, _LANES) as row:  # Lanes past the end of an array are 0.
        is_counted = scorable.load_lanes(row).to(INT64) > 0
        is_counted &= make_lane_indices(INT64) >= warm_up_rows - row
        sums.add_terms(
            dispersion.load_lanes(row) > 0,
            is_counted,
            is_counted & ~ic.load_lanes(row).is_nan(),
            *(where(is_counted, x.load_lanes(row), 0) for x in (member_counts, value_counts)),
        )
    out[0], bar_count, ic_count, cell_count, value_count = map(Value.sum_lanes, sums.get_values())
    out[1] = where(day_count.value < min_day_count, 0.0, ic_count / select_max(bar_count, 1))
    out[2] = value_count / select_max(cell_count, 1)


_KERNEL = build_kernel("measure_coverage", _trace_coverage, _LANES)
