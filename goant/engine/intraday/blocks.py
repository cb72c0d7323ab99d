"""Splits intraday data into blocks of days, and loads their fields.

A block's grid has one row per bar of a day and one column per stock-day, day by day. Window
kernels run down the rows, so no window or lag can reach another day. A day with fewer bars than
the block's longest ends in NaN rows.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from goant.engine.arrays import Float32s
from goant.engine.intraday.clock import Clock, measure_clock
from goant.engine.kernels.lanes import Value, make_constant, select_max, select_min
from goant.engine.kernels.tracing import (
    LoopVariables,
    TracedArray,
    allocate_scratch,
    build_kernel,
    loop,
    loop_while,
)
from goant.engine.memory import GridPool
from goant.engine.nodes import get_column, set_read_only
from goant.market.intraday_data import BLOCK_CELLS, FIELD_CACHE_BYTES, DayReader, IntradayData
from goant.market.panel import Grid

_COPY_LANES = 8
# Blocks of every shape and panel share these buffers, since new memory costs a fault per page.
_SHARED_POOL = GridPool((1, BLOCK_CELLS))


@dataclass(frozen=True)
class Block:
    """`rows` are the indices of its days in `IntradayData.times`."""

    rows: list[int]
    shape: tuple[int, int]


class _SharedPoolView(GridPool):
    """Grids of at most `BLOCK_CELLS` cells, in the buffers of `_SHARED_POOL`."""

    def acquire_grid(self) -> Grid:
        return _SHARED_POOL.acquire_grid()[0, : self.shape[0] * self.shape[1]].reshape(self.shape)


def _create_pool(shape: tuple[int, int]) -> GridPool:
    is_shared = shape[0] * shape[1] <= _SHARED_POOL.shape[1]
    return _SharedPoolView(shape) if is_shared else GridPool(shape)


def split_into_blocks(data: IntradayData) -> Iterator[Block]:
    """Yield blocks of at most `BLOCK_CELLS` cells, or of one day if that is larger."""
    symbol_count = data.columns.shape[1]
    rows, bar_count = list[int](), 0
    for row, day in data.days.items():
        if rows and (len(rows) + 1) * symbol_count * max(bar_count, day.bar_count) > BLOCK_CELLS:
            yield Block(rows, (bar_count, len(rows) * symbol_count))
            rows, bar_count = [], 0
        rows.append(row)
        bar_count = max(bar_count, day.bar_count)
    if rows:
        yield Block(rows, (bar_count, len(rows) * symbol_count))


class BlockLoader:
    """Loads adjusted fields from disk, and retains up to `FIELD_CACHE_BYTES` of them.

    Nothing is evicted: every pass scans the blocks in order, so an LRU cache would never hit.
    """

    def __init__(self, data: IntradayData) -> None:
        self.data = data
        self.get_pool = lru_cache(maxsize=2)(_create_pool)
        cell_count = max((d.bar_count * d.symbol_count for d in data.days.values()), default=0)
        self._day_buffers = GridPool((1, cell_count + _COPY_LANES))
        self._retained_grids: dict[tuple[int, str], Grid] = {}
        self._minutes: dict[int, Float32s] = {}
        self._clocks: dict[int, Clock] = {}
        self._free_bytes = FIELD_CACHE_BYTES
        self._lock = threading.Lock()

    def get_clock(self, block: Block, load_closes: Callable[[], Grid]) -> Clock:
        """Return the block's clock, which the first call derives from its `close` field."""
        if block.rows[0] not in self._clocks:
            closes = load_closes()  # This reads the minutes too.
            has_bars = self.data.columns[block.rows] >= 0
            self._clocks[block.rows[0]] = measure_clock(
                self._minutes[block.rows[0]], closes, has_bars
            )
        return self._clocks[block.rows[0]]

    def load_fields(self, block: Block, names: Collection[str]) -> dict[str, Grid]:
        """Return read-only grids. Raise `FormulaError` if the data lacks one of the `names`."""
        key = block.rows[0]
        missing_names = [name for name in names if (key, name) not in self._retained_grids]
        grids = self._read_fields(block, missing_names) if missing_names else {}
        buffer_bytes = 4 * max(block.shape[0] * block.shape[1], _SHARED_POOL.shape[1])
        with self._lock:
            for name, grid in grids.items():
                if buffer_bytes <= self._free_bytes:
                    self._free_bytes -= buffer_bytes
                    self._retained_grids[key, name] = grid
        return {n: grids[n] if n in grids else self._retained_grids[key, n] for n in names}

    def _read_fields(self, block: Block, names: list[str]) -> dict[str, Grid]:
        """Read `names`, and the minutes if they are not yet known, opening each file once."""
        data, buffer = self.data, self._day_buffers.acquire_grid()[0]
        for name in names:
            get_column("intraday field", name, data.units)
        grids = {name: self.get_pool(block.shape).acquire_grid() for name in names}
        scales = {name: data.compute_scales(block.rows, name) for name in names}
        has_minutes = block.rows[0] in self._minutes
        minutes = np.full((block.shape[0], len(block.rows)), np.nan, np.float32)
        for index, (row, columns) in enumerate(
            zip(block.rows, data.columns[block.rows], strict=True)
        ):
            day = data.days[row]
            with DayReader(data.directory, day) as reader:
                if not has_minutes:
                    minutes[: day.bar_count, index] = reader.read_minutes()
                for name, grid in grids.items():
                    reader.read_field(name, buffer)
                    _COPY_DAY_KERNEL(
                        grid, index, buffer, day.bar_count, day.symbol_count, columns, scales[name]
                    )
        self._minutes.setdefault(block.rows[0], minutes)
        return {name: set_read_only(grid) for name, grid in grids.items()}


def _trace_day_copy(
    out: TracedArray,
    day: Value,
    source: TracedArray,
    bar_count: Value,
    source_width: Value,
    columns: TracedArray,
    scales: TracedArray,
) -> None:
    """Write `source[:, columns] * scales[day]` to the columns of `day`, padded with NaN rows.

    `source` is flat, with `_COPY_LANES` cells of padding. Where `columns` is -1, the scale is NaN.
    Each vector starts a run of consecutive columns; the next one overwrites its excess lanes.
    """
    width, (row_count, out_width) = columns.size, out.shape
    first_cell, zero = day * width, make_constant(0)

    def continues_run() -> Value:
        column = columns[select_min(tail.value + length.value, width - 1)]
        is_consecutive = column.equals(-1) | column.equals(first_column + length.value)
        return (length.value < _COPY_LANES) & is_consecutive

    with allocate_scratch(2 * width, zero) as runs:
        runs_end, tail = LoopVariables(zero), LoopVariables(zero)
        with loop_while(lambda: tail.value + _COPY_LANES <= width):
            first_column, length = select_max(zero, columns[tail.value]), LoopVariables(zero + 1)
            runs[runs_end.value], runs[runs_end.value + 1] = tail.value, first_column
            with loop_while(continues_run):
                length.add_terms(1)
            runs_end.add_terms(2)
            tail.add_terms(length.value)
        with loop(0, bar_count) as bar:
            start, source_start = bar * out_width + first_cell, bar * source_width
            with loop(0, runs_end.value, 2) as run:
                j = runs[run]
                out.prefetch_element(start + 2 * out_width + j, cache_level=2)
                values = source.load_unchecked(source_start + runs[run + 1])
                out.store_unchecked(start + j, values * scales.load_unchecked(first_cell + j))
            with loop(tail.value, width) as j:
                value = source[source_start + select_max(columns[j], 0)]
                out[start + j] = value * scales[first_cell + j]
    with loop(bar_count, row_count) as bar, loop(first_cell, first_cell + width) as j:
        out[bar * out_width + j] = np.nan


_COPY_DAY_KERNEL = build_kernel("copy_day", _trace_day_copy, _COPY_LANES, optimizes_fully=True)
