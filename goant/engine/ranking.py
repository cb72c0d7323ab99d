"""Exact average ranks of each row's members, optionally within groups. See `ranking_tile`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import nan

import numpy as np

from goant.engine.arrays import Int32s, Mask, as_read_only
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Value,
    add_exact_product,
    make_filled,
    select_max,
    select_min,
    where,
)
from goant.engine.kernels.tracing import (
    Kernel,
    LoopVariables,
    ScratchBuffer,
    TracedArray,
    allocate_scratch,
    build_kernel,
    emit_if,
    loop,
)
from goant.engine.ranking_methods import MAX_COMPARED_SLOTS, RankingTask
from goant.engine.ranking_tile import LANES, MISSING_KEY, Tile, allocate_tile
from goant.market.panel import Grid

# Rows are copied in chunks whose slots stay in the L1 cache from one lane to the next.
_CHUNK_COLUMNS = 128


@contextmanager
def _loop_over_tiles(
    out: TracedArray, values: TracedArray, members: TracedArray
) -> Iterator[tuple[Tile, Value, Value, Value, ScratchBuffer]]:
    """Copy each tile's members to `tile.keys`, and fill its rows of `out` with NaN.

    Yields:
        The tile, its slot count, each lane's size, its first cell, and per index the offset from
        that cell.
    """
    row_count, column_count = out.shape
    zero = make_filled(0, INT32)
    with (
        allocate_tile(column_count) as tile,
        allocate_scratch(column_count, zero) as offset_slots,
        allocate_scratch(1, zero) as sizes,
        loop(0, row_count, LANES) as first_row,
    ):
        first_cell, sizes[0] = first_row * column_count, zero
        keys = tile.keys.view_as(FLOAT32)
        offsets, lane_sizes = offset_slots.view_as(INT32), sizes.view_as(INT32)
        with (
            loop(0, column_count, _CHUNK_COLUMNS) as first_column,
            loop(0, select_min(row_count - first_row, LANES)) as lane,
        ):
            state = LoopVariables(lane_sizes[lane].to(INT64) * LANES + lane)
            start = lane * column_count + first_column
            with loop(start, start + select_min(column_count - first_column, _CHUNK_COLUMNS)) as i:
                index = state.value
                keys[index], offsets[index] = values[first_cell + i], i.to(INT32)
                out[first_cell + i] = nan
                state.set_values(index + where(members[first_cell + i].equals(0), 0, LANES))
            lane_sizes[lane] = (state.value // LANES).to(INT32)
        slot_count = sizes[0].reduce_lanes(select_max).to(INT64)
        yield tile, slot_count, sizes[0], first_cell, offsets


def _trace_ranks(
    rank_tile: Callable[[RankingTask], Value],
    out: TracedArray,
    values: TracedArray,
    members: TracedArray,
    is_standardized: Value,
) -> None:
    def add_squares(_: Value, rank: Value, count: Value) -> None:
        deviation = where(rank > 0, rank - count, 0).to(FLOAT64)
        squares.set_values(add_exact_product(squares.value, deviation, deviation))

    with _loop_over_tiles(out, values, members) as (tile, slot_count, sizes, first_cell, offsets):
        squares, one = LoopVariables(make_filled(0, FLOAT64)), make_filled(1, INT32)
        inputs = tile.keys.__getitem__, slot_count, sizes
        count = rank_tile(RankingTask(tile, *inputs, lambda _: one, add_squares))
        scale = where(squares.value > 0, (count / squares.value).sqrt(), 0).to(FLOAT32)
        with loop(0, slot_count) as slot:
            rank = tile.keys[slot]
            percentile = (rank + 1).to(FLOAT32) / (2 * count).to(FLOAT32)
            result = where(is_standardized, (rank - count).to(FLOAT32) * scale, percentile)
            tile.keys[slot] = where(rank > 0, result, nan).view(INT32)
        with loop(0, slot_count * LANES) as index:
            result = tile.keys.view_as(FLOAT32)[index]
            with emit_if(~result.is_nan()):  # An unused slot has no offset.
                out[first_cell + offsets[index]] = result


def _trace_group_ranks(
    out: TracedArray, values: TracedArray, members: TracedArray, codes: TracedArray, count: Value
) -> None:
    """Run the passes of `AverageRanks` on scalars, with separate state for each group and lane."""
    zero = make_filled(0, INT32)
    with (
        allocate_scratch(3 * (count + 1), zero) as state_slots,
        _loop_over_tiles(out, values, members) as (tile, slot_count, sizes, first_cell, offsets),
    ):
        tile.sort_rows(tile.keys.__getitem__, slot_count, sizes)
        state, keys, order, starts, records = (
            buffer.view_as(INT32)
            for buffer in (state_slots, tile.sorted_keys, tile.order, tile.spare, tile.keys)
        )
        # A group has three slots: its size, then the last key and the start of its run.
        with loop(0, 3 * (count + 1)) as slot:
            state_slots[slot] = zero
        with loop(0, slot_count * LANES) as index, emit_if(keys[index] < MISSING_KEY):
            key, offset = keys[index], offsets[order[index]]
            group = select_max(codes[first_cell + offset] + 1, 0)
            record = group * (3 * LANES) + (index & (LANES - 1))
            size = state[record]
            start = where(key.equals(state[record + LANES]), state[record + 2 * LANES], size)
            state[record], state[record + LANES] = (size + 1).to(INT32), key
            state[record + 2 * LANES] = starts[index] = start
            records[index], order[index] = record.to(INT32), offset
        # The last two now hold the start and the end of the group's next run.
        with loop(0, 3 * (count + 1), 3) as slot:
            state_slots[slot + 1] = state_slots[slot + 2] = state_slots[slot]
        with loop(0, slot_count * LANES) as distance:
            index = slot_count * LANES - 1 - distance
            with emit_if(keys[index] < MISSING_KEY):
                record, start = records[index], starts[index]
                next_start = state[record + LANES]
                end = where(start.equals(next_start), state[record + 2 * LANES], next_start)
                state[record + LANES], state[record + 2 * LANES] = start, end
                percentile = (start + end + 1).to(FLOAT32) / (2 * state[record]).to(FLOAT32)
                out[first_cell + order[index]] = where(record < LANES, nan, percentile)


_RANK_KERNEL, _NARROW_RANK_KERNEL = (
    build_kernel(method.__name__, partial(_trace_ranks, method), LANES, optimizes_fully=True)
    for method in (RankingTask.rank_by_sorting, RankingTask.rank_by_comparing)
)
_GROUP_RANK_KERNEL = build_kernel("group_rank", _trace_group_ranks, LANES, optimizes_fully=True)


def _select_rank_kernel(grid: Grid) -> Kernel:
    return _NARROW_RANK_KERNEL if grid.shape[1] <= MAX_COMPARED_SLOTS else _RANK_KERNEL


def rank_rows(values: Grid, members: Mask, out: Grid, groups: Int32s | None = None) -> None:
    """Write average rank / count over each row's members with a finite value, and NaN elsewhere.

    All arrays have shape (times, symbols), and `out` may be `values`. With `groups`, ranks are
    within each group, and the code -1 gives NaN.
    """
    result = np.ascontiguousarray(out)
    arguments = result, as_read_only(values, "f4"), as_read_only(members, bool)
    if groups is None:
        _select_rank_kernel(out)(*arguments, False)
    else:
        _GROUP_RANK_KERNEL(*arguments, as_read_only(groups, "i4"), int(groups.max(initial=-1)) + 1)
    if result is not out:
        out[:] = result


def compute_standard_ranks(values: Grid, members: Mask, out: Grid | None = None) -> Grid:
    """Return each row's ranks with mean 0 and variance 1; 0 if all tie; NaN without a value.

    `out`, if given, is contiguous.
    """
    out = np.empty(values.shape, np.float32) if out is None else out
    _select_rank_kernel(out)(out, as_read_only(values, "f4"), as_read_only(members, bool), True)
    return out
