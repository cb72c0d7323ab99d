"""Select the rows that belong to stocks, and check that each symbol is one stock."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.findings import LoadLog, format_count, format_examples, split_by_window
from goant.market.reading.headings import normalize_heading
from goant.market.reading.text import NOT_A_DATA_ROW
from goant.market.rows import Mask, Rows, is_categorical
from goant.market.settings import DataSettings
from goant.market.symbols import get_symbol_key, mark_other_instruments

_TOTAL_LABELS = ("total", "totals")
_SERIES_KEYS = ("series", "sctysrs")
# The NSE moves a stock between these series. Others are bonds, warrants and special windows.
_EQUITY_SERIES = ("eq", "be", "bz", "sm", "st", "sz")
# These ids outlive a ticker, but may be missing or absent from side tables, so they are audited
# and not used. A change counts after a step of more bars than this, since some change at a split.
_MAX_STEPS_BY_ID_KEY = dict.fromkeys(("isin", "cusip", "sedol"), 2) | dict.fromkeys(
    ("figi", "compositefigi", "gvkey", "securityid", "secid", "sid", "assetid", "conid"), 0
)


def select_stocks(rows: Rows, settings: DataSettings, log: LoadLog) -> Rows:
    """Drop totals, excluded symbols and other instruments. This overwrites the arrays of `rows`."""
    is_dropped = None
    for cause, mask in _iter_dropped_rows(rows, settings, log):
        mask = mask if is_dropped is None else mask & ~is_dropped
        log.defer_set_aside(cause, rows.times[rows.time_codes[mask]])
        is_dropped = mask if is_dropped is None else is_dropped | mask
    if is_dropped is None:
        return rows
    if is_dropped.all():
        raise DataError(f"exclude={', '.join(settings.exclude)} leaves no symbol.")
    return rows.take_in_place(np.flatnonzero(~is_dropped))


def _iter_dropped_rows(
    rows: Rows, settings: DataSettings, log: LoadLog
) -> Iterator[tuple[str, Mask]]:
    for code, symbol in enumerate(rows.symbols):
        if symbol.lower() in _TOTAL_LABELS and _is_total(rows, mask := rows.symbol_codes == code):
            yield NOT_A_DATA_ROW, mask
    if names := [name.strip() for item in settings.exclude for name in item.split(",")]:
        keys = list(map(get_symbol_key, rows.symbols))
        if absent := [name for name in names if name and get_symbol_key(name) not in keys]:
            log.add_finding("exclude", f"--exclude names no symbol: {format_examples(absent)}.")
        yield "excluded", np.isin(keys, list(map(get_symbol_key, names)))[rows.symbol_codes]
    if settings.instruments == "all":
        return
    if (is_other := mark_other_instruments(rows.symbols)).any():
        log.add_conversion("indices, funds and bonds are left out; --instruments all keeps them")
        yield "not a stock", is_other[rows.symbol_codes]
    for name, column in rows.columns.items():
        if normalize_heading(name) not in _SERIES_KEYS or not is_categorical(column):
            continue
        # The last element is for a row without a series, which is kept.
        series = np.array([*map(normalize_heading, column.categories), "be"])
        if "eq" in series:
            is_main, is_equity = (np.isin(series, s)[column.codes] for s in ("eq", _EQUITY_SERIES))
            cells = rows.symbol_codes.astype(np.int64) * len(rows.times) + rows.time_codes
            # A stock may trade in another equity series on a day that it trades in EQ.
            others = np.flatnonzero(is_equity & ~is_main)
            is_equity[others] = ~np.isin(cells[others], cells[is_main], kind="table")
            yield "other series", ~is_equity
    for name, column in rows.columns.items():
        # Indian funds trade in the series EQ, and their ISIN has its own prefix.
        if normalize_heading(name) == "isin" and is_categorical(column):
            is_fund = np.array([*(isin.startswith("INF") for isin in column.categories), False])
            if is_fund.any() and not is_fund[:-1].all():
                yield "not a stock", is_fund[column.codes]


def _is_total(rows: Rows, mask: Mask) -> bool:
    """A total has one row, no prices, or the summed volume of the other symbols."""
    if mask.all():
        return False
    if np.count_nonzero(mask) == 1 < len(rows.times) or not np.any(rows["close"][mask] > 0):
        return True
    volume = np.nan_to_num(rows.columns.get("volume", rows["close"]))
    sums = np.bincount(rows.time_codes, np.where(mask, 0, volume))
    return bool(np.isclose(sums[rows.time_codes[mask]], volume[mask], rtol=1e-4).mean() > 0.5)


def audit_security_ids(rows: Rows, development: Mask, log: LoadLog) -> None:
    """Report a symbol whose security id changes, and an id that passes to another symbol."""
    for name, column in rows.columns.items():
        if (max_step := _MAX_STEPS_BY_ID_KEY.get(normalize_heading(name))) is None:
            continue
        ids = np.where(column.codes < 0, np.nan, column.codes) if is_categorical(column) else column
        changes = 1 + np.flatnonzero((ids[1:] > ids[:-1]) | (ids[1:] < ids[:-1]))
        changes = changes[~rows.symbol_starts[changes]]
        gaps = rows.time_codes[changes] - rows.time_codes[changes - 1]
        for window, indices in split_by_window(changes[gaps > max_step], development):
            symbols = rows.list_symbols(indices)
            log.add_finding(
                "reused_symbols",
                f"{name} changes for {format_count(len(symbols), 'symbol')} "
                f"({format_examples(symbols)}), so a symbol may join two companies. To identify "
                f"stocks by {name}, pass --column symbol={name}; if each symbol is one company, "
                "--trust-prices.",
                window,
                blocking=True,
            )
        # A symbol ends within its first window, so that no holdout row affects a finding.
        first_rows, counts = rows.symbol_offsets[:-1], rows.count_by_symbol(development)
        last_rows = np.where(counts > 0, first_rows + counts, rows.symbol_offsets[1:]) - 1
        ends = pd.Series(rows.time_codes[last_rows]).groupby(ids[last_rows]).min()
        is_renamed = ends.reindex(ids[first_rows]).to_numpy() < rows.time_codes[first_rows]
        template = (
            f"A new symbol has the {name} of a former one in {{rows}}, such as {{example}}. To "
            f"keep one history for each stock, pass --column symbol={name}."
        )
        log.add_row_findings("renamed_symbols", rows, first_rows[is_renamed], development, template)
