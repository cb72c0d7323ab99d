"""Assemble completed bars into one long table, sorted by symbol and time.

A time is in the calendar if any symbol has a snapshot in that bar. A symbol without one gets a
forward-filled bar until its last book is stale. Both conditions are known at the bar's end, so a
bar's existence never depends on later data.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.market.books.fields import FILL_SOURCES, ZERO_FILLED_FIELDS
from goant.market.books.sessions import DAY
from goant.market.memory import require_memory
from goant.market.rows import map_in_parallel, mark_run_starts

# Snapshots rarely contain the official close, so a smaller step is treated as a price move.
_MIN_EX_RIGHTS_STEP = 0.03


class BarSink(Protocol):
    """Receives completed bars, as the columns that `build_bar_table` takes, in any order."""

    def append_columns(self, columns: Mapping[str, NDArray[Any]]) -> None: ...

    def clear_columns(self) -> None: ...


def build_bar_table(bars: dict[str, NDArray[Any]], symbols: Sequence[str]) -> pd.DataFrame:
    """Return the table. Removes each column from `bars` when copied, to limit peak memory."""
    sorted_symbols, sorted_codes = np.unique(symbols, return_inverse=True)
    symbol = sorted_codes[bars.pop("symbol")]
    time_index, calendar = pd.factorize(bars.pop("time"), sort=True)
    order = np.argsort(symbol * len(calendar) + time_index, kind="stable")
    symbol, time_index = symbol[order], time_index[order]

    is_last_bar = np.roll(mark_run_starts(symbol), -1)
    next_index = np.where(is_last_bar, len(calendar), np.roll(time_index, -1))
    stale_index = np.searchsorted(calendar, bars.pop("fill_until")[order], side="right")
    repeats = np.maximum(np.minimum(next_index, stale_index) - time_index, 1)
    row_count = int(repeats.sum())
    require_memory(row_count * (4 * len(bars) + 48), f"A table of {row_count:,} bars")
    source_rows = np.repeat(order, repeats)
    fill_offsets = np.arange(row_count) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    symbol, time_index = np.repeat(symbol, repeats), np.repeat(time_index, repeats) + fill_offsets

    names = list(bars)
    arrays = map_in_parallel(lambda n: bars.pop(n).take(source_rows), names, row_count * len(bars))
    columns = dict(zip(names, arrays, strict=True))
    filled_rows = np.flatnonzero(fill_offsets)
    for name, values in columns.items():
        if name in ZERO_FILLED_FIELDS:
            values[filled_rows] *= 0  # preserves NaN
        elif name in FILL_SOURCES:
            values[filled_rows] = columns[FILL_SOURCES[name]][filled_rows]
    time = calendar[time_index]
    if "prev_close" in columns:
        close, prev_close = columns["close"], columns.pop("prev_close")
        columns["adj_factor"] = _compute_adj_factor(symbol, time_index, time, close, prev_close)
    labels = pd.Categorical.from_codes(symbol, sorted_symbols).remove_unused_categories()
    keys = {"time": time.view("datetime64[ns]"), "symbol": labels}
    return pd.DataFrame(keys | columns, copy=False)


def _compute_adj_factor(
    symbol: NDArray[np.intp],
    time_index: NDArray[np.intp],
    time: NDArray[np.int64],
    close: NDArray[np.float32],
    prev_close: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return a factor that steps where `prev_close` differs from the preceding bar's mid."""
    day_starts = np.flatnonzero(mark_run_starts(time // DAY) & ~mark_run_starts(symbol))
    steps = close[day_starts - 1] / prev_close[day_starts]
    is_adjacent = time_index[day_starts] == time_index[day_starts - 1] + 1
    is_ex_rights = is_adjacent & (np.abs(steps - 1) > _MIN_EX_RIGHTS_STEP)
    factor = np.ones(len(symbol))
    for row, step in zip(day_starts[is_ex_rights], steps[is_ex_rights], strict=True):
        factor[row : np.searchsorted(symbol, symbol[row], side="right")] *= step
    return factor
