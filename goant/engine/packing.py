"""Packs a changing universe into fewer columns, so that operators skip most non-members.

A symbol needs a column only while it is a member, and for `MAX_LOOKBACK` rows before that. Symbols
whose intervals do not overlap share one. The CSI 300's 536 symbols of six years fit in 352 columns.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import Int32s, Mask
from goant.engine.kernels.lanes import WIDTH

MAX_LOOKBACK = 240
# A smaller saving does not repay the packed copy of each field.
_MAX_COLUMN_FRACTION = 0.85


@dataclass(frozen=True, eq=False)
class Packing:
    """An assignment of a panel's cells to packed cells in the same row.

    Attributes:
        intervals: (start row, stop row, symbol, packed column) of each run of assigned cells.
    """

    intervals: list[tuple[int, int, int, int]]
    shape: tuple[int, int]
    symbol_count: int

    def pack_grid(self, grid: NDArray[Any], fill_value: float) -> NDArray[Any]:
        """Return the packed copy of a (times, symbols) grid, with `fill_value` in unused cells."""
        packed = np.full(self.shape, fill_value, grid.dtype)
        for start, stop, symbol, column in self.intervals:
            packed[start:stop, column] = grid[start:stop, symbol]
        return packed

    def compute_columns(self) -> Int32s:
        """Return the (times, symbols) packed column of each cell, or 0 if it has none."""
        columns = np.zeros((self.shape[0], self.symbol_count), np.int32)
        for start, stop, symbol, column in self.intervals:
            columns[start:stop, symbol] = column
        return columns


def pack_members(members: Mask) -> Packing | None:
    """Return the packing of (times, symbols) `members`, or None if it saves too few columns."""
    row_count, symbol_count = members.shape
    max_column_count = _MAX_COLUMN_FRACTION * symbol_count
    if members.sum(axis=1).max(initial=0) > max_column_count or not members.any():
        return None
    intervals, column_count = [], 0
    stop_rows: list[tuple[int, int]] = []  # a heap of each column's first free row
    for start, stop, symbol in sorted(_list_intervals(members)):
        if stop_rows and stop_rows[0][0] <= start:
            column = heapq.heappop(stop_rows)[1]
        else:
            column, column_count = column_count, column_count + 1
        heapq.heappush(stop_rows, (stop, column))
        intervals.append((start, stop, symbol, column))
    column_count += -column_count % WIDTH
    if column_count > max_column_count:
        return None
    return Packing(intervals, (row_count, column_count), symbol_count)


def _list_intervals(members: Mask) -> list[tuple[int, int, int]]:
    """List the (start row, stop row, symbol) of the maximal runs of cells that members read."""
    symbols, rows = np.nonzero(np.diff(members, axis=0, prepend=False, append=False).T)
    symbols, starts, stops = symbols[::2], np.maximum(rows[::2] - MAX_LOOKBACK, 0), rows[1::2]
    is_first = np.append(True, (symbols[1:] != symbols[:-1]) | (starts[1:] > stops[:-1]))
    columns = starts[is_first], stops[np.roll(is_first, -1)], symbols[is_first]
    return list(zip(*(column.tolist() for column in columns), strict=True))
