"""Resample intraday bars to longer bars, each labelled with its end time."""

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.market.books import sessions
from goant.market.findings import LoadLog
from goant.market.rows import Rows, Times, floor_to_days, is_book_bars, mark_run_starts
from goant.market.rules_schema import MarketName


def resample_rows(
    rows: Rows,
    bar: str,
    holdout_start: np.datetime64,
    intraday: bool,
    market: MarketName,
    log: LoadLog,
) -> Rows:
    length = sessions.parse_bar_length(bar)
    steps = np.diff(rows.times[rows.times < holdout_start]).astype(np.int64)
    source_length = int(np.median(steps)) if intraday else sessions.DAY
    if length == source_length:
        return rows
    source_bar = f"{pd.Timedelta(source_length).total_seconds():g}s" if intraday else "1d"
    if is_book_bars(rows.columns):
        raise SettingsError(
            f"These book bars are {source_bar} long. For --bar {bar}, use the snapshots."
        )
    if length % source_length and length != sessions.DAY:
        raise SettingsError(f"--bar {bar} is not a multiple of the source bars of {source_bar}.")
    log.add_conversion(f"bars of {source_bar} merged into {bar}")
    return merge_bars(rows, length, market)


def merge_bars(rows: Rows, length: int, market: MarketName) -> Rows:
    """Merge sorted rows into bars of `length` nanoseconds. Other columns keep their last value."""
    times, mapping = np.unique(_compute_bar_ends(rows.times, length, market), return_inverse=True)
    time_codes = mapping.astype(np.int32)[rows.time_codes]
    first_rows = np.flatnonzero(mark_run_starts(time_codes) | rows.symbol_starts)
    last_rows = np.append(first_rows[1:], len(rows)) - 1
    columns = {name: column[last_rows] for name, column in rows.columns.items()}
    columns["open"] = rows["open"][first_rows]
    columns["high"] = np.maximum.reduceat(rows["high"], first_rows)
    columns["low"] = np.minimum.reduceat(rows["low"], first_rows)
    for name in {"volume", "amount", "turnover"} & columns.keys():
        columns[name] = np.add.reduceat(rows[name], first_rows, dtype=np.float64)
    if "vwap" in rows:
        amount = np.add.reduceat(rows["vwap"] * rows["volume"], first_rows, dtype=np.float64)
        columns["vwap"] = amount / columns["volume"]
    columns.pop("prev_close", None)
    return Rows(times, rows.symbols, time_codes[first_rows], rows.symbol_codes[first_rows], columns)


def _compute_bar_ends(times: Times, length: int, market: MarketName) -> Times:
    """Bars are aligned to the open of each session, and the last one ends at its close."""
    midnights = floor_to_days(times).astype("datetime64[ns]")
    if length == sessions.DAY:
        return midnights
    offsets = (times - midnights).astype(np.int64)
    hours = sessions.SESSIONS[sessions.A_SHARE_HOURS if market == "cn" else sessions.ALL_DAY_HOURS]
    opens, _, closes = hours[(offsets >= hours[1, 0]).astype(np.intp)].T
    bar_numbers = np.maximum(-((opens - offsets) // length), 1)
    ends = np.maximum(np.minimum(opens + bar_numbers * length, closes), offsets)
    return midnights + ends.astype("timedelta64[ns]")
