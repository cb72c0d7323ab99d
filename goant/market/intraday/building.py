"""Convert an intraday source to one file per day. Memory holds one chunk or one day at a time.

1. Read bars in chunks (`chunks`), or aggregate snapshots to bars (`books`), and partition the rows
   by day (`partitions`).
2. For each day: clean the rows, stamp them at their end, merge them to `--bar`, and write the
   day's file (`days`).
3. Write each stock-day's daily bar and checksum, and the manifest.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from goant.errors import DataError
from goant.market.books import is_book
from goant.market.books.bars import aggregate_books
from goant.market.books.fields import MINED_FIELDS
from goant.market.books.sessions import DAY, parse_bar_length
from goant.market.books.table import build_bar_table
from goant.market.columns import CONTRACT_FIELDS
from goant.market.findings import LoadLog
from goant.market.inference import infer_market
from goant.market.intraday import days
from goant.market.intraday.chunks import iter_bar_chunks
from goant.market.intraday.manifest import CHECKSUMS_NAME, DAILY_BARS_NAME, Manifest, StoredDay
from goant.market.intraday.partitions import DayPartitions
from goant.market.memory import require_memory
from goant.market.resampling import merge_bars, resample_rows
from goant.market.rows import Column, Rows, is_categorical, is_numeric
from goant.market.rules_schema import load_market_rules
from goant.market.schedules import compute_bar_length
from goant.market.settings import DataSettings
from goant.market.stamps import compute_end_times, restamp_rows
from goant.market.symbols import get_symbol_key

# The first days decide how bars are stamped, so that appended days change no stored day.
_SAMPLE_DAY_COUNT = 5
# A day's values exist as Arrow, pandas and sorted arrays at once.
_DAY_BYTES_PER_VALUE = 20
_END_OF_TIME = np.datetime64("2200-01-01", "ns")


@np.errstate(all="ignore")
def build_store(paths: Sequence[Path], settings: DataSettings, directory: Path) -> Manifest:
    """Fill the empty `directory` from the files `paths`, and return its manifest.

    Raises:
        DataError: If the source is unreadable, has no intraday bars, or has a day too large to fit.
    """
    partitions, log = DayPartitions(directory), LoadLog()
    has_books = is_book(paths, settings)
    read_days = _read_book_days if has_books else _read_bar_days
    declared_names = (spec.rpartition(":")[0] for spec in settings.fields)
    hashed_names = {*CONTRACT_FIELDS, *MINED_FIELDS, *declared_names}
    stored_days, daily_frames, checksums = [], [], []
    for day, rows, set_aside in read_days(paths, settings, partitions, log):
        date, file = np.datetime64(day, "D").item(), None
        if rows is not None and len(rows):
            grid_bytes = 8 * len(rows.times) * len(rows.symbols)
            require_memory(grid_bytes, f"A day of {len(rows.times):,} intraday times")
            file = days.write_day(rows, directory / f"{date}.f32")
            checksums.append(days.compute_checksums(rows, hashed_names))
            daily = merge_bars(rows, DAY, "plain")
            keys = {"date": daily.times[0], "symbol": daily.symbols}
            daily_frames.append(pd.DataFrame({**keys, **_select_daily_columns(daily, has_books)}))
        bar_count = 0 if rows is None else len(rows)
        stored_days.append(StoredDay(day=date, file=file, row_count=bar_count, set_aside=set_aside))
    if not any(day.file and day.row_count > day.file.symbol_count for day in stored_days):
        cause = "one bar a day" if daily_frames else "no valid bar"
        raise DataError(f"--intraday needs intraday bars or order books; {paths[0]} has {cause}.")
    pd.concat(daily_frames).to_parquet(directory / DAILY_BARS_NAME, index=False)
    np.save(directory / CHECKSUMS_NAME, np.concatenate(checksums))
    pa.default_memory_pool().release_unused()
    return Manifest(
        days=tuple(stored_days),
        has_books=has_books,
        layouts=tuple(log.layouts),
        conversions=tuple(log.conversions),
        mapped_columns=frozenset(log.mapped_columns),
        warnings=tuple(finding.message for finding in log.findings),
    )


# Each day's number, its clean rows, and its dropped counts by cause.
type _Days = Iterator[tuple[int, Rows | None, Counter[str]]]


def _read_bar_days(
    paths: Sequence[Path], settings: DataSettings, partitions: DayPartitions, log: LoadLog
) -> _Days:
    # The first spelling of a symbol stands for all of them.
    codes: dict[str, tuple[int, str]] = {}
    for chunk in iter_bar_chunks(paths, settings, log):
        entries = (codes.setdefault(get_symbol_key(s), (len(codes), s)) for s in chunk.symbols)
        symbol_codes = np.array([code for code, _ in entries], np.int32)[chunk.symbol_codes]
        times = chunk.times.astype("datetime64[ns]").view(np.int64)[chunk.time_codes]
        columns = {name: _narrow_column(values) for name, values in chunk.columns.items()}
        partitions.append_columns({**columns, "time": times, "symbol": symbol_codes})
    partitions.flush_buffer()
    symbols = np.array([symbol for _, symbol in codes.values()], object)
    convert_times = _fit_time_conversion(partitions, tuple(symbols), settings, log)
    for day, table in _pop_days(partitions):
        rows, set_aside = days.clean_day(days.convert_day_frame(table.to_pandas(), symbols))
        yield day, convert_times(rows) if len(rows) else None, set_aside


def _read_book_days(
    paths: Sequence[Path], settings: DataSettings, partitions: DayPartitions, log: LoadLog
) -> _Days:
    books = aggregate_books(paths, None, settings, partitions)
    partitions.flush_buffer()
    log.layouts += books.layouts
    log.mapped_columns |= books.mapped_columns
    log.add_conversion(f"snapshots {books.log.conversion}")
    for warning in books.log.format_warnings:
        log.add_finding("book", warning)
    rejected: dict[int, Counter[str]] = {}
    for (day, status), count in books.log.status_counts.items():
        if status != "valid":
            rejected.setdefault(day, Counter())[status] += count
    for day, table in _pop_days(partitions):
        columns = {name: table[name].to_numpy() for name in table.schema.names}
        frame = build_bar_table(columns, books.symbols)
        symbols = frame["symbol"].cat.categories.to_numpy(object)
        frame = frame.assign(time=frame["time"].astype(np.int64), symbol=frame["symbol"].cat.codes)
        rows, set_aside = days.clean_day(days.convert_day_frame(frame, symbols))
        yield day, rows, set_aside + rejected.get(day, Counter())


def _pop_days(partitions: DayPartitions) -> Iterator[tuple[int, pa.Table]]:
    """Yield the days in order, after checking that the largest fits in memory."""
    for index, day in enumerate(sorted(partitions.row_counts)):
        if not index:
            row_count = max(partitions.row_counts.values())
            required_bytes = _DAY_BYTES_PER_VALUE * row_count * partitions.column_count
            require_memory(required_bytes, f"A day of {row_count:,} intraday bars")
        table = partitions.read_day(day)
        partitions.remove_day(day)
        yield day, table


def _fit_time_conversion(
    partitions: DayPartitions, symbols: tuple[str, ...], settings: DataSettings, log: LoadLog
) -> Callable[[Rows], Rows]:
    """Return the function that stamps a day's clean rows at their end, and applies `--bar`."""
    sample_days = sorted(partitions.row_counts)[:_SAMPLE_DAY_COUNT]
    day_times = [partitions.read_day(day)["time"].unique().to_numpy() for day in sample_days]
    times = np.sort(np.concatenate(day_times)).view("datetime64[ns]")
    if len(times) == len(sample_days):
        return lambda rows: rows
    codes, prices = np.arange(len(symbols), dtype=np.int32), np.ones(len(symbols))
    sample = Rows(times, symbols, 0 * codes, codes, dict.fromkeys(("open", "high", "low"), prices))
    is_start_stamped = restamp_rows(sample, _END_OF_TIME, settings, log) is not sample
    market = load_market_rules(infer_market(settings, symbols, times)).base
    length = parse_bar_length(settings.bar) if settings.bar else None
    if settings.bar and length != compute_bar_length(times):
        resample_rows(sample, settings.bar, _END_OF_TIME, True, market, log)  # validates `bar`
    else:
        length = None

    def convert_times(rows: Rows) -> Rows:
        if is_start_stamped:
            rows = rows.assign_times(compute_end_times(rows.times, times))
        return merge_bars(rows, length, market) if length else rows

    return convert_times


def _narrow_column(values: Column) -> Column:
    """Use one type per kind of column, so that chunks concatenate."""
    if is_categorical(values):
        return pa.array(values).cast(pa.dictionary(pa.int32(), pa.string()))
    return values.astype(np.float32, copy=False) if is_numeric(values) else values


def _select_daily_columns(daily: Rows, has_books: bool) -> dict[str, Column]:
    """The book reader derives the daily fields of order books, so only their bar is kept."""
    return {n: c for n, c in daily.columns.items() if not has_books or n in CONTRACT_FIELDS}
