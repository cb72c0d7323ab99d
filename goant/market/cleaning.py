"""Select the rows that are valid bars, and count the others by cause.

1. Split the calendar into development and holdout (`find_holdout_start`).
2. Sort by symbol and time; merge identical duplicates and drop conflicting ones.
3. Drop the rows that are gaps: suspended, without trades or without a positive price.
4. Drop stray dates, on which almost no symbol has a row.

The treatment of a development row never depends on a holdout row.
"""

from dataclasses import replace
from datetime import date
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.adjustment import EVENT_COLUMNS
from goant.market.findings import LoadLog, format_examples, split_by_window
from goant.market.reading.headings import normalize_heading
from goant.market.reading.vendors import DISTRIBUTION_KEY
from goant.market.rows import (
    PRICE_FIELDS,
    Indices,
    Mask,
    Rows,
    floor_to_days,
    format_time,
    is_book_bars,
    is_categorical,
    mark_run_starts,
    remap_codes,
)
from goant.market.symbols import has_lost_leading_zeros

# A date is stray if its row count is at most this share of the median count on either side.
MAX_STRAY_SHARE = 0.2
STRAY_WINDOW_BARS = 20
_TEMPLATES = {
    "conflicting_duplicates": "Conflicting duplicates in {rows}: they share a symbol and a date "
    "but differ in their values, as for {example}. Keep one row of each, or leave the symbol out "
    "with --exclude.",
    "negative_prices": "Negative prices in {rows}, such as {example}. Dividends were subtracted "
    "from earlier prices (subtractive forward adjustment, qfq), which makes every return wrong. "
    "Export unadjusted prices, with an adj_factor or the previous close.",
}


def find_holdout_start(rows: Rows, holdout_from: date | None) -> np.datetime64:
    """Return the midnight of `holdout_from`, or of the start of the last 25% of the dates."""
    if holdout_from is not None:
        return np.datetime64(min(max(holdout_from, date(1700, 1, 1)), date(2200, 1, 1)), "ns")
    return find_default_split(rows, count_valid_bars(rows))


def count_valid_bars(rows: Rows) -> NDArray[np.intp]:
    """Count the rows of each time that are not gaps."""
    gaps = _mark_gaps(rows, np.ones(len(rows), bool))
    del gaps["negative price"]
    return rows.count_by_time(~reduce(np.logical_or, gaps.values()))


def find_default_split(rows: Rows, counts: NDArray[np.intp]) -> np.datetime64:
    """Return the start of the last 25% of the dates, given `count_valid_bars`."""
    is_valid = (counts > 0) & ~_mark_stray_times(rows, counts, len(counts))
    days = np.unique(floor_to_days(rows.times[is_valid]))
    day_after_end = floor_to_days(rows.times)[-1] + np.timedelta64(1, "D")
    first_day = days[len(days) * 3 // 4] if len(days) >= 4 else day_after_end
    return first_day.astype("datetime64[ns]")


def clean_rows(rows: Rows, holdout_start: np.datetime64, intraday: bool, log: LoadLog) -> Rows:
    """Return the valid bars, sorted by symbol and time. This overwrites the arrays of `rows`."""
    if not intraday:
        rows = rows.assign_times(floor_to_days(rows.times))
    development = rows.mark_before(holdout_start)
    rows = _restore_leading_zeros(rows, development)
    if "volume" in rows and not np.any((rows["volume"] > 0) & development):
        rows = rows.assign_columns(volume=np.full(len(rows), np.nan, np.float32))
    order, repeated = compute_sort_order(rows)
    valid = np.ones(len(rows), bool)

    def drop_rows(cause: str, mask: Mask) -> None:
        if mask.any():
            log.count_set_aside(cause, development[mask & valid])
            valid[mask] = False

    def report_problem(kind: str, mask: Mask) -> None:
        for _, indices in split_by_window(np.flatnonzero(mask), development):
            template = _TEMPLATES[kind]
            if kind == "conflicting_duplicates":
                template += _describe_distinguishing_columns(rows, indices)
            log.add_row_findings(kind, rows, indices, development, template, blocking=True)

    if order is not None and repeated.any():
        copies, conflicts = mark_duplicates(rows, order, repeated)
        drop_rows("identical duplicate", copies)
        drop_rows("conflicting duplicate", conflicts)
        report_problem("conflicting_duplicates", conflicts)
    is_distinct = valid.copy()
    gaps = _mark_gaps(rows, development)
    report_problem("negative_prices", gaps["negative price"])
    for cause, mask in gaps.items():
        drop_rows(cause, mask)

    counts = rows.count_by_time(valid)
    stray = _mark_stray_times(rows, counts, len(counts))
    development_bar_count = int(np.searchsorted(rows.times, holdout_start))
    stray[:development_bar_count] = _mark_stray_times(rows, counts, development_bar_count)
    if stray.any():
        drop_rows("stray date", stray[rows.time_codes])
    for window, codes in split_by_window(np.flatnonzero(stray), rows.times < holdout_start):
        dates = format_examples([format_time(time) for time in rows.times[codes]])
        message = f"Stray dates, on which almost no symbol trades, were dropped: {dates}."
        log.add_finding("stray_dates", message, window)
    if not valid.any():
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in (+log.set_aside).items())
        message = f"No row of the data is a usable bar ({causes})."
        raise DataError(log.get_development_problem() or message)
    rows = _carry_events(rows, order, is_distinct, valid)
    if order is not None:
        return rows.take_in_place(order if valid.all() else order[valid[order]])
    is_compact = valid.all() and counts.all() and len(rows.symbol_offsets) > len(rows.symbols)
    return rows if is_compact else rows.take_in_place(np.flatnonzero(valid))


def _restore_leading_zeros(rows: Rows, development: Mask) -> Rows:
    if not any(symbol.isdigit() and len(symbol) < 6 for symbol in rows.symbols):
        return rows
    if not has_lost_leading_zeros(rows.list_symbols(development)):
        return rows
    padded = [symbol.zfill(6) if symbol.isdigit() else symbol for symbol in rows.symbols]
    symbols, mapping = np.unique(padded, return_inverse=True)
    symbol_codes = remap_codes(rows.symbol_codes, mapping)
    return replace(rows, symbols=tuple(symbols.tolist()), symbol_codes=symbol_codes)


def compute_sort_order(rows: Rows) -> tuple[Indices | None, Mask]:
    """Return the sort order (None if already sorted) and the sorted rows that repeat a key."""
    cell_count = len(rows.symbols) * len(rows.times)
    key_type = np.int32 if cell_count < 2**31 else np.int64
    keys = np.multiply(rows.symbol_codes, len(rows.times), dtype=key_type)
    keys += rows.time_codes
    no_repeats = np.zeros(len(rows), bool)
    if np.all(keys[1:] > keys[:-1]):
        return None, no_repeats
    if cell_count <= 4 * len(rows):
        # A pigeonhole sort takes linear time.
        slots = np.full(cell_count, -1, np.int32)
        slots[keys] = np.arange(len(rows), dtype=np.int32)
        order = slots[slots >= 0].astype(np.intp)
        if len(order) == len(rows):
            return order, no_repeats
    order = np.argsort(keys, kind="stable")
    return order, ~mark_run_starts(keys[order])


def mark_duplicates(rows: Rows, order: Indices, repeated: Mask) -> tuple[Mask, Mask]:
    """Return the copies of an earlier row, and the rows whose key has conflicting values."""
    positions = np.flatnonzero(repeated)
    later, earlier = order[positions], order[positions - 1]
    differs = np.zeros(len(positions), bool)
    for name, column in rows.columns.items():
        if DISTRIBUTION_KEY.fullmatch(normalize_heading(name)):
            continue
        values = column.codes if is_categorical(column) else column
        # Overlapping exports may round one number differently.
        differs |= ~np.isclose(values[later], values[earlier], rtol=1e-6, atol=0, equal_nan=True)
    key_ids = np.cumsum(~repeated)
    conflicts, copies = np.zeros((2, len(rows)), bool)
    conflicts[order] = np.isin(key_ids, key_ids[positions[differs]])
    copies[later] = ~conflicts[later]
    return copies, conflicts


def _describe_distinguishing_columns(rows: Rows, conflicts: Indices) -> str:
    """Name the text columns in which the first two conflicting rows differ."""
    first, second = rows.sort_indices(conflicts)[:2]
    differences = [
        f"{name} ({column[first]}, {column[second]})".replace("{", "{{").replace("}", "}}")
        for name, column in rows.columns.items()
        if is_categorical(column) and column.codes[first] != column.codes[second]
    ]
    if not differences:
        return ""
    return f" They differ in {format_examples(differences)}, so they may be different securities."


def _carry_events(rows: Rows, order: Indices | None, is_distinct: Mask, valid: Mask) -> Rows:
    """Move the split of a dropped row, such as one without trades, to the symbol's next bar."""
    for name in rows.columns.keys() & EVENT_COLUMNS:
        values = np.where(rows[name] > 0, rows[name], 1)
        order = np.arange(len(rows)) if order is None else order
        events = np.flatnonzero(((values != 1) & is_distinct & ~valid)[order])
        bars = np.flatnonzero(valid[order])
        events = events[events < bars[-1]]
        sources, targets = order[events], order[bars[np.searchsorted(bars, events)]]
        is_same_symbol = rows.symbol_codes[sources] == rows.symbol_codes[targets]
        np.multiply.at(values, targets[is_same_symbol], values[sources[is_same_symbol]])
        rows = rows.assign_columns(**{name: values})
    return rows


def _mark_gaps(rows: Rows, development: Mask) -> dict[str, Mask]:
    negative = reduce(np.logical_or, (rows[name] < 0 for name in PRICE_FIELDS if name in rows))
    gaps = {"negative price": negative}
    if negative.any():
        # CRSP signs the midpoint of the quotes on a day without a closing trade.
        has_no_trades = ~(rows["volume"] > 0) if "volume" in rows else False
        is_quote = (rows["close"] < 0) & (~(rows["low"] <= 0) | has_no_trades)
        gaps = {"quote midpoint": is_quote, "negative price": negative & ~is_quote}
    if "suspended" in rows:
        gaps["suspended"] = rows["suspended"] == 1
    elif "trade_status" in rows:
        gaps["suspended"] = rows["trade_status"] == 0
    # An order book has quotes, and therefore a price, in a bar without trades.
    has_trades = "volume" in rows and not is_book_bars(rows.columns)
    if has_trades and np.any(development & (rows["volume"] > 0)):
        gaps["zero volume"] = rows["volume"] <= 0
    return gaps | {"no price": ~((rows["close"] > 0) | negative)}


def _mark_stray_times(rows: Rows, counts: NDArray[np.intp], bar_count: int) -> Mask:
    """Mark those of the first `bar_count` times that are sparse, or lie on a sparse day."""
    times, counts = rows.times[:bar_count], counts[:bar_count]
    stray = np.zeros(len(times), bool)
    traded = counts > 0
    if traded.any() and not is_book_bars(rows.columns):
        day_starts = mark_run_starts(floor_to_days(times[traded]))
        sparse_days = _mark_sparse(np.maximum.reduceat(counts[traded], np.flatnonzero(day_starts)))
        stray[traded] = _mark_sparse(counts[traded]) | sparse_days[np.cumsum(day_starts) - 1]
    return stray


def _mark_sparse(counts: NDArray[np.intp]) -> Mask:
    median_before, reversed_median_after = (
        pd.Series(values).rolling(STRAY_WINDOW_BARS, 1).median().shift().to_numpy()
        for values in (counts, counts[::-1])
    )
    return counts <= MAX_STRAY_SHARE * np.fmin(median_before, reversed_median_after[::-1])
