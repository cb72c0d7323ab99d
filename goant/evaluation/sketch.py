"""A label-free sample of a signal's ranks, from which correlations are estimated.

Every signal on a panel is sampled at the same member cells, spread evenly over the rows. Ranks
are standardized within their row, so that the correlation of two samples, over the cells that
both have, estimates the mean over rows of Spearman's.
"""

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import Int64s, Scalar, as_read_only
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    WIDTH,
    Operand,
    Value,
    make_filled,
    make_lane_indices,
    make_vector,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    LoopVariables,
    TracedArray,
    allocate_scratch,
    build_kernel,
    loop,
)
from goant.evaluation.result import SKETCH_MISSING, Sketch
from goant.market.panel import Grid

SKETCH_BYTES = 32_768
_CORRELATION_LANES = 32


class Sketcher:
    """Samples signals at fixed cells of the (rows, symbols) mask `members`."""

    def __init__(self, members: NDArray[np.bool_]) -> None:
        rng = np.random.default_rng(0)
        counts = members.sum(axis=1)
        member_rows = np.flatnonzero(counts)
        bounds = np.arange(len(member_rows) + 1) * SKETCH_BYTES // len(member_rows)
        quotas = counts[member_rows] if counts.sum() <= SKETCH_BYTES else np.diff(bounds)
        cells = [
            row * members.shape[1] + np.sort(rng.permutation(np.flatnonzero(members[row]))[:quota])
            for row, quota in zip(member_rows, quotas, strict=True)
            if quota
        ]
        self.cells = np.concatenate(cells).astype(np.uint64)
        # Whole vectors of cells: the last one repeats.
        self._indices = np.arange(len(self.cells) + WIDTH).clip(max=len(self.cells) - 1)
        self._padded_cells = self.cells[self._indices].astype(np.int64)
        self._rows = (self._padded_cells // members.shape[1]).astype(np.int32)

    def build_sketch(self, weights: Grid, dispersion: Grid, sign: Scalar) -> Sketch:
        """Return the int8 sample of `sign` times flat `weights` over the per-row `dispersion`."""
        return self._sample_cells(weights, dispersion, self._padded_cells, sign)

    def build_from_cells(self, weights: Grid, dispersion: Grid, sign: Scalar) -> Sketch:
        """Like `build_sketch`, given only the weights at the flat indices `cells`."""
        return self._sample_cells(weights, dispersion, self._indices, sign)

    def _sample_cells(self, weights: Grid, dispersion: Grid, cells: Int64s, sign: Scalar) -> Sketch:
        sketch = np.empty(len(cells), np.int8)
        inputs = (np.ascontiguousarray(array, np.float32) for array in (weights, dispersion))
        _SAMPLE_KERNEL(sketch, *inputs, cells, self._rows, np.asarray(sign, float))
        return sketch[:-WIDTH]


def _trace_sample(
    out: TracedArray,
    weights: TracedArray,
    dispersion: TracedArray,
    cells: TracedArray,
    rows: TracedArray,
    sign: Value,
) -> None:
    vector_count, one = (out.size - 1) // WIDTH, make_filled(1, FLOAT32)
    with allocate_scratch(vector_count, one) as scores:
        # A loop of its own keeps more cache misses in flight.
        with loop(0, vector_count * WIDTH) as i:
            scores.view_as(FLOAT32)[i] = weights[cells[i]]
        max_scores = LoopVariables(one)
        with loop(0, vector_count) as slot:
            divisors = [dispersion[rows[slot * WIDTH + lane]] for lane in range(WIDTH)]
            scores[slot] = score = scores[slot] / make_vector(divisors)
            max_scores.set_values(select_max(abs(score), max_scores.value))
        scale = (sign * 127) / max_scores.value.reduce_lanes(select_max)
        with loop(0, vector_count) as slot:
            rounded = where(scores[slot].is_nan(), SKETCH_MISSING, (scores[slot] * scale).rint())
            out.store_unchecked(slot * WIDTH, rounded.to(INT32).to(INT8))


_SAMPLE_KERNEL = build_kernel("sample_cells", _trace_sample)


def estimate_correlation(a: Sketch, b: Sketch) -> float:
    return float(estimate_correlations(a, b[None])[0])


def estimate_correlations(sketch: Sketch, stacked: Sketch) -> NDArray[np.float64]:
    """Correlate `sketch` with each row of `stacked`; 0 where no shared cells vary.

    Raises:
        ValueError: If the sketches differ in length.
    """
    if len(stacked) == 0:
        return np.empty(0)
    if stacked.shape[1] != len(sketch):
        raise ValueError(f"Sketches must be from one panel; got {sketch.shape}, {stacked.shape}.")
    if (padding := _CORRELATION_LANES - len(sketch)) > 0:
        sketch = np.pad(sketch, (0, padding), constant_values=SKETCH_MISSING)
        stacked = np.pad(stacked, ((0, 0), (0, padding)), constant_values=SKETCH_MISSING)
    correlations = np.empty(len(stacked))
    _CORRELATION_KERNEL(correlations, as_read_only(sketch), as_read_only(stacked))
    return correlations


def _trace_correlations(out: TracedArray, sketch: TracedArray, stacked: TracedArray) -> None:
    """Sum over the cells that are present in both sketches. The sums fit in 32 bits."""
    length, one = sketch.size, make_filled(1, INT16)

    def multiply_add_pairs(a: Value, b: Value) -> Value:  # one instruction on x86
        return (a.to(INT32) * b.to(INT32)).sum_pairs()

    def add_cells(start: Value, first_lane: Operand) -> None:
        a = sketch.load_unchecked(start).to(INT16)
        b = stacked.load_unchecked(row * length + start).to(INT16)
        present = (select_min(a, b) > SKETCH_MISSING) & (make_lane_indices(INT16) >= first_lane)
        a, b = where(present, a, 0), where(present, b, 0)
        factors = (a, one), (b, one), (a, a), (b, b), (a, b)
        terms = present, *(multiply_add_pairs(*pair) for pair in factors)
        sums.add_terms(*terms)

    with loop(0, out.size) as row:
        sums = LoopVariables(one - one, *[make_filled(0, INT32).sum_pairs()] * 5)
        last_start = length - _CORRELATION_LANES
        with loop(0, last_start, _CORRELATION_LANES) as start:
            add_cells(start, 0)
        add_cells(last_start, -length & (_CORRELATION_LANES - 1))  # It overlaps the previous one.
        n, a, b, aa, bb, ab = (x.to(INT32).sum_lanes().to(INT64) for x in sums.get_values())
        scale = (n * aa - a * a).to(FLOAT64) * (n * bb - b * b).to(FLOAT64)
        out[row] = where(scale > 0, (n * ab - a * b) / scale.sqrt(), 0)


_CORRELATION_KERNEL = build_kernel(
    "correlate_sketches", _trace_correlations, _CORRELATION_LANES, optimizes_fully=True
)
