"""A formula's position on the Mental Map. This module receives no label and no later price.

The axes are means over a fixed sample of rows, for the long/short portfolio of the signal's ranks:
turnover: the fraction of the portfolio that a bar replaces.
spread: the mean spread of the traded value, in basis points.
depth: the formula's depth.
autocorrelation: the correlation of the ranks one bar apart.
skewness: the skewness of the values across members.
spread_tilt: the long leg's spread minus the short leg's, in basis points.
"""

from math import nan

import numpy as np

from goant.engine.arrays import Float64s, Int32s, Int64s, Scalar, copy_with_padding
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    WIDTH,
    Value,
    make_constant,
    make_filled,
    make_lane_indices,
    select_max,
    where,
)
from goant.engine.kernels.tracing import (
    LoopVariables,
    ScratchBuffer,
    TracedArray,
    allocate_scratch,
    build_kernel,
    emit_if,
    loop,
)
from goant.evaluation.result import DESCRIPTOR_AXES
from goant.evaluation.spearman import RankBuffers
from goant.market.panel import Grid
from goant.market.sample_size import MIN_MEMBERS

_SAMPLED_CELLS = 32_768
_MIN_ROWS, _MAX_ROWS = 96, 512


class DescriptorCalculator:
    """Computes descriptors on the rows from `first_row` on, of (times, symbols) grids.

    With the `packed_columns` of a `Packing`, values may also be a narrower, packed grid.
    """

    def __init__(
        self, half_spread: Grid, first_row: int, horizon: int, packed_columns: Int32s | None = None
    ) -> None:
        self._horizon = horizon
        row_count, symbol_count = len(half_spread) - first_row, half_spread.shape[1]
        # A vector that starts in the last rows would read past the end of the weights.
        usable_rows = np.arange(horizon, row_count - WIDTH // MIN_MEMBERS - 1)
        sample_size = np.clip(_SAMPLED_CELLS // symbol_count, _MIN_ROWS, _MAX_ROWS)
        # Stratified sampling: a fixed step could alias with an intraday or weekly cycle.
        rng = np.random.default_rng(0)
        strata = np.array_split(usable_rows, max(1, min(sample_size, len(usable_rows))))
        rows = np.array([rng.choice(s) for s in strata if len(s)], np.int64)
        self._rows, self._spread_bp = rows, copy_with_padding(2e4 * half_spread[first_row + rows])
        # The rows that a descriptor reads, counted from `first_row`.
        self.input_rows = np.column_stack([rows - horizon, rows - 1, rows]).ravel()
        self._columns = np.tile(np.arange(symbol_count, dtype=np.int32), (len(rows), 1))
        self._packed_columns = None if packed_columns is None else packed_columns[first_row + rows]

    def compute_descriptor(self, values: Grid, ranks: RankBuffers, depth: Scalar) -> Float64s:
        """Return the unscaled `DESCRIPTOR_AXES` of `values`, which start at `first_row`."""
        return self._measure_rows(values, ranks, depth, self._rows, self._horizon)

    def compute_from_input_rows(self, values: Grid, ranks: RankBuffers, depth: Scalar) -> Float64s:
        """Like `compute_descriptor`, given only the `input_rows` of each array. Pad the weights."""
        return self._measure_rows(values, ranks, depth, 3 * np.arange(len(self._rows)) + 2, 2)

    def _measure_rows(
        self, values: Grid, ranks: RankBuffers, depth: Scalar, rows: Int64s, lag: int
    ) -> Float64s:
        axes = np.empty(len(DESCRIPTOR_AXES))
        is_packed = values.shape[1] < self._columns.shape[1]
        sample = rows, self._packed_columns if is_packed else self._columns, self._spread_bp
        _KERNEL(axes, values, ranks.weights, ranks.dispersion, *sample, depth, lag, self._horizon)
        return axes


def _trace_axes(
    out: TracedArray,
    values: TracedArray,
    weights: TracedArray,
    dispersion: TracedArray,
    rows: TracedArray,
    columns: TracedArray,
    spread_bp: TracedArray,
    depth: Value,
    lag: Value,
    horizon: Value,
) -> None:
    """`lag` is the distance in the arrays of the row that is `horizon` bars earlier."""
    symbol_count, zero = columns.shape[1], make_filled(0, FLOAT32)
    spread_sums = LoopVariables(zero, zero, zero, zero)
    row_sums = LoopVariables(make_constant(0), make_constant(0), make_constant(0.0))
    pair_sums = LoopVariables(make_constant(0), make_constant(0.0))
    with (
        allocate_scratch(symbol_count // WIDTH + 1, zero) as vectors,
        loop(0, rows.size) as index,
        emit_if(dispersion[rows[index]] > 0),
    ):
        row, first_sample = rows[index], index * symbol_count
        with loop(0, symbol_count) as j:
            vectors.view_as(FLOAT32)[j] = values[row * values.shape[1] + columns[first_sample + j]]
        was_valid, products = dispersion[row - lag] > 0, LoopVariables(zero, zero, zero)
        with loop(0, symbol_count, WIDTH) as j:
            weight, previous, expired = (
                where(
                    make_lane_indices() < symbol_count - j,
                    weights.load_unchecked((row - age) * symbol_count + j),
                    nan,
                )
                for age in (0, 1, lag)
            )
            vectors[j // WIDTH] = where(weight.is_nan(), nan, vectors[j // WIDTH])
            is_unpaired = weight.is_nan() | previous.is_nan()
            terms = weight * previous, weight * weight, previous * previous
            products.add_terms(*(where(is_unpaired, 0, term) for term in terms))
            weight, expired = (where(x.is_nan(), 0, x) for x in (weight, expired))
            trade = abs(weight - expired) * was_valid
            spread = spread_bp.load_unchecked(first_sample + j)
            spread_sums.add_terms(trade, trade * spread, abs(weight) * spread, weight * spread)
        row_sums.add_terms(1, was_valid, _compute_skewness(vectors, symbol_count))
        cross_products, squares, previous_squares = map(Value.sum_lanes, products.get_values())
        with emit_if(squares * previous_squares > 0):
            pair_sums.add_terms(1, cross_products / (squares * previous_squares).sqrt())
    traded, traded_spread, held_spread, tilt = map(Value.sum_lanes, spread_sums.get_values())
    valid_rows, traded_rows, skewness = row_sums.get_values()
    paired_rows, autocorrelation = pair_sums.get_values()
    valid_rows = select_max(valid_rows, 1)
    axes = (
        traded.to(FLOAT64) / (4 * horizon * select_max(traded_rows, 1)),
        where(traded > 0, traded_spread / traded, held_spread.to(FLOAT64) / (2 * valid_rows)),
        depth,
        autocorrelation / select_max(paired_rows, 1),
        skewness / valid_rows,
        tilt.to(FLOAT64) / valid_rows,
    )
    for position, axis in enumerate(axes):
        out[position] = axis


def _compute_skewness(vectors: ScratchBuffer, symbol_count: Value) -> Value:
    """Return the skewness of the first `symbol_count` values that are not NaN."""
    zero, vector_count = make_filled(0, FLOAT64), (symbol_count + WIDTH - 1) // WIDTH
    sums, moments = LoopVariables(zero.to(FLOAT32), zero), LoopVariables(zero, zero)
    with loop(0, vector_count) as slot:
        is_present = ~vectors[slot].is_nan()
        sums.add_terms(is_present, where(is_present, vectors[slot], 0).to(FLOAT64))
    count, total = map(Value.sum_lanes, sums.get_values())
    mean = total / count
    with loop(0, vector_count) as slot:
        deviation = vectors[slot].to(FLOAT64) - mean
        deviation = where(deviation.is_nan(), 0, deviation)
        moments.add_terms(deviation * deviation, deviation * deviation * deviation)
    variance, third_moment = (moment.sum_lanes() / count for moment in moments.get_values())
    return third_moment / (variance * variance.sqrt())


_KERNEL = build_kernel("measure_axes", _trace_axes)
