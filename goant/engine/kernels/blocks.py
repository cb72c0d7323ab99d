"""Rolls any mergeable summary over a window, at a cost per cell that is independent of `w`.

1. Split the rows into blocks of `w`. A window that ends in a block contains the block's first row
   (the pivot), some rows before it and some rows after it.
2. Iterate backward from the pivot, storing the summary of each suffix of the preceding rows.
3. Iterate forward from the pivot, and merge the running summary with the suffix that completes the
   window.

This is van Herk's algorithm for minima. It never subtracts, so rounding errors do not accumulate,
and an outlier or NaN affects only the windows that contain it.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from goant.engine.kernels import lanes, tracing
from goant.engine.kernels.lanes import (
    REGISTER_WIDTH,
    WIDTH,
    Operand,
    Value,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import LoopVariables, TracedArray, allocate_scratch, emit_if, loop
from goant.market.panel import Grid

Summary = tuple[Value, ...]
Arrays = list[TracedArray]

_PREFETCH_DISTANCE = 6 * WIDTH


@dataclass(frozen=True)
class Bar:
    """One row of a strip of symbols, `offset` rows after its block's pivot."""

    operands: tuple[Value, ...]
    pivots: tuple[Value, ...]
    offset: Value
    w: Value
    tables: Arrays
    history: tracing.ScratchBuffer | None

    def sum_over_window(self, add: Callable[[Value, Value], Value], zero: Value) -> Value:
        """Fold `add(partial_sum, value)` over the window's values of `Rolling.retain`."""
        assert self.history is not None
        sums = LoopVariables(zero, zero, zero, zero)  # independent dependency chains
        end = self.offset + self.w
        unrolled_end = end - (self.w & 3)
        with loop(self.offset, unrolled_end, 4) as slot:
            totals = enumerate(sums.get_values())
            sums.set_values(*(add(total, self.history[slot + i]) for i, total in totals))
        for i in range(3):
            with emit_if(unrolled_end + i < end):
                partial_sums = list(sums.get_values())
                partial_sums[i] = add(partial_sums[i], self.history[unrolled_end + i])
                sums.set_values(*partial_sums)
        a, b, c, d = sums.get_values()
        return (a + b) + (c + d)


def _add_summaries(older: Summary, newer: Summary) -> Summary:
    return tuple(a + b for a, b in zip(older, newer, strict=True))


@dataclass(frozen=True)
class Rolling:
    """The definition of a window operator.

    Attributes:
        summarize: Maps one bar to its summary.
        finalize: Maps the newest bar and the components of the window's summary to the result.
        merge: Combines an older and a newer summary.
        retain: Maps a bar's first operand to the value that `Bar.sum_over_window` reads.
        skips_gaps: Whether the first w - 1 rows are also computed, from their partial windows.
        has_large_summary: Whether `WIDTH` lanes of the summary would spill from AVX2's registers.
        has_square_root: Whether `finalize` takes one, which makes idle lanes expensive.
    """

    summarize: Callable[[Bar], Summary]
    finalize: Callable[..., Value]
    merge: Callable[[Summary, Summary], Summary] = _add_summaries
    retain: Callable[[Value], Value] | None = None
    skips_gaps: bool = False
    has_large_summary: bool = False
    has_square_root: bool = False


@contextmanager
def loop_over_strips(columns: Value, height: Operand) -> Iterator[tuple[Value, Value, Value]]:
    """Loop over vector-wide strips; yield the strip index, first column and prefetch offset.

    The hardware prefetcher cannot predict a strided access over so many rows. The last strip
    overlaps the previous one. If a row is narrower than a vector, the excess lanes extend into the
    next row, so rows must be written in order.
    """
    width = lanes.LANE_COUNT.get()
    with loop(0, (columns + width - 1) // width) as strip:
        column = select_max(select_min(strip * width, columns - width), 0)
        next_block_offset = where(column + _PREFETCH_DISTANCE < columns, 0, columns * (height - 1))
        yield strip, column, next_block_offset + _PREFETCH_DISTANCE


def build_rolling_kernel(name: str, rolling: Rolling, arity: int = 1) -> tracing.Kernel:
    """Build `kernel(out, *operands, w, *tables)`, which compiles a variant for the panel's width.

    Unless `rolling.skips_gaps` is set, it requires w <= rows and skips the first w - 1 rows.
    """

    def trace_kernel(is_narrow: bool, out: TracedArray, *arguments: TracedArray | Value) -> None:
        w = arguments[arity]
        assert isinstance(w, Value)
        arrays = [argument for argument in arguments if isinstance(argument, TracedArray)]
        for array in (out, *arrays):
            array.checks_bounds = is_narrow  # Otherwise every strip lies within its row.
        if rolling.skips_gaps:
            _trace_partial_windows(rolling, out, arrays[:arity], w, arrays[arity:])
        _trace_rolling(rolling, out, arrays[:arity], w, arrays[arity:])

    @cache
    def build_variant(lane_count: int, is_narrow: bool) -> tracing.Kernel:
        suffix = f"{lane_count}_narrow" if is_narrow else lane_count
        return tracing.build_kernel(
            f"{name}_{suffix}", partial(trace_kernel, is_narrow), lane_count
        )

    def apply_kernel(out: Grid, *arguments: Any) -> None:
        column_count, lane_count = out.shape[1], WIDTH
        if REGISTER_WIDTH < WIDTH:
            if 8 < column_count <= 12 and (rolling.has_large_summary or rolling.has_square_root):
                # Three float64 registers cover ten symbols, for which two vectors would use four.
                lane_count = REGISTER_WIDTH // 2
            elif rolling.has_large_summary:
                lane_count = REGISTER_WIDTH
        build_variant(lane_count, column_count < lane_count)(out, *arguments)

    return apply_kernel


def _trace_partial_windows(
    rolling: Rolling, out: TracedArray, operands: Arrays, w: Value, tables: Arrays
) -> None:
    """Write the first w - 1 rows, whose windows all start at row 0, which serves as the pivot."""
    rows, columns = out.shape
    length = select_min(w - 1, rows)
    with loop_over_strips(columns, length) as (_, column, prefetch_offset):
        pivots = tuple(x.load_lanes(column) for x in operands)
        first_bar = Bar(pivots, pivots, lanes.make_constant(0), w, tables, None)
        running = LoopVariables(*rolling.summarize(first_bar))
        with loop(0, length) as row:
            cell = row * columns + column
            for array in (*operands, out):
                array.prefetch_element(cell + prefetch_offset)
            bar = Bar(tuple(x.load_lanes(cell) for x in operands), pivots, row, w, tables, None)
            with emit_if(row > 0):
                running.set_values(*rolling.merge(running.get_values(), rolling.summarize(bar)))
            result = rolling.finalize(bar, *running.get_values())
            out.store_lanes(cell, lanes.round_for_storage(result))


def _trace_rolling(
    rolling: Rolling, out: TracedArray, operands: Arrays, w: Value, tables: Arrays
) -> None:
    rows, columns = out.shape
    zero = lanes.make_constant(0)
    first_row = tuple(x.load_lanes(zero) for x in operands)
    prototype = rolling.summarize(Bar(first_row, first_row, zero, w, tables, None))
    with ExitStack() as stack:
        suffixes = [stack.enter_context(allocate_scratch(w, value)) for value in prototype]
        history = None
        if rolling.retain:
            history = stack.enter_context(allocate_scratch(2 * w, rolling.retain(first_row[0])))
        pivot_row = stack.enter_context(loop(w - 1, rows, w))
        _, column, prefetch_offset = stack.enter_context(loop_over_strips(columns, w))
        pivot_cell = pivot_row * columns + column
        pivots = tuple(x.load_lanes(pivot_cell) for x in operands)

        def read_bar(offset: Value) -> Bar:
            cell = pivot_cell + offset * columns
            for x in operands:
                x.prefetch_element(cell + prefetch_offset)
            row = tuple(x.load_lanes(cell) for x in operands)
            if rolling.retain and history:
                history[offset + w - 1] = rolling.retain(row[0])
            return Bar(row, pivots, offset, w, tables, history)

        def write_result(bar: Bar, summary: Summary) -> None:
            cell = pivot_cell + bar.offset * columns
            out.prefetch_element(cell + prefetch_offset)
            out.store_lanes(cell, lanes.round_for_storage(rolling.finalize(bar, *summary)))

        pivot = read_bar(zero)
        backward = LoopVariables(*rolling.summarize(pivot))
        with loop(1, w) as age:
            for buffer, component in zip(suffixes, backward.get_values(), strict=True):
                buffer[w - age] = component
            older = rolling.summarize(read_bar(-age))
            backward.set_values(*rolling.merge(older, backward.get_values()))
        write_result(pivot, backward.get_values())

        length = select_min(w, rows - pivot_row)
        with emit_if(length > 1):
            forward = LoopVariables(*rolling.summarize(read_bar(zero + 1)))
            with loop(1, length) as offset:
                bar = read_bar(offset)
                with emit_if(offset > 1):
                    forward.set_values(*rolling.merge(forward.get_values(), rolling.summarize(bar)))
                suffix = tuple(buffer[offset] for buffer in suffixes)
                write_result(bar, rolling.merge(suffix, forward.get_values()))
