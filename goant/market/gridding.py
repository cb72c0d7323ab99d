"""Pivot clean rows into a panel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.formula.vocabulary import NONE, Unit, Vocabulary
from goant.market.memory import require_memory
from goant.market.panel import Grid, Panel
from goant.market.rows import Codes, Column, Mask, Rows, is_categorical, mark_used_codes
from goant.market.rules_schema import MarketChoice, MarketName, load_market_rules

EMPTY_UNIVERSE_MESSAGE = (
    "No symbol is in the universe before the holdout. "
    "Choose another --universe or a later --holdout-from."
)


@dataclass(frozen=True)
class PanelSchema:
    """The properties that all panels of one market share, derived from development rows."""

    vocabulary: Vocabulary
    fields: tuple[str, ...]
    groups: tuple[str, ...]
    trading: tuple[str, ...]
    units: Mapping[str, Unit]
    market: MarketChoice
    intraday: bool
    simulated: bool
    round_the_clock: bool = False

    @property
    def base_market(self) -> MarketName:
        """The built-in profile that `market` is or extends."""
        return load_market_rules(self.market).base

    @property
    def closes_overnight(self) -> bool:
        return self.intraday and not self.round_the_clock

    def estimate_bytes(self, cell_count: int) -> int:
        """Estimate the peak memory of `build_panel` for `cell_count` (time, symbol) cells."""
        return cell_count * (4 * (len(self.fields) + len(self.groups) + len(self.trading)) + 13)


def build_panel(rows: Rows, members: Mask, schema: PanelSchema, start: int, stop: int) -> Panel:
    """Build the panel of `rows.times[start:stop]`, for the symbols that are ever members there."""
    selected = (rows.time_codes >= start) & (rows.time_codes < stop) & members
    is_member = mark_used_codes(rows.symbol_codes[selected], len(rows.symbols))
    symbol_codes = sorted(np.flatnonzero(is_member), key=rows.symbols.__getitem__)
    if not symbol_codes:
        raise DataError(EMPTY_UNIVERSE_MESSAGE)
    # The return of the first bar needs the bar before it.
    warmup = min(start, 1)
    shape = (stop - start + warmup, len(symbol_codes))
    operation = f"A panel of {shape[0]:,} bars and {shape[1]:,} symbols"
    require_memory(schema.estimate_bytes(shape[0] * shape[1]), operation)
    source_rows = np.full(shape, -1, np.intp)
    for index, code in enumerate(symbol_codes):
        span = rows.get_symbol_slice(code)
        first, end = span.start + np.searchsorted(rows.time_codes[span], (start - warmup, stop))
        source_rows[rows.time_codes[first:end] - (start - warmup), index] = np.arange(first, end)
    gaps = source_rows < 0

    def pivot_column(column: Column, fill: float = np.nan, dtype: type = np.float32) -> Any:
        values = column.take(source_rows).astype(dtype, copy=False)
        np.putmask(values, gaps, fill)
        return values

    def drop_warmup(grids: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: grid[warmup:].copy() if warmup else grid for name, grid in grids.items()}

    with np.errstate(all="ignore"):
        trading = {name: pivot_column(rows[name]) for name in schema.trading}
        fields = {name: pivot_column(rows[name]) for name in schema.fields if name != "returns"}
        if "adj_factor" in trading and np.all((trading["adj_factor"] == 1) | gaps):
            del trading["adj_factor"]
        if "adj_factor" in trading:
            for name, values in fields.items():
                _apply_factor(values, trading["adj_factor"], schema.units.get(name, NONE))
        fields["returns"] = _compute_returns(fields["close"])
    groups = {
        name: _compact_group_codes(pivot_column(_encode_groups(rows[name]), -1, np.int32))
        for name in schema.groups
    }
    return Panel(
        times=rows.times[start:stop].copy(),
        symbols=tuple(rows.symbols[code] for code in symbol_codes),
        fields=drop_warmup(fields),
        members=pivot_column(members, False, np.bool_)[warmup:].copy(),
        vocabulary=schema.vocabulary,
        groups=drop_warmup(groups),
        trading=drop_warmup(trading),
        market=schema.market,
        intraday=schema.intraday,
        simulated=schema.simulated,
        round_the_clock=schema.round_the_clock,
    )


def _apply_factor(values: Grid, factor: Grid, unit: Unit) -> None:
    exponent = unit.price - unit.shares
    if exponent > 0:
        values *= factor**exponent
    elif exponent < 0:
        values /= factor**-exponent


def _compute_returns(close: Grid) -> Grid:
    returns = np.full(close.shape, np.nan, np.float32)
    # The difference of nearby floats is exact, whereas their ratio minus 1 is not.
    np.subtract(close[1:], close[:-1], out=returns[1:])
    returns[1:] /= close[:-1]
    return returns


def _encode_groups(column: Column) -> NDArray[Any]:
    return column.codes if is_categorical(column) else pd.factorize(column, sort=True)[0]


def _compact_group_codes(codes: Codes) -> Codes:
    """Number the groups of this panel from 0, so that rows outside it cannot shift the codes."""
    used = mark_used_codes(codes.reshape(-1), int(codes.max()) + 2)
    used[-1] = False
    mapping = np.cumsum(used, dtype=np.int32) - 1
    mapping[-1] = -1
    return mapping[codes]
