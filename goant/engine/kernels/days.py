"""Operators on the intraday bars of a block, in which each column is one stock-day.

A reducer folds each column into one value, and skips the rows where an operand is NaN. Moments use
the rules of the window operators, with each column's count of values as the window.
"""

from collections.abc import Sequence
from functools import partial
from math import inf, nan

from goant.engine.kernels import moments
from goant.engine.kernels.blocks import Bar, Rolling, Summary
from goant.engine.kernels.day_quantiles import compute_quantile
from goant.engine.kernels.day_strips import Step, Strip, build_reducer
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    INT32,
    WIDTH,
    Value,
    make_constant,
    make_filled,
    round_for_storage,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    Kernel,
    LoopVariables,
    TracedArray,
    allocate_scratch,
    build_kernel,
    emit_if,
    loop,
)


def _build_fold(name: str, initial: Sequence[float], step: Step) -> Kernel:
    """Build a reducer whose result is the first component of its state."""

    def reduce_strip(strip: Strip) -> Value:
        return strip.fold_rows(tuple(strip.make_filled(x, FLOAT32) for x in initial), step)[0]

    return build_reducer(name, reduce_strip)


def _mark_complete(row: Summary) -> Value:
    return row[0].equals(row[0]) & row[-1].equals(row[-1])


def _keep_first_row(state: Summary, row: Summary) -> Summary:
    is_found = _mark_complete(state)
    return tuple(where(is_found, old, new) for old, new in zip(state, row, strict=True))


def _find_pivots(strip: Strip) -> Summary:
    """Return the operands of each column's first row that has no NaN."""
    pivots = LoopVariables(*strip.load_row(make_constant(0)))
    complete_count = _mark_complete(pivots.get_values()).to(INT32).sum_lanes()
    # Iterating backward keeps the comparison out of the loop's dependency chain.
    with emit_if(complete_count < strip.lane_count), loop(0, strip.row_count) as age:
        row = strip.load_row(strip.row_count - 1 - age)
        pivots.set_values(*_keep_first_row(row, pivots.get_values()))
    return pivots.get_values()


def _build_moment(name: str, rolling: Rolling, arity: int = 1, *, centered: bool = True) -> Kernel:
    """Sum the summaries of `rolling`, about each column's first value or else about 0."""

    def reduce_strip(strip: Strip) -> Value:
        zero = make_constant(0)
        pivots = _find_pivots(strip) if centered else (strip.make_filled(0, FLOAT32),) * arity

        def summarize_row(values: Summary) -> Summary:
            return rolling.summarize(Bar(values, pivots, zero, zero, [], None))

        def add_row(state: Summary, row: Summary) -> Summary:
            # A skipped row takes the pivot's value, whose summary is 0.
            is_valid = _mark_complete(row)
            values = tuple(where(is_valid, x, p) for x, p in zip(row, pivots, strict=True))
            return state[0] + is_valid, *rolling.merge(state[1:], summarize_row(values))

        initial = strip.make_filled(0, INT32), *summarize_row(pivots)
        count, *sums = strip.fold_rows(initial, add_row)
        bar = Bar((), (), zero, count.to(FLOAT64), [], None)
        return where(count > 0, rolling.finalize(bar, *sums), nan)

    return build_reducer(name, reduce_strip, arity)


def _track_extremum(direction: int, state: Summary, row: Summary) -> Summary:
    (best_index, extremum, index), x = state, row[0] * direction
    return where(x > extremum, index, best_index), select_max(x, extremum), index + 1


def _trace_range_mask(
    out: TracedArray, x: TracedArray, key: TracedArray, low: TracedArray, high: TracedArray
) -> None:
    # Excess lanes extend into the next row, which is written later.
    columns = out.shape[1]
    with loop(0, out.size, columns) as start, loop(0, columns, WIDTH) as column:
        value = key.load_lanes(start + column)
        is_selected = (value >= low.load_lanes(column)) & (value <= high.load_lanes(column))
        out.store_lanes(start + column, where(is_selected, x.load_lanes(start + column), nan))


def _trace_cumulative_sum(out: TracedArray, x: TracedArray) -> None:
    columns, zero = out.shape[1], make_filled(0, FLOAT64)
    strip_count = (columns + WIDTH - 1) // WIDTH
    with allocate_scratch(strip_count, zero) as totals:
        with loop(0, strip_count) as strip:
            totals[strip] = zero
        with loop(0, out.size, columns) as start, loop(0, strip_count) as strip:
            value = x.load_lanes(start + strip * WIDTH)
            totals[strip] = total = totals[strip] + where(value.is_nan(), 0, value)
            result = where(value.is_nan(), nan, round_for_storage(total))
            out.store_lanes(start + strip * WIDTH, result)


# kernel(out, x, key, low, high): x where low <= key <= high, with bounds per column, else NaN.
RANGE_MASK_KERNEL = build_kernel("range_mask", _trace_range_mask)
CUMULATIVE_SUM_KERNEL = build_kernel("bar_cumsum", _trace_cumulative_sum)

_WEIGHTED_MEAN = Rolling(
    lambda bar: (bar.operands[0].to(FLOAT64) * bar.operands[1], bar.operands[1].to(FLOAT64)),
    lambda bar, total, weight: total / weight,
)
# Dividing last keeps the mean of equal values exact.
_MEAN = Rolling(moments.UNARY["ts_sum"].summarize, lambda bar, total: total / bar.w)

# The initial state and the step of each fold. The times of extremes are row indices here.
_FOLDS: dict[str, tuple[Sequence[float], Step]] = {
    "day_count": ([0], lambda state, row: (state[0] + _mark_complete(row),)),
    "day_min": ([inf], lambda state, row: (select_min(row[0], state[0]),)),
    "day_max": ([-inf], lambda state, row: (select_max(row[0], state[0]),)),
    "day_first": ([nan], _keep_first_row),
    "day_last": ([nan], lambda state, row: _keep_first_row(row, state)),
    "day_time_of_max": ([nan, -inf, 0], partial(_track_extremum, 1)),
    "day_time_of_min": ([nan, -inf, 0], partial(_track_extremum, -1)),
}

REDUCERS: dict[str, Kernel] = {
    "day_sum": _build_moment("day_sum", moments.UNARY["ts_sum"], centered=False),
    "day_mean": _build_moment("day_mean", _MEAN, centered=False),
    "day_weighted_mean": _build_moment("day_weighted_mean", _WEIGHTED_MEAN, 2, centered=False),
    **{
        f"day_{name}": _build_moment(f"day_{name}", moments.UNARY[f"ts_{name}"])
        for name in ("var", "std", "skew", "kurt")
    },
    **{
        f"day_{name}": _build_moment(f"day_{name}", moments.PAIRED[f"ts_{name}"], 2)
        for name in ("cov", "corr", "beta")
    },
    **{name: _build_fold(name, *fold) for name, fold in _FOLDS.items()},
    "day_quantile": compute_quantile,
    "day_median": partial(compute_quantile, quantile=0.5),
}
