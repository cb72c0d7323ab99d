"""Join a store to daily rows, and decide which dates and symbols are scored.

Intraday history is usually shorter and narrower than the daily data, and formulas of both kinds
must compete on the same cells. So:

1. Daily rows after the last intraday day are dropped, and the default split divides the rest.
2. Scoring starts on the first intraday day. Earlier daily rows only warm up daily operators.
3. A member is scored if it had intraday bars on one of the last `RECENT_DAY_COUNT` dates.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.typing import NDArray

from goant.errors import DataError
from goant.formula.vocabulary import MINUTE, NONE, UNITS, Unit
from goant.market.books.fields import FIELD_UNITS, MINED_FIELDS
from goant.market.columns import CONTRACT_FIELDS
from goant.market.findings import format_examples
from goant.market.intraday.manifest import CHECKSUMS_NAME
from goant.market.intraday.store import IntradayStore
from goant.market.intraday_data import IntradayData, estimate_reduction_bytes
from goant.market.rows import FloatArray, Mask, Rows, Times, floor_to_days
from goant.market.symbols import find_symbol_indices

RECENT_DAY_COUNT = 20
# Intraday history is short, and a holdout needs 20 labelled dates to be opened.
_MIN_HOLDOUT_DAY_COUNT = 30
QUANTITY_FIELDS = ("volume", "amount")
# Relative distances of the last intraday price from the daily range, beyond which the two differ
# in their adjustment: for one stock-day, and for over `_MAX_OUTSIDE_SHARE` of all of them.
_CELL_TOLERANCE, _SOURCE_TOLERANCE, _MAX_OUTSIDE_SHARE = 0.02, 0.002, 0.05


@dataclass(frozen=True, eq=False)
class IntradayJoin:
    """The store's stock-days, aligned with clean daily rows. Arrays have one element per row.

    Attributes:
        stock_days: The row in the store's daily bars, or -1.
        daily_bars: Those bars' columns, with `column` and `checksum`. The last element is NaN.
        is_rebased: Where intraday prices are scaled to end at the daily close.
        mined_fields: The subset of `units` that the miner may use.
        first_row: The index in `rows.times` of the first scored date.
        members, warm_up_members: The scored rows, and the cross-section before `first_row`.
        last_daily_date: The end of the daily data, before `drop_later_rows`.
    """

    store: IntradayStore
    rows: Rows
    stock_days: NDArray[np.intp]
    daily_bars: Mapping[str, FloatArray]
    is_rebased: Mask
    units: Mapping[str, Unit]
    mined_fields: Mapping[str, Unit]
    first_row: int
    members: Mask
    warm_up_members: Mask
    last_daily_date: date

    def get_column(self, name: str) -> FloatArray:
        """Return a column of the store's daily bars for each row, NaN without intraday bars."""
        return self.daily_bars[name][self.stock_days]

    def estimate_bytes(self, symbol_count: int) -> int:
        """Estimate the memory that reducing the bars of `symbol_count` symbols needs."""
        bar_count = max(day.file.bar_count for day in self.store.manifest.days if day.file)
        return estimate_reduction_bytes(bar_count * symbol_count, len(self.mined_fields))

    @np.errstate(all="ignore")
    def build_data(
        self,
        times: Times,
        symbols: tuple[str, ...],
        members: Mask,
        groups: Mapping[str, NDArray[np.int32]],
    ) -> IntradayData:
        """Return the data for a panel with these attributes. It references no other day."""
        rows, shape = self.rows, members.shape
        row_indices = rows.time_codes - np.searchsorted(rows.times, times[0])
        column_indices = pd.Index(symbols).get_indexer([*rows.symbols])[rows.symbol_codes]
        selected = (row_indices >= 0) & (row_indices < shape[0]) & (column_indices >= 0)
        cells = row_indices[selected], column_indices[selected]

        def pivot_column(values: NDArray[Any], fill: float, dtype: type = np.float32) -> Any:
            grid: NDArray[Any] = np.full(shape, fill, dtype)
            grid[cells] = values[selected]
            return grid

        basis = np.where(self.is_rebased, rows["close"] / self.get_column("close"), 1)
        quantity_scales = {
            name: pivot_column(_round_to_unit_factor(rows[name] / self.get_column(name)), 1)
            for name in QUANTITY_FIELDS
            if name in rows and name in self.daily_bars
        }
        files = {day.day: day.file for day in self.store.manifest.days if day.file}
        dates = floor_to_days(times).tolist()
        return IntradayData(
            directory=self.store.directory,
            times=times,
            days={row: files[day] for row, day in enumerate(dates) if day in files},
            units=self.units,
            columns=pivot_column(np.nan_to_num(self.get_column("column"), nan=-1), -1, np.int32),
            price_scales=pivot_column(basis * rows.columns.get("adj_factor", 1), 1),
            quantity_scales={n: grid for n, grid in quantity_scales.items() if np.any(grid != 1)},
            checksums=pivot_column(self.get_column("checksum"), np.nan),
            members=members,
            groups=groups,
            warm_up_members=pivot_column(self.warm_up_members, False, np.bool_),
        )


def drop_later_rows(rows: Rows, store: IntradayStore) -> Rows:
    """Drop the daily rows after the last intraday day. Raise `DataError` if no date is shared."""
    intraday_days, days = _list_days(store), floor_to_days(rows.times)
    if not np.isin(intraday_days, days).any():
        raise DataError(
            f"The intraday data, from {intraday_days[0]} to {intraday_days[-1]}, has no date of "
            f"the daily data, from {days[0]} to {days[-1]}."
        )
    is_kept = rows.mark_before(intraday_days[-1] + np.timedelta64(1, "D"))
    return rows if is_kept.all() else rows.take_in_place(np.flatnonzero(is_kept))


def find_default_split(rows: Rows, store: IntradayStore) -> date | None:
    """Return the start of the last 25% of the shared dates, or of a longer minimal holdout."""
    days = np.intersect1d(_list_days(store), floor_to_days(rows.times))
    first_index = len(days) * 3 // 4
    if len(days) >= 2 * _MIN_HOLDOUT_DAY_COUNT:
        first_index = min(first_index, len(days) - _MIN_HOLDOUT_DAY_COUNT)
    return days[first_index].item() if len(days) >= 4 else None


def select_daily_specs(specs: Iterable[str], rows: Rows, store: IntradayStore) -> tuple[str, ...]:
    """Drop the `--field` entries that name a column of the intraday data only."""
    stored_names = {name for day in store.manifest.days if day.file for name in day.file.fields}
    intraday_names = stored_names - rows.columns.keys()
    pairs = ((spec, spec.rpartition(":")) for spec in specs)
    return tuple(
        s for s, (name, _, unit) in pairs if not (name in intraday_names and unit in UNITS)
    )


def _list_stored_fields(store: IntradayStore, end: np.datetime64) -> list[str]:
    """Return the fields that have a value on a day before `end`, sorted."""
    last_date = end.astype("datetime64[D]").item()
    files = (day.file for day in store.manifest.days if day.day < last_date)
    return sorted({name for file in files if file for name in file.fields})


def join_store(
    store: IntradayStore,
    rows: Rows,
    members: Mask,
    holdout_start: np.datetime64,
    field_specs: tuple[str, ...],
    last_daily_date: date,
) -> IntradayJoin:
    """Align `store` with the clean daily `rows`, of which `members` are in the universe.

    Raises:
        DataError: If the development rows have no intraday bars.
    """
    daily_bars, stock_day_grid = _read_stock_days(store, rows)
    stock_days = stock_day_grid[rows.time_codes, rows.symbol_codes]
    development = rows.mark_before(holdout_start)
    has_bars = np.zeros(stock_day_grid.shape, bool)
    has_bars[rows.time_codes, rows.symbol_codes] = stock_days >= 0
    counts = has_bars[rows.times < holdout_start].sum(axis=1)
    if not counts.any():
        raise DataError(
            f"The intraday data starts on {_list_days(store)[0]}, and the development window ends "
            f"before {holdout_start.astype('datetime64[D]')}. Choose a later --holdout-from."
        )
    # The first days of a download often hold a few symbols only.
    early_counts = counts[: np.flatnonzero(counts)[0] + RECENT_DAY_COUNT]
    first_row = int(np.argmax(2 * early_counts >= early_counts.max()))
    running_counts = np.cumsum(has_bars, axis=0, dtype=np.int32)
    is_recent = running_counts > 0
    is_recent[RECENT_DAY_COUNT:] = (
        running_counts[RECENT_DAY_COUNT:] > running_counts[:-RECENT_DAY_COUNT]
    )
    is_warm_up = rows.time_codes < first_row

    names = [*_list_stored_fields(store, holdout_start), MINUTE]
    is_book = "mid" in names and "relative_spread" in names
    declared = {n: UNITS[u] for n, _, u in (s.rpartition(":") for s in field_specs) if u in UNITS}
    defaults = CONTRACT_FIELDS | {MINUTE: NONE} | (MINED_FIELDS if is_book else {}) | declared
    known = defaults | (FIELD_UNITS if is_book else {})
    last_prices = daily_bars["close"][stock_days]
    distances = np.fmax(last_prices / rows["high"] - 1, 1 - last_prices / rows["low"])
    outside_share = np.mean(distances[development & (stock_days >= 0)] > _SOURCE_TOLERANCE)
    return IntradayJoin(
        store=store,
        rows=rows,
        stock_days=stock_days,
        daily_bars=daily_bars,
        is_rebased=distances > (-np.inf if outside_share > _MAX_OUTSIDE_SHARE else _CELL_TOLERANCE),
        units={name: known.get(name, NONE) for name in names},
        mined_fields={name: defaults[name] for name in names if name in defaults},
        first_row=first_row,
        members=members & ~is_warm_up & is_recent[rows.time_codes, rows.symbol_codes],
        warm_up_members=members & is_warm_up & is_recent[first_row][rows.symbol_codes],
        last_daily_date=last_daily_date,
    )


def _read_stock_days(
    store: IntradayStore, rows: Rows
) -> tuple[dict[str, FloatArray], NDArray[np.intp]]:
    """Return the store's daily bars, and their index for each time and symbol of `rows`."""
    with pq.ParquetFile(store.daily_bars_path, read_dictionary=["symbol"]) as file:
        names = [n for n in ("open", "close", *QUANTITY_FIELDS) if n in file.schema_arrow.names]
        frame = file.read(["symbol", *names]).to_pandas()
    counts = [day.file.symbol_count for day in store.manifest.days if day.file]
    columns = {name: frame[name].to_numpy() for name in names}
    columns["column"] = np.concatenate([np.arange(count) for count in counts])
    columns["checksum"] = np.load(store.directory / CHECKSUMS_NAME)

    symbols = frame["symbol"].cat.categories.tolist()
    symbol_indices = find_symbol_indices(symbols, rows.symbols)
    if not np.any(symbol_indices >= 0):
        raise DataError(
            f"No intraday symbol ({format_examples(symbols)}) is in the daily data "
            f"({format_examples(rows.symbols)})."
        )
    day_indices = pd.Index(floor_to_days(rows.times)).get_indexer(_list_days(store))
    cells = np.repeat(day_indices, counts), symbol_indices[frame["symbol"].cat.codes]
    is_matched = (cells[0] >= 0) & (cells[1] >= 0)
    grid = np.full((len(rows.times), len(rows.symbols)), -1, np.intp)
    grid[cells[0][is_matched], cells[1][is_matched]] = np.flatnonzero(is_matched)
    return {name: np.append(values, np.nan) for name, values in columns.items()}, grid


def _list_days(store: IntradayStore) -> Times:
    return np.array([day.day for day in store.manifest.days if day.file], "datetime64[D]")


def _round_to_unit_factor(ratios: FloatArray) -> FloatArray:
    """Return the power of ten nearest to each ratio if it suggests lots or thousands, else 1."""
    exponents = np.round(np.log10(ratios))
    return np.where(np.isfinite(exponents) & (np.abs(exponents) >= 2), 10**exponents, 1)
