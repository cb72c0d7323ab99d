"""Clean one day's intraday rows, and write them as a `DayFile`.

A day's file depends on that day's rows only. A bar without trades is kept, since its price stands.
"""

import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.market.books.sessions import DAY, MINUTE
from goant.market.cleaning import compute_sort_order, mark_duplicates
from goant.market.columns import is_trading_column
from goant.market.intraday_data import DayFile
from goant.market.rows import PRICE_FIELDS, Rows, is_numeric, shift_within_symbol

CONFLICTING_DUPLICATE = "conflicting duplicate"
NEGATIVE_PRICE = "negative price"
# These describe the day, and reach formulas only through the daily data.
_DAILY_COLUMNS = frozenset(
    ("adj_close", "applied_factor", "prev_close", "price_change", "trade_status", "suspended")
) | {"simulated"}
_CHECKSUM_MULTIPLIER = np.uint32(0x9E3779B1)


def convert_day_frame(frame: pd.DataFrame, symbols: NDArray[np.object_]) -> Rows:
    """Convert a frame of int64 `time` and `symbol`, an index into `symbols`. Sort the symbols."""
    time_codes, times = pd.factorize(frame.pop("time").to_numpy(), sort=True)
    symbol_codes, used_codes = pd.factorize(frame.pop("symbol").to_numpy())
    order = np.argsort(symbols[used_codes])
    columns = {
        str(name): values.array if values.dtype == "category" else _convert_to_array(values)
        for name, values in frame.items()
    }
    return Rows(
        times.view("datetime64[ns]"),
        tuple(symbols[used_codes][order]),
        time_codes.astype(np.int32),
        np.argsort(order).astype(np.int32)[symbol_codes],
        columns,
    )


def _convert_to_array(values: pd.Series) -> NDArray[np.generic]:
    """A flag that only some files have is an object column."""
    return values.eq(True).to_numpy() if values.dtype == object else values.to_numpy()


def clean_day(rows: Rows) -> tuple[Rows, Counter[str]]:
    """Return the valid bars, sorted by symbol and time, and the dropped counts by cause."""
    order, repeated = compute_sort_order(rows)
    causes = {}
    if order is not None and repeated.any():
        copies, conflicts = mark_duplicates(rows, order, repeated)
        causes = {"identical duplicate": copies, CONFLICTING_DUPLICATE: conflicts}
    causes[NEGATIVE_PRICE] = np.logical_or.reduce([rows[name] < 0 for name in PRICE_FIELDS])
    causes["no price"] = ~((rows["close"] > 0) & (rows["close"] < np.inf))
    is_valid, counts = np.ones(len(rows), bool), Counter[str]()
    for cause, mask in causes.items():
        counts[cause] = int(np.count_nonzero(mask & is_valid))
        is_valid &= ~mask
    if order is not None or not is_valid.all():
        rows = rows.take_in_place(
            np.flatnonzero(is_valid) if order is None else order[is_valid[order]]
        )
    prices = {name: np.where(rows[name] == 0, np.nan, rows[name]) for name in PRICE_FIELDS[:-1]}
    return rows.assign_columns(**prices), +counts


def write_day(rows: Rows, path: Path) -> DayFile:
    """Write the numeric columns of clean `rows` that have a value, with `returns` and `vwap`."""
    previous = shift_within_symbol(rows["close"], rows.symbol_starts)
    np.copyto(previous, rows["open"], where=rows.symbol_starts)
    columns = {**rows.columns, "returns": (rows["close"] - previous) / previous}
    if "amount" in rows and "volume" in rows:
        columns["vwap"] = _compute_vwap(rows)
    shape = len(rows.times), len(rows.symbols)
    cells = rows.time_codes.astype(np.intp) * shape[1] + rows.symbol_codes
    grid, fields = np.full(shape[0] * shape[1], np.nan, np.float32), []
    with path.open("wb") as file:
        file.write((rows.times.view(np.int64) % DAY / MINUTE).astype(np.float32))
        for name, values in columns.items():
            if is_numeric(values) and name not in _DAILY_COLUMNS and not is_trading_column(name):
                grid[cells] = values
                grid[np.isinf(grid)] = np.nan
                if not np.isnan(grid).all():
                    file.write(grid)
                    fields.append(name)
    return DayFile(path.name, *shape, tuple(fields))


def compute_checksums(rows: Rows, names: Collection[str]) -> NDArray[np.float32]:
    """Return a 16-bit hash of each symbol's times and columns `names`. NaN contributes nothing."""
    hashes = np.zeros(len(rows), np.uint32)
    for name in names:
        if name in rows and is_numeric(values := rows[name]):
            bits = (np.where(np.isnan(values), 0, values).astype(np.float32) + 0).view(np.uint32)
            hashes += bits * np.uint32(zlib.crc32(name.encode()) | 1)
    hashes += (rows.times.view(np.int64) % DAY // 10**6).astype(np.uint32)[rows.time_codes]
    for _ in range(2):
        hashes *= _CHECKSUM_MULTIPLIER
        hashes ^= hashes >> 16
    totals = np.add.reduceat(hashes, rows.symbol_offsets[:-1], dtype=np.uint32)
    return (totals >> 16).astype(np.float32)


def _compute_vwap(rows: Rows) -> NDArray[np.floating]:
    """Divide out the power of ten by which a stock's amount / volume differs from its price."""
    amount, volume, close = rows["amount"], rows["volume"], rows["close"]
    is_traded = (amount > 0) & (volume > 0)
    stated, implied = (
        np.add.reduceat(np.where(is_traded, values, 0), rows.symbol_offsets[:-1], dtype=np.float64)
        for values in (amount, volume * close)
    )
    scales = rows.repeat_by_symbol(10 ** np.round(np.log10(stated / implied)))
    return np.where((amount == 0) | (volume == 0), close, amount / volume / scales)
