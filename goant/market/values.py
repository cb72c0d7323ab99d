"""Convert factor values between a long table and the (times, symbols) grid of a panel."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.memory import translate_memory_errors
from goant.market.panel import Grid, Panel
from goant.market.reading.source import DataSource, read_values
from goant.market.rows import is_numeric
from goant.market.stamps import compute_end_times, detect_bar_stamp
from goant.market.symbols import find_symbol_indices


def to_long_table(panel: Panel, values: Mapping[str, Grid]) -> pd.DataFrame:
    """Return `date`, `symbol` and one column per grid, for the members, in time order.

    Raises:
        DataError: If a grid is named `date` or `symbol`.
    """
    if reserved := {"date", "symbol"} & set(values):
        raise DataError(f"'{min(reserved)}' names a key column of the table. Choose another name.")
    time_indices, symbol_indices = np.nonzero(panel.members)
    keys = {"date": panel.times[time_indices], "symbol": pd.Index(panel.symbols)[symbol_indices]}
    return pd.DataFrame(keys | {name: grid[panel.members] for name, grid in values.items()})


@translate_memory_errors("Loading the table of values")
def to_grids(panel: Panel, source: DataSource, *, encoding: str = "utf-8") -> dict[str, Grid]:
    """Read each numeric column of a long table as a grid. Rows outside the panel are ignored.

    Raises:
        DataError: If the table is unreadable, or has conflicting rows, no numeric column or no
            row within the panel.
    """
    rows = read_values(source, encoding)
    if panel.intraday and detect_bar_stamp(rows.times, rows.symbols) == "start":
        rows = rows.assign_times(compute_end_times(rows.times, rows.times))
    time_indices = pd.Index(panel.times).get_indexer(rows.times)[rows.time_codes]
    symbol_indices = find_symbol_indices(rows.symbols, panel.symbols)[rows.symbol_codes]
    on_grid = np.flatnonzero((time_indices >= 0) & (symbol_indices >= 0))
    if not len(on_grid):
        raise DataError("The table of values shares no date and symbol with the market data.")
    cells = time_indices[on_grid] * panel.shape[1] + symbol_indices[on_grid]
    grids = {}
    for name, column in rows.columns.items():
        if is_numeric(column):
            values = column[on_grid].astype(np.float32)
            grids[name] = np.full(panel.shape, np.nan, np.float32)
            grids[name].put(cells, values)
            if (conflicts := (grids[name].take(cells) != values) & ~np.isnan(values)).any():
                raise DataError(
                    f"The table of values has two different values of '{name}' for "
                    f"{rows.format_row(on_grid[conflicts.argmax()])}. Keep one."
                )
    if not grids:
        raise DataError("The table of values has no column of numbers beside its date and symbol.")
    return grids
