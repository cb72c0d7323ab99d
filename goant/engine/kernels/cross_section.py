"""Cross-sectional operators other than ranks. Sums are accumulated in float64."""

from collections.abc import Callable
from functools import partial
from math import nan

from goant.engine.kernels import lanes
from goant.engine.kernels.lanes import FLOAT64, INT32, WIDTH, Value, make_filled, where
from goant.engine.kernels.tracing import (
    Kernel,
    LoopVariables,
    TracedArray,
    allocate_scratch,
    build_kernel,
    loop,
)

Transform = Callable[[Value], Value]


class _Row:
    def __init__(self, x: TracedArray, members: TracedArray, start: Value) -> None:
        self._x, self._members, self._start = x, members, start
        self._columns = x.shape[1]

    def sum_and_count(self, term: Transform) -> tuple[Value, Value]:
        sums = LoopVariables(make_filled(0, FLOAT64), make_filled(0, INT32))
        with loop(0, self._columns, WIDTH) as column:
            in_row = lanes.make_lane_indices() < self._columns - column
            x, (total, count) = where(in_row, self.load_members(column), nan), sums.get_values()
            # Comparing again is faster than widening a mask.
            addend = term(x.to(FLOAT64))
            sums.set_values(total + where(addend.is_nan(), 0, addend), count + x.equals(x))
        total, count = sums.get_values()
        return total.sum_lanes(), count.sum_lanes()

    def compute_mean(self) -> Value:
        total, count = self.sum_and_count(lambda x: x)
        return total / count

    def write_transformed(self, out: TracedArray, transform: Transform) -> None:
        # Excess lanes extend into the next row, which is written later.
        with loop(0, self._columns, WIDTH) as column:
            result = transform(self.load_members(column).to(FLOAT64))
            out.store_lanes(self._start + column, lanes.round_for_storage(result))

    def load_members(self, column: Value) -> Value:
        cell = self._start + column
        return where(
            self._members.load_lanes(cell).to(INT32).equals(0), nan, self._x.load_lanes(cell)
        )


def _fit_demean(row: _Row) -> Transform:
    mean = row.compute_mean()
    return lambda x: x - mean


def _fit_zscore(row: _Row) -> Transform:
    mean = row.compute_mean()
    squares, count = row.sum_and_count(lambda x: (x - mean) * (x - mean))
    inverse_std = ((count - 1) / squares).sqrt()
    return lambda x: (x - mean) * inverse_std


def _fit_scale(row: _Row) -> Transform:
    inverse_total = 1 / row.sum_and_count(abs)[0]
    return lambda x: x * inverse_total


def _build_row_kernel(name: str, fit: Callable[[_Row], Transform]) -> Kernel:
    def trace_kernel(out: TracedArray, x: TracedArray, members: TracedArray) -> None:
        with loop(0, out.size, out.shape[1]) as start:
            row = _Row(x, members, start)
            row.write_transformed(out, fit(row))

    return build_kernel(name, trace_kernel)


def _trace_mean(out: TracedArray, x: TracedArray, members: TracedArray) -> None:
    with loop(0, out.size, out.shape[1]) as start:
        mean = lanes.round_for_storage(_Row(x, members, start).compute_mean().broadcast_scalar())
        with loop(0, out.shape[1], WIDTH) as column:
            out.store_lanes(start + column, mean)


def _trace_group_means(
    subtracts: bool,
    out: TracedArray,
    x: TracedArray,
    members: TracedArray,
    codes: TracedArray,
    group_count: Value,
) -> None:
    """Subtract each group's mean from its members, or else write it to all the group's stocks."""
    # Excluded cells go to the first `WIDTH` accumulators, which avoids a branch. There are several,
    # so that consecutive additions are independent.
    column_count, accumulator_count = out.shape[1], group_count + WIDTH
    zeros = lanes.make_vector([lanes.make_constant(0.0)] * 2)
    with (
        allocate_scratch(accumulator_count, zeros) as sums_and_counts,
        allocate_scratch(accumulator_count, lanes.make_constant(0.0)) as means,
        allocate_scratch(column_count // WIDTH + 1, make_filled(0, INT32)) as index_vectors,
        loop(0, out.size, column_count) as start,
    ):
        row, indices = _Row(x, members, start), index_vectors.view_as(INT32)

        def store_indices(*, for_members: bool) -> None:
            with loop(0, column_count, WIDTH) as column:
                groups = codes.load_lanes(start + column)
                if for_members:
                    groups = where(row.load_members(column).is_nan(), -1, groups)
                vector = where(groups < 0, lanes.make_lane_indices(), groups + WIDTH)
                index_vectors[column // WIDTH] = vector

        store_indices(for_members=True)
        with loop(0, accumulator_count) as index:
            sums_and_counts[index] = zeros
        with loop(0, column_count) as column:
            terms = [x[start + column].to(FLOAT64), lanes.make_constant(1.0)]
            sums_and_counts[indices[column]] += lanes.make_vector(terms)
        with loop(0, accumulator_count) as index:
            total, count = sums_and_counts[index].list_lanes()
            means[index] = where(index < WIDTH, nan, total / count)
        if not subtracts:
            store_indices(for_members=False)
        with loop(0, column_count, WIDTH) as column:
            result = lanes.make_vector([means[indices[column + lane]] for lane in range(WIDTH)])
            if subtracts:
                result = x.load_lanes(start + column).to(FLOAT64) - result
            out.store_lanes(start + column, lanes.round_for_storage(result))


KERNELS: dict[str, Kernel] = {
    "demean": _build_row_kernel("demean", _fit_demean),
    "zscore": _build_row_kernel("zscore", _fit_zscore),
    "scale": _build_row_kernel("scale", _fit_scale),
    "cs_mean": build_kernel("cs_mean", _trace_mean),
    "group_demean": build_kernel("group_demean", partial(_trace_group_means, True)),
    "group_mean": build_kernel("group_mean", partial(_trace_group_means, False)),
}
