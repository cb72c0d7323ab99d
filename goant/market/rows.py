"""An in-memory long table with one row per symbol and time, both stored as integer codes."""

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

type Code = int | np.integer[Any]
type Codes = NDArray[np.int32]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type FloatArray = NDArray[np.floating[Any]]
type Times = NDArray[np.datetime64]
# A float array with NaN for a missing value, a bool array, or a pandas Categorical of strings.
type Column = Any

PRICE_FIELDS = ("open", "high", "low", "close")
_MIN_PARALLEL_ROWS = 1 << 17
# Each thread allocates one temporary column.
_MAX_THREADS = 4


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i has the time `times[time_codes[i]]` and the symbol `symbols[symbol_codes[i]]`.

    `times` ascends. `symbols` is in order of appearance, so that most files need no sorting.
    The members that use `symbol_starts` require rows sorted by symbol code and time.
    """

    times: Times
    symbols: tuple[str, ...]
    time_codes: Codes
    symbol_codes: Codes
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.time_codes)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def assign_columns(self, /, **columns: Column) -> Rows:
        return replace(self, columns={**self.columns, **columns})

    def assign_times(self, new_times: Times) -> Rows:
        """Replace each of `times` with its element of `new_times`, which may repeat or descend."""
        times, mapping = np.unique(new_times.astype("datetime64[ns]"), return_inverse=True)
        return replace(self, times=times, time_codes=remap_codes(self.time_codes, mapping))

    def drop_columns(self, *names: str) -> Rows:
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in names})

    def take_in_place(self, indices: Indices) -> Rows:
        """Return the rows at `indices`, without unused times and symbols.

        This overwrites the arrays of `self`, so that memory does not double: discard `self`.
        """

        def take_column(column: Column) -> Column:
            if is_categorical(column) or not column.flags.writeable:
                return column.take(indices)
            column[: len(indices)] = column.take(indices)
            return column[: len(indices)]

        arrays = [self.time_codes, self.symbol_codes, *self.columns.values()]
        time_codes, symbol_codes, *arrays = map_in_parallel(take_column, arrays, len(self))
        time_codes, used_times = _compact_codes(time_codes, len(self.times))
        symbol_codes, used_symbols = _compact_codes(symbol_codes, len(self.symbols))
        symbols = tuple(self.symbols[code] for code in used_symbols)
        columns = dict(zip(self.columns, arrays, strict=True))
        return Rows(self.times[used_times], symbols, time_codes, symbol_codes, columns)

    def mark_before(self, time: np.datetime64) -> Mask:
        return self.time_codes < np.int32(np.searchsorted(self.times, time))

    @cached_property
    def symbol_starts(self) -> Mask:
        """True on the first row of each symbol."""
        return mark_run_starts(self.symbol_codes)

    @cached_property
    def symbol_offsets(self) -> Indices:
        """The index of the first row of each symbol, followed by the row count."""
        return np.append(np.flatnonzero(self.symbol_starts), len(self))

    @cached_property
    def counts_by_time(self) -> NDArray[np.intp]:
        return np.bincount(self.time_codes, minlength=len(self.times))

    def get_symbol_slice(self, symbol_code: Code) -> slice:
        return slice(self.symbol_offsets[symbol_code], self.symbol_offsets[symbol_code + 1])

    def repeat_by_symbol[T: np.generic](self, symbol_values: NDArray[T]) -> NDArray[T]:
        """Expand one value per symbol to one value per row."""
        return np.repeat(symbol_values, np.diff(self.symbol_offsets))

    def count_by_symbol(self, mask: Mask) -> NDArray[np.intp]:
        return np.add.reduceat(mask, self.symbol_offsets[:-1], dtype=np.intp)

    def count_by_time(self, mask: Mask) -> NDArray[np.intp]:
        # Masks are mostly true, so counting the excluded rows is faster.
        return self.counts_by_time - np.bincount(self.time_codes[~mask], minlength=len(self.times))

    def has_values(self, name: str, mask: Mask) -> bool:
        """Return whether column `name` exists and, if numeric, has a value within `mask`."""
        column = self.columns.get(name)
        if column is None or not is_numeric(column):
            return column is not None
        first = int(mask.argmax())
        return bool((mask[first] and ~np.isnan(column[first])) or np.any(mask & ~np.isnan(column)))

    def list_symbols(self, selection: Mask | Indices) -> list[str]:
        """Return the distinct symbols of the selected rows, sorted."""
        used = mark_used_codes(self.symbol_codes[selection], len(self.symbols))
        return self.decode_symbols(np.flatnonzero(used))

    def decode_symbols(self, symbol_codes: Iterable[Code]) -> list[str]:
        """Return the symbols with these codes, sorted."""
        return sorted(self.symbols[code] for code in symbol_codes)

    def sort_indices(self, indices: Indices) -> Indices:
        """Sort row indices by symbol name and time, an order that other rows cannot affect."""
        ranks = np.argsort(np.argsort(self.symbols))
        return indices[np.lexsort((self.time_codes[indices], ranks[self.symbol_codes[indices]]))]

    def format_row(self, index: int) -> str:
        time = format_time(self.times[self.time_codes[index]])
        return f"{self.symbols[self.symbol_codes[index]]} on {time}"


def map_in_parallel[T, R](function: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """Apply `function` to each item, on several threads if the row count `rows` is large."""
    if rows < _MIN_PARALLEL_ROWS:
        return list(map(function, items))
    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREADS)) as pool:
        return list(pool.map(function, items))


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


def is_categorical(column: Column) -> bool:
    return isinstance(column, pd.Categorical)


def is_book_bars(column_names: Collection[str]) -> bool:
    """Return whether the prices are the mid prices of an order book rather than trades."""
    return "half_spread" in column_names and "mid" in column_names


def is_intraday(rows: Rows, holdout_start: np.datetime64) -> bool:
    """Return whether a symbol has several times on one development day."""
    if not np.any(~mark_run_starts(floor_to_days(rows.times)) & (rows.times < holdout_start)):
        return False
    if is_book_bars(rows.columns):
        return True
    # Daily bars may have a time of day that differs by symbol, or on a few dates.
    development = rows.mark_before(holdout_start)
    most_frequent = np.bincount(rows.symbol_codes[development]).argmax()
    sample = development & (rows.symbol_codes == most_frequent)
    times = rows.times[mark_used_codes(rows.time_codes[sample], len(rows.times))]
    return len(times) > 1.5 * len(np.unique(floor_to_days(times)))


def floor_to_days(times: Times) -> Times:
    return times.astype("datetime64[D]")


def format_time(time: np.datetime64) -> str:
    return str(pd.Timestamp(time)).removesuffix(" 00:00:00")


def mark_run_starts(values: NDArray[Any]) -> Mask:
    """Mark the first element of each run of equal values."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def shift_within_symbol(values: FloatArray, symbol_starts: Mask) -> FloatArray:
    """Return the value of the previous row, or NaN on the first row of a symbol."""
    shifted = np.roll(values, 1)
    shifted[symbol_starts] = np.nan
    return shifted


def mark_used_codes(codes: Codes, code_count: int) -> Mask:
    used = np.zeros(code_count, bool)
    used[codes] = True
    return used


def remap_codes(codes: Codes, mapping: Indices) -> Codes:
    """Return `mapping[codes]`, without a copy if `mapping` is the identity."""
    is_identity = np.array_equal(mapping, np.arange(len(mapping)))
    return codes if is_identity else mapping.astype(np.int32).take(codes)


def _compact_codes(codes: Codes, code_count: int) -> tuple[Codes, Indices]:
    used = mark_used_codes(codes, code_count)
    if not used.all():
        codes = (np.cumsum(used, dtype=np.int32) - 1)[codes]
    return codes, np.flatnonzero(used)
