"""Match each bar to the row of a side table that is valid at its end."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.market.columns import CONTRACT_FIELDS
from goant.market.reading.conversion import UNDATED
from goant.market.rows import (
    Column,
    Indices,
    Rows,
    Times,
    floor_to_days,
    is_numeric,
    mark_run_starts,
)
from goant.market.symbols import find_symbol_indices

FACTOR_COLUMNS = {"adj_factor", "inverse_factor", "event_factor", "split_ratio"}
COLUMNS_KNOWN_AT_OPEN = {*FACTOR_COLUMNS, "limit_up", "limit_down", "is_st"}
# These describe one day, and are never filled forward.
SAME_DAY_COLUMNS = {*CONTRACT_FIELDS, "event_factor", "split_ratio", "adj_close", "prev_close"}
_ONE_DAY = np.timedelta64(1, "D")


class PointInTimeJoin:
    """Matches give, for every bar, the index of the valid table row, or -1."""

    def __init__(self, rows: Rows, table: Rows) -> None:
        self.rows, self.table = rows, table
        self.symbol_codes = find_symbol_indices(table.symbols, rows.symbols)[table.symbol_codes]
        self.dates = table.times[table.time_codes]
        self._stride = len(rows.times) + 1
        self._bar_keys = rows.symbol_codes.astype(np.int64) * self._stride + rows.time_codes
        self._matches_by_delay: dict[bool, Indices] = {}

    @cached_property
    def date_order(self) -> Indices:
        return self.sort_rows(self.dates)

    @cached_property
    def effective_dates(self) -> Times:
        """The date on which each row's values were stated."""
        return self.table.columns.get("announced", self.table.columns.get("start", self.dates))

    def match_column(
        self, name: str, column: Column, intraday: bool, same_day: bool = False
    ) -> Indices:
        if "announced" in self.table:
            return self._announcement_matches
        if "start" in self.table:
            return self._interval_matches
        return self._match_dates(name, column, intraday, same_day)

    def find_repeats(self) -> tuple[Indices, Indices]:
        """Return the rows that repeat a symbol and date, and the preceding row of each."""
        order = self.date_order
        is_new_key = mark_run_starts(self.symbol_codes[order]) | mark_run_starts(self.dates[order])
        repeats = np.flatnonzero(~is_new_key)
        return order[repeats], order[repeats - 1]

    @cached_property
    def _announcement_matches(self) -> Indices:
        announced = self.table["announced"]
        period = self.table.columns.get("period", self.table.columns.get("end", announced))
        order = self.sort_rows(period, announced)
        order = order[~np.isnat(announced[order])]
        # A restatement of an older period does not replace the values of the latest period.
        periods = pd.Series(period[order])
        is_latest = ~(periods < periods.groupby(self.symbol_codes[order]).cummax()).to_numpy()
        return self._match_latest(order[is_latest], floor_to_days(announced) + _ONE_DAY)

    @cached_property
    def _interval_matches(self) -> Indices:
        starts = np.where(np.isnat(self.table["start"]), UNDATED, self.table["start"])
        ends = self.table.columns.get("end", np.full(len(starts), np.datetime64("NaT", "ns")))
        order = self.sort_rows(starts)
        # NaT sorts last, so an interval without an end is unbounded.
        first_bars, stop_bars = (
            np.searchsorted(self._bar_keys, self._compute_keys(order, times))
            for times in (starts, floor_to_days(ends) + _ONE_DAY)
        )
        matches = np.full(len(self.rows), -1)
        for index, first, stop in zip(order, first_bars, stop_bars, strict=True):
            matches[first:stop] = index
        return matches

    def _match_dates(self, name: str, column: Column, intraday: bool, same_day: bool) -> Indices:
        # A daily value is not known until the end of its day.
        daily = np.array_equal(floor_to_days(self.table.times), self.table.times)
        delayed = intraday and daily and is_numeric(column) and name not in COLUMNS_KNOWN_AT_OPEN
        if delayed not in self._matches_by_delay:
            effective = self.dates + _ONE_DAY if delayed else self.dates
            if not (intraday or daily):
                effective = floor_to_days(self.dates)
            self._matches_by_delay[delayed] = self._match_latest(self.date_order, effective)
        matches = self._matches_by_delay[delayed]
        times, time_codes = self.rows.times, self.rows.time_codes
        if getattr(column, "dtype", None) == np.bool_ and column.all():
            # In dated member lists, a symbol that the latest list omits is not a member.
            latest = np.searchsorted(self.table.times, times, side="right") - 1
            return np.where(self.table.time_codes[matches] == latest[time_codes], matches, -1)
        if not delayed and (same_day or name in SAME_DAY_COLUMNS or name.startswith("limit_")):
            is_same_day = floor_to_days(self.dates)[matches] == floor_to_days(times)[time_codes]
            return np.where(is_same_day, matches, -1)
        return matches

    def sort_rows(self, *minor_keys: Times) -> Indices:
        """Sort the table rows of known symbols by symbol, then by `minor_keys` from the last."""
        order = np.lexsort((*minor_keys, self.symbol_codes))
        return order[self.symbol_codes[order] >= 0]

    def _compute_keys(self, order: Indices, times: Times) -> NDArray[np.int64]:
        first_bars = np.searchsorted(self.rows.times, times[order].astype("datetime64[ns]"))
        return self.symbol_codes[order] * self._stride + first_bars

    def _match_latest(self, order: Indices, effective_times: Times) -> Indices:
        keys = self._compute_keys(order, effective_times)
        matches = np.append(order, -1)[np.searchsorted(keys, self._bar_keys, side="right") - 1]
        return np.where(self.symbol_codes[matches] == self.rows.symbol_codes, matches, -1)
