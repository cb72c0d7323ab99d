"""Extracts one symbol's bars as a panel, with calendar fields."""

from dataclasses import replace

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.panel import Panel
from goant.market.symbols import format_suggestion, get_symbol_key

_MAX_EXAMPLES = 5


def find_symbol(symbols: tuple[str, ...], requested_symbol: str | None) -> str:
    """Return the data's form of `requested_symbol`, which may be None if there is one symbol.

    Raises:
        DataError: If no symbol matches, or none is requested among several.
    """
    examples = ", ".join(symbols[:_MAX_EXAMPLES]) + (", ..." if symbols[_MAX_EXAMPLES:] else "")
    if requested_symbol is None:
        if len(symbols) == 1:
            return symbols[0]
        raise DataError(f"The data has {len(symbols)} symbols. Choose with --symbol: {examples}")
    key = get_symbol_key(requested_symbol.strip())
    for symbol in sorted(symbols, key=lambda symbol: symbol != requested_symbol):
        if get_symbol_key(symbol) == key:
            return symbol
    hint = format_suggestion(requested_symbol, symbols) or f" It has: {examples}"
    raise DataError(f"The data has no symbol '{requested_symbol}'.{hint}")


def build_instrument_panel(panel: Panel, symbol: str, bar_count: int | None = None) -> Panel:
    """Return the first `bar_count` bars of `symbol`, without gaps, which would blank indicators."""
    column = panel.symbols.index(symbol)
    rows = np.flatnonzero(panel.fields["close"][:, column] > 0)[:bar_count]
    cells, times = (rows[:, None], column), panel.times[rows]
    fields = {name: grid[cells] for name, grid in panel.fields.items()}
    return replace(
        panel,
        times=times,
        symbols=(symbol,),
        fields=fields | _build_calendar_fields(pd.DatetimeIndex(times), panel.intraday),
        members=np.ones((len(rows), 1), bool),
        groups={},
        trading={name: grid[cells] for name, grid in panel.trading.items()},
    )


def _build_calendar_fields(times: pd.DatetimeIndex, intraday: bool) -> dict[str, np.ndarray]:
    fields = {
        "day_of_week": times.day_of_week + 1,
        "day_of_month": times.day,
        "week_of_month": (times.day - 1) // 7 + 1,
    }
    fields |= {"hour": times.hour + times.minute / 60} if intraday else {"month": times.month}
    return {name: np.asarray(values, np.float32).reshape(-1, 1) for name, values in fields.items()}
