"""Builds kernels that reduce each column of a block, in strips of adjacent columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from goant.engine.arrays import Float32s, as_read_only
from goant.engine.kernels.blocks import Summary
from goant.engine.kernels.lanes import WIDTH, Value, make_constant, round_for_storage, select_min
from goant.engine.kernels.tracing import Kernel, LoopVariables, TracedArray, build_kernel, loop

type Step = Callable[[Summary, Summary], Summary]

# A tile has 2 ** _TILE_BITS cache lines in each row, and a line has `WIDTH` cells.
_TILE_BITS = 3


class Strip:
    """`lane_count` adjacent columns of operands of one shape, from `column` on."""

    def __init__(self, operands: Sequence[TracedArray], column: Value, lane_count: int) -> None:
        self._operands, self._column, self.lane_count = operands, column, lane_count
        self.row_count, self._column_count = operands[0].shape

    def make_filled(self, number: float, element: ir.Type) -> Value:
        return make_constant(number).to(element).broadcast_scalar(self.lane_count)

    def load_row(self, row: Value) -> Summary:
        cell = row * self._column_count + self._column
        return tuple(x.load_unchecked(cell, self.lane_count) for x in self._operands)

    @contextmanager
    def loop_over_rows(self) -> Iterator[tuple[Value, Summary]]:
        """Yield each row's index and operands, and prefetch this strip's share of the next tile.

        The tile is prefetched in address order, which DRAM serves faster than column order.
        """
        line, mask = self._column // WIDTH, (1 << _TILE_BITS) - 1
        next_tile, first_step = ((line | mask) + 1) * WIDTH, (line & mask) * self.row_count
        with loop(0, self.row_count) as row:
            step = first_step + row
            cell = next_tile + (step >> _TILE_BITS) * self._column_count + (step & mask) * WIDTH
            for x in self._operands:
                x.prefetch_element(cell, cache_level=2)
            yield row, self.load_row(row)

    def fold_rows(self, initial: Summary, step: Step) -> Summary:
        """Return the last state. `step` maps the state and a row's operands to a new state."""
        state = LoopVariables(*initial)
        with self.loop_over_rows() as (_, operands):
            state.set_values(*step(state.get_values(), operands))
        return state.get_values()


def build_reducer(
    name: str, reduce_strip: Callable[..., Value], arity: int = 1, lane_count: int = WIDTH // 2
) -> Kernel:
    """Build `kernel(out, *operands, *params)`, where `out` has one element per column.

    `reduce_strip(strip, *params)` traces one strip. `lane_count` changes no result. The default
    keeps a moment's pivots and sums in the AVX2 registers.
    """

    def trace_kernel(out: TracedArray, *arguments: Any) -> None:
        with loop(0, out.size, lane_count) as start:
            column = select_min(start, out.size - lane_count)  # The last two strips may overlap.
            result = reduce_strip(Strip(arguments[:arity], column, lane_count), *arguments[arity:])
            out.store_unchecked(column, round_for_storage(result))

    kernel = build_kernel(name, trace_kernel, optimizes_fully=True)

    def reduce_columns(out: Float32s, *arguments: Any) -> None:
        if len(out) >= lane_count:
            kernel(out, *arguments)
        else:
            padding = (0, 0), (0, lane_count - len(out))
            operands = (as_read_only(np.pad(x, padding)) for x in arguments[:arity])
            padded_out = np.empty(lane_count, np.float32)
            kernel(padded_out, *operands, *arguments[arity:])
            out[:] = padded_out[: len(out)]

    return reduce_columns
