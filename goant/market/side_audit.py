"""Reject a side table whose values would look ahead, or would be read as the wrong type."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.findings import LoadLog, split_by_window
from goant.market.reading.cells import mark_stray_words
from goant.market.reading.conversion import UNDATED
from goant.market.rows import (
    Column,
    FloatArray,
    Indices,
    Mask,
    Rows,
    Times,
    floor_to_days,
    is_categorical,
    mark_run_starts,
)

_ONE_DAY = np.timedelta64(1, "D")
# A monthly table has a third of its values at quarter ends, and a quarterly one nearly all.
_MIN_PERIOD_SHARE = 2 / 3
# A fiscal year of 52 or 53 weeks ends on a weekend within this time of a month's end.
_MAX_FISCAL_OFFSET = 6 * _ONE_DAY


def require_no_words_among_numbers(table: Rows, table_name: str, name: str) -> None:
    """Raise `DataError` if the text column `name` is mostly numbers, by cell or by value."""
    column = table[name]
    if (is_word := mark_stray_words(column)).any():
        row = int(is_word.argmax())
        raise DataError(
            f"In the side table {table_name}, {column[row][:40]!r} in column '{name}' for "
            f"{_format_key(table, row)} is not a number, unlike other cells. Correct the cell or "
            f"leave it empty. If the column is a classification, use --field {name}:group."
        )


def is_dated_by_period(
    table: Rows,
    dates: Times,
    order: Indices,
    figures: list[FloatArray],
    bar_times: Times,
) -> bool:
    """Return whether one of `figures` takes its new values at the bounds of reporting periods.

    Args:
        table: The side table.
        dates: The date of each of its rows.
        order: Its rows, sorted by symbol and date.
        figures: Its numeric columns. They may be sparse, or filled forward between reports.
        bar_times: The calendar of the prices.
    """
    order = order[~np.isnat(dates[order])]
    date_codes, days = pd.factorize(dates[order])
    closed_months, is_month_end = _find_closed_months(floor_to_days(days), floor_to_days(bar_times))
    is_quarter_start = pd.DatetimeIndex(days).is_quarter_start & ~is_month_end
    symbols = table.symbol_codes[order]
    for figure in figures:
        values = figure[order]
        rows = np.flatnonzero(~np.isnan(values))
        is_first, is_new = mark_run_starts(symbols[rows]), mark_run_starts(values[rows])
        is_update = is_first | is_new
        # The first row of a table that is filled forward is not the date of a report.
        is_filled = is_first & ~np.roll(is_update, -1) & ~is_month_end[date_codes[rows]]
        rows = rows[is_update & ~is_filled]
        codes = date_codes[rows]
        at_end, at_start, months = (
            is_month_end[codes],
            is_quarter_start[codes],
            closed_months[codes],
        )
        gaps = np.where(mark_run_starts(symbols[rows])[1:], -1, np.diff(months))
        is_bound = at_end & (months % 3 == 2)
        # Fiscal quarters may end in any month, and a quarter may be stamped with its first day.
        is_pair = (gaps == 3) & ((at_end[1:] & at_end[:-1]) | (at_start[1:] & at_start[:-1]))
        is_bound[1:] |= is_pair
        is_bound[:-1] |= is_pair
        if is_bound.sum() > _MIN_PERIOD_SHARE * len(rows):
            return True
    return False


def _find_closed_months(days: Times, bar_days: Times) -> tuple[Indices, Mask]:
    """Return the month whose end is nearest to each day, from 1970, and whether the day ends it."""
    months = (days - 14 * _ONE_DAY).astype("datetime64[M]")
    next_month = floor_to_days(months + np.timedelta64(1, "M"))
    # Outside the calendar of the prices, the last weekday of a month may be a holiday.
    is_covered = (days >= bar_days[0]) & (days < bar_days[-1])
    next_bar = bar_days[np.searchsorted(bar_days, days, "right").clip(max=len(bar_days) - 1)]
    next_day = np.where(is_covered, next_bar, np.busday_offset(days, 2, roll="backward"))
    is_fiscal = ~np.is_busday(days) & (abs(next_month - _ONE_DAY - days) <= _MAX_FISCAL_OFFSET)
    is_end = ((days < next_month) & (next_day >= next_month)) | is_fiscal
    return months.astype(np.intp), is_end


def audit_duplicates(
    table: Rows,
    table_name: str,
    repeats: tuple[Indices, Indices],
    values: Mapping[str, Column],
    holdout_start: np.datetime64,
    log: LoadLog,
) -> None:
    """Raise for a conflict on a development date. One on a holdout date blocks the holdout.

    `repeats` has the rows that repeat a key, and the preceding row of each with that key.
    """
    (later, earlier), development = repeats, table.mark_before(holdout_start)
    for name, column in values.items():
        cells = column.codes if is_categorical(column) else column
        conflicts = later[~np.isclose(cells[later], cells[earlier], equal_nan=True)]
        for window, indices in split_by_window(conflicts, development):
            message = (
                f"The side table {table_name} has conflicting duplicates: two values of "
                f"'{name}' for {_format_key(table, table.sort_indices(indices)[0])}. Keep one."
            )
            if table.times[0] == UNDATED:
                message += " Or give each row the date on which it was public, as ann_date."
            if window == "development":
                raise DataError(message)
            log.add_finding("conflicting_duplicates", message, window, blocking=True)


def _format_key(table: Rows, row: int) -> str:
    return table.format_row(row).removesuffix(" on 1800-01-01")
