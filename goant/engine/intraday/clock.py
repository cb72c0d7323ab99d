"""The times of day of a block's bars."""

from typing import NamedTuple

import numpy as np

from goant.compilation import compiled
from goant.engine.arrays import Float32s, Mask
from goant.market.panel import Grid


class Clock(NamedTuple):
    """The minutes at which a block's bars end, NaN where there is none.

    Attributes:
        by_row: Shape (bars, days).
        first, last: Those of each column's first and last bar.
    """

    by_row: Float32s
    first: Float32s
    last: Float32s


def measure_clock(by_row: Float32s, closes: Grid, has_bars: Mask) -> Clock:
    """Return the clock of the block of `closes`. `has_bars` has the shape (days, symbols)."""
    first, last = (
        _find_first_minutes(by_row, closes, has_bars, start, step)
        for start, step in ((0, 1), (len(closes) - 1, -1))
    )
    return Clock(by_row, first, last)


@compiled
def _find_first_minutes(
    by_row: Float32s, closes: Grid, has_bars: Mask, start: int, step: int
) -> Float32s:
    """Return the minute of each column's first close, searching from row `start` by `step`."""
    day_count, symbol_count = has_bars.shape
    minutes = np.full(closes.shape[1], np.nan, np.float32)
    for day in range(day_count):
        for symbol in range(symbol_count):
            column = day * symbol_count + symbol
            for distance in range(len(closes) if has_bars[day, symbol] else 0):
                row = start + distance * step
                if not np.isnan(closes[row, column]):
                    minutes[column] = by_row[row, day]
                    break
    return minutes


@compiled
def select_minutes(
    out: Grid, x: Grid, by_row: Float32s, low: Float32s, high: Float32s
) -> tuple[int, int]:
    """Write `x` where low < minute < high, with bounds per column, and NaN elsewhere.

    `x` ends at the last row of `out`. Only the range of rows that can hold a selected bar is
    written, and its start and stop are returned.
    """
    lowest, highest = np.float32(np.inf), np.float32(-np.inf)
    for column in range(len(low)):
        lowest = low[column] if low[column] < lowest else lowest
        highest = high[column] if high[column] > highest else highest
    offset, start, stop = len(out) - len(x), len(out), len(out)
    for row in range(offset, len(out)):
        for minute in by_row[row]:
            if lowest < minute < highest:
                start, stop = min(start, row), row + 1
    symbol_count = len(low) // by_row.shape[1]
    for row in range(start, stop):
        for day, minute in enumerate(by_row[row]):
            columns = slice(day * symbol_count, (day + 1) * symbol_count)
            values, result = x[row - offset, columns], out[row, columns]
            lows, highs = low[columns], high[columns]
            for j in range(len(result)):
                is_selected, value = (lows[j] < minute) & (minute < highs[j]), values[j]
                result[j] = value if is_selected else np.float32(np.nan)
    return start, stop


@compiled
def convert_rows_to_minutes(values: Float32s, by_row: Float32s) -> None:
    """Replace each column's row index by its minute in the (bars, days) `by_row`. NaN is kept."""
    symbol_count = len(values) // by_row.shape[1]
    for day in range(by_row.shape[1]):
        rows = values[day * symbol_count : (day + 1) * symbol_count]
        for symbol in range(symbol_count):
            if not np.isnan(rows[symbol]):
                rows[symbol] = by_row[np.uint32(rows[symbol]), day]
