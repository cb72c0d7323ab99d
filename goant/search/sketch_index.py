"""Finds the stored sketches that correlate with a query.

Two subsamples, of about 500 and 4,000 cells, rule out the pairs that are far below the limit. Each
margin is at least 4.5 standard errors. Full sketches decide the rest.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.result import SKETCH_MISSING, Sketch
from goant.evaluation.sketch import estimate_correlation, estimate_correlations
from goant.search.thinning import subsample_sketch

MAX_CORRELATION = 0.7
SUBSAMPLE_ERROR = 0.1
_MIN_EFFECTIVE_CELLS = 1000
_COARSE_CELLS, _MIN_EFFECTIVE_COARSE_CELLS = 512, 100
_COARSE_STANDARD_ERRORS = 4.5
_FIRST_BATCH_ROWS = 4


class SampledSketch(NamedTuple):
    """A sketch with its subsamples.

    Attributes:
        is_sparse: Whether `subsample` may have missed the signal's events, and rules out no pair.
        coarse_limit: The correlation of `coarse` below which a pair is ruled out.
    """

    sketch: Sketch
    subsample: Sketch
    coarse: Sketch
    is_sparse: bool
    coarse_limit: float

    @classmethod
    def from_sketch(cls, sketch: Sketch) -> Self:
        subsample = subsample_sketch(sketch)
        coarse = np.ascontiguousarray(subsample[:: len(subsample) // _COARSE_CELLS | 1])
        is_sparse = _count_effective_cells(subsample) <= _MIN_EFFECTIVE_CELLS
        coarse_limit = 0.0
        if (count := _count_effective_cells(coarse)) > _MIN_EFFECTIVE_COARSE_CELLS:
            margin = _COARSE_STANDARD_ERRORS / math.sqrt(count - 3)  # of Fisher's z
            coarse_limit = math.tanh(math.atanh(MAX_CORRELATION) - margin)
        return cls(sketch, subsample, coarse, is_sparse, coarse_limit)


class SketchIndex:
    """Sketches by row. A removal moves the last row into the removed row's position."""

    def __init__(self) -> None:
        self._members: list[SampledSketch] = []
        self._coarse: Sketch = np.empty((0, 0), np.int8)
        self._coarse_limits = np.empty(0)

    def append_sketch(self, sampled: SampledSketch) -> None:
        if (row := len(self._members)) == len(self._coarse):
            self._coarse = np.resize(self._coarse, (2 * row + 16, len(sampled.coarse)))
            self._coarse_limits = np.resize(self._coarse_limits, len(self._coarse))
        self._members.append(sampled)
        self._set_row(row, sampled)

    def remove_row(self, row: int) -> None:
        self._set_row(row, self._members[-1])
        self._members.pop()

    def iter_correlated_rows(self, query: SampledSketch) -> Iterator[int]:
        """Yield, in order, each row whose absolute correlation reaches `MAX_CORRELATION`."""
        return self._filter_correlated_rows(query, np.sort(self._list_close_rows(query)))

    def find_correlated_row(self, query: SampledSketch) -> int | None:
        """Return any one of `iter_correlated_rows`, or None if there is none."""
        rows = self._list_close_rows(query)
        batches = rows[:_FIRST_BATCH_ROWS], rows[_FIRST_BATCH_ROWS:]
        return next(
            (r for batch in batches for r in self._filter_correlated_rows(query, batch)), None
        )

    def _list_close_rows(self, query: SampledSketch) -> NDArray[np.intp]:
        """Return the rows that the coarse subsample does not rule out, closest first."""
        if not (count := len(self._members)) or query.is_sparse:
            return np.arange(count)
        estimates = np.abs(estimate_correlations(query.coarse, self._coarse[:count]))
        limits = np.minimum(self._coarse_limits[:count], query.coarse_limit)
        rows = np.flatnonzero(estimates >= limits)
        return rows[np.argsort(-estimates[rows])]

    def _filter_correlated_rows(
        self, query: SampledSketch, rows: NDArray[np.intp]
    ) -> Iterator[int]:
        if len(rows) and not query.is_sparse:
            estimates = np.abs(self._correlate_subsamples(query, rows.tolist()))
            rows = rows[estimates >= MAX_CORRELATION - SUBSAMPLE_ERROR]
        for row in rows.tolist():
            correlation = estimate_correlation(query.sketch, self._members[row].sketch)
            if abs(correlation) >= MAX_CORRELATION:
                yield row

    def correlate_rows(self, row: int, others: Sequence[int]) -> NDArray[np.float64]:
        """Estimate the correlations of `row` with `others` from their subsamples."""
        return self._correlate_subsamples(self._members[row], others)

    def _correlate_subsamples(
        self, query: SampledSketch, rows: Sequence[int]
    ) -> NDArray[np.float64]:
        stacked = np.array([self._members[row].subsample for row in rows], np.int8)
        return estimate_correlations(query.subsample, stacked)

    def _set_row(self, row: int, sampled: SampledSketch) -> None:
        self._members[row], self._coarse[row] = sampled, sampled.coarse
        self._coarse_limits[row] = sampled.coarse_limit


def _count_effective_cells(sample: Sketch) -> float:
    values = sample[sample != SKETCH_MISSING].astype(np.float64)
    squares = values * values
    return float((values @ values) ** 2 / max(squares @ squares, 1))
