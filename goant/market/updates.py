"""When each input column was last updated, and how long it usually goes without an update.

A numeric column is updated when a symbol's value changes, so a forward-filled copy does not count.
A side table is also updated when it has a new date for any symbol.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.market.columns import get_known_units
from goant.market.loading import Market
from goant.market.reading.conversion import UNDATED
from goant.market.rows import Rows, Times, floor_to_days, is_numeric, mark_run_starts
from goant.market.symbols import find_symbol_indices

_MIN_GAP_COUNT = 2
_NEVER = np.datetime64("NaT", "D")


class Updates(NamedTuple):
    """The distinct (symbol code, day) pairs of a column's updates, sorted by both."""

    symbol_codes: NDArray[np.integer]
    days: Times

    def get_last_days(self, symbol_count: int) -> Times:
        """Return each symbol's last update, or NaT if it has none."""
        last_days = np.full(symbol_count, _NEVER)
        last_days[self.symbol_codes] = self.days
        return last_days

    def measure_interval(self) -> float | None:
        """Return the median symbol's longest wait for an update, in days.

        It is 0 for a column that is updated daily, and None if updates are too rare to tell.
        """
        is_gap = ~mark_run_starts(self.symbol_codes)[1:]
        gaps, codes = np.diff(self.days).astype(int)[is_gap], self.symbol_codes[1:][is_gap]
        # A symbol's first value counts as an update, so constant symbols have no gap.
        if len(gaps) < _MIN_GAP_COUNT * (np.count_nonzero(~is_gap) + 1):
            return None
        if np.median(gaps) <= 1:
            return 0.0
        return float(np.median(np.maximum.reduceat(gaps, np.flatnonzero(mark_run_starts(codes)))))


def find_value_updates(market: Market, name: str, end: np.datetime64) -> Updates | None:
    """Return the changes of a numeric column before `end`, or None if it is not a dated number."""
    table = market.joined_tables[name].rows if name in market.joined_tables else market.rows
    if name not in table.columns or not is_numeric(values := table.columns[name]):
        return None
    codes, times = _get_keys(market, table)
    rows = np.flatnonzero(~np.isnan(values) & (codes >= 0) & (times > UNDATED) & (times < end))
    if table is not market.rows:
        rows = rows[np.lexsort((times[rows], codes[rows]))]
    rows = rows[mark_run_starts(codes[rows]) | mark_run_starts(values[rows])]
    codes, days = codes[rows], floor_to_days(times[rows])
    is_distinct = mark_run_starts(codes) | mark_run_starts(days)
    return Updates(codes[is_distinct], days[is_distinct])


def find_table_updates(market: Market, name: str, end: np.datetime64) -> Updates | None:
    """Return the dates before `end` of the side table with column `name`, as those of symbol 0."""
    if name not in market.joined_tables:
        return None
    times = _get_keys(market, market.joined_tables[name].rows)[1]
    days = np.unique(floor_to_days(times[(times > UNDATED) & (times < end)]))
    return Updates(np.zeros(len(days), np.intp), days)


def measure_update_intervals(market: Market) -> dict[str, float]:
    """Return the development window's intervals: of values by NAME, and of tables by "*NAME".

    Price and volume fields that were not joined are omitted, since any data shows their interval.
    """
    schema, intervals = market.schema, {}
    names = {*schema.fields, *schema.groups, *schema.trading, market.settings.universe}
    custom_fields = set(schema.fields) - get_known_units(market.rows).keys()
    for name in sorted(custom_fields | (market.joined_tables.keys() & names)):
        for prefix, find_updates in (("", find_value_updates), ("*", find_table_updates)):
            updates = find_updates(market, name, market.holdout_start)
            if updates and (interval := updates.measure_interval()) is not None:
                intervals[prefix + name] = interval
    return intervals


def _get_keys(market: Market, table: Rows) -> tuple[NDArray[np.integer], Times]:
    """Return each row's symbol code in `market`, or -1, and the time at which it became known."""
    if table is market.rows:
        return table.symbol_codes, table.times[table.time_codes]
    codes = find_symbol_indices(table.symbols, market.rows.symbols)[table.symbol_codes]
    times = table.columns.get("announced", table.columns.get("start"))
    return codes, table.times[table.time_codes] if times is None else times
