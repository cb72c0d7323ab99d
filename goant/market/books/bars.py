"""Aggregate order-book snapshots into bars in one streaming pass.

1. Open the sources (`sources`) and convert their batches to the canonical form (`reader`).
2. Run the batches through the kernels, which hold one open bar per symbol (`builder`).
3. Restart if the rows need sorting (`sorting`), a column is an undeclared running total, or
   numeric symbols are A-share codes without their leading zeros.
4. Forward-fill the bars that have no snapshot, and assemble the table (`table`).
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.books.log import BookLog
from goant.market.books.reader import MISSING_DATE_MESSAGE, PLACEHOLDER_DAY, SnapshotReader
from goant.market.books.sessions import ALL_DAY_HOURS, DAY, DEFAULT_BAR, parse_bar_length
from goant.market.books.snapshots import SnapshotBatch
from goant.market.books.sorting import sort_by_time
from goant.market.books.sources import BatchStream, BookSource, open_streams
from goant.market.books.table import BarSink, build_bar_table
from goant.market.findings import format_examples
from goant.market.settings import DataSettings
from goant.market.symbols import are_a_shares

if TYPE_CHECKING:
    from goant.market.books.builder import BarBuilder

_PREFETCH_BATCHES = 4


@dataclass(frozen=True, eq=False)
class BookBars:
    """Bars with unadjusted prices, and a record of their conversion.

    Attributes:
        table: Sorted by `symbol` and `time`, which is the bar's end, or the date for daily bars.
            Has the mid's open, high, low and close; `volume`, `amount`, `vwap` and `adj_factor`
            where the source allows; the fields in `fields.FIELD_UNITS`; and the trading columns.
        layouts: The vendor layouts that were detected.
        mapped_columns: The canonical names of the `--column` entries that matched.
        log: Counts and warnings, for any range of dates.
    """

    table: pd.DataFrame
    bar: str
    intraday: bool
    layouts: tuple[str, ...]
    mapped_columns: frozenset[str]
    log: BookLog

    @property
    def set_aside(self) -> dict[str, int]:
        """The number of rejected snapshots by cause, on all dates."""
        return dict(self.log.get_notes().set_aside)


class AggregatedBooks(NamedTuple):
    """The bars that have a snapshot. `columns["symbol"]` indexes `symbols`. See `BookBars`."""

    columns: dict[str, NDArray[Any]]
    symbols: list[str]
    bar: str
    is_simulated: bool
    layouts: tuple[str, ...]
    mapped_columns: frozenset[str]
    log: BookLog


def book_bars(
    source: BookSource, bar: str | None = None, *, settings: DataSettings | None = None
) -> BookBars:
    """Aggregate order-book snapshots into bars.

    Args:
        source: A file, a directory or a DataFrame, or a sequence of them.
        bar: The bar length, from `3s` to `1d`. Defaults to `settings.bar`, then to `1min`.
        settings: The column map, text encoding, date format and market. The market sets the
            trading hours; without one, Chinese stock codes get A-share hours.

    Raises:
        DataError: The source is unreadable, is not an order book, or has no valid snapshot.
        SettingsError: `bar` is invalid.
    """
    books = aggregate_books(source, bar, settings or DataSettings())
    table = build_bar_table(books.columns, books.symbols)
    if books.is_simulated:
        table["simulated"] = True
    if "vwap" in table:
        _drop_implausible_vwap(table, books.log)
    intraday = parse_bar_length(books.bar) < DAY
    return BookBars(table, books.bar, intraday, books.layouts, books.mapped_columns, books.log)


def aggregate_books(
    source: BookSource, bar: str | None, settings: DataSettings, sink: BarSink | None = None
) -> AggregatedBooks:
    """Run steps 1 to 3 of `book_bars`. With a `sink`, the bars go there and `columns` is empty."""
    bar = bar or settings.bar or DEFAULT_BAR
    bar_length = parse_bar_length(bar)
    results = list(open_streams(source, settings))
    streams = [stream for stream in results if isinstance(stream, BatchStream)]
    skipped = format_examples([str(e).split(". ")[0] for e in results if isinstance(e, DataError)])
    if not streams:
        raise DataError(f"The source contains no order book. {skipped}".strip())
    reader, builder = _aggregate_streams(streams, bar_length, settings, sink)

    status_counts = builder.status_counts + reader.missing_key_counts
    log = BookLog(f"({builder.schema}) to {bar} bars", status_counts)
    _require_valid_snapshots(streams[0].name, reader, builder, log)
    for name in sorted(builder.schema.cumulative_fields - reader.schema.cumulative_fields):
        message = f"Column {name} never decreases within a day, so it was read as a running total."
        log.format_warnings.append(message)
    if reader.is_undated:
        message = MISSING_DATE_MESSAGE.format(streams[0].name)
        log.format_warnings.append(f"{message} Using the placeholder date {PLACEHOLDER_DAY}.")
    if skipped:
        log.format_warnings.append(f"Skipped files without data: {skipped.rstrip('.')}.")

    vendors = (s.vendor or layout.vendor for s, layout in zip(streams, reader.layouts, strict=True))
    renamings = (renaming for layout in reader.layouts for renaming in layout.renamings.values())
    return AggregatedBooks(
        columns=builder.finish_columns(),
        symbols=list(reader.symbol_codes),
        bar=bar,
        is_simulated=reader.is_simulated,
        layouts=tuple(dict.fromkeys(f"{name} order book" for name in vendors)),
        mapped_columns=frozenset(renaming.canonical_name for renaming in renamings),
        log=log,
    )


def _aggregate_streams(
    streams: Sequence[BatchStream], bar_length: int, settings: DataSettings, sink: BarSink | None
) -> tuple[SnapshotReader, BarBuilder]:
    # Imported here so that reading bars does not load Numba.
    from goant.market.books.builder import BarBuilder, OutOfOrderError

    needs_sorting = False
    detected_totals: frozenset[str] = frozenset()
    while True:
        reader = SnapshotReader(streams, settings)
        cumulative_fields = reader.schema.cumulative_fields | detected_totals
        schema = reader.schema._replace(cumulative_fields=cumulative_fields)
        builder, batches = BarBuilder(schema, bar_length, sink), reader.read_batches()
        if needs_sorting:
            batches = sort_by_time(batches, schema)
        try:
            with closing(_prefetch_batches(batches)) as prefetched:
                for batch in prefetched:
                    builder.add_batch(batch, reader.trading_hours)
                    if builder.detect_running_totals(min_increases=1000):
                        break
        except OutOfOrderError:
            if reader.is_undated:  # it may span several days, which sorting would interleave
                raise DataError(MISSING_DATE_MESSAGE.format(streams[0].name)) from None
            needs_sorting = True
            builder.discard_bars()
            continue
        if new_totals := builder.detect_running_totals(min_increases=10):
            detected_totals |= new_totals
        elif settings.market is None and _has_undetected_a_shares(reader):
            settings = settings.model_copy(update={"market": "cn"})
        else:
            return reader, builder
        builder.discard_bars()


def _require_valid_snapshots(
    source_name: str, reader: SnapshotReader, builder: BarBuilder, log: BookLog
) -> None:
    if builder.status_counts and not reader.has_time_of_day:
        raise DataError(f"{source_name} has dates but no times of day. Use --column time=SOURCE.")
    rejected = log.get_notes().set_aside
    if rejected.total() == log.status_counts.total():
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in rejected.most_common())
        hint = " Times must be in exchange time; --market plain accepts any time of day."
        raise DataError(
            f"{source_name} has no valid snapshot ({causes or 'no rows'})."
            + hint * ("outside continuous trading" in rejected)
        )


def _has_undetected_a_shares(reader: SnapshotReader) -> bool:
    """Whether numeric symbols among A-share codes, such as 2415 or 510300, got all-day hours."""
    symbols = reader.symbol_codes
    unmatched = [name for name in symbols if reader.trading_hours[symbols[name]] == ALL_DAY_HOURS]
    if len(unmatched) in (0, len(symbols)) or not all(map(str.isdigit, unmatched)):
        return False
    return are_a_shares([name.zfill(6) for name in symbols])


def _prefetch_batches(batches: Iterator[SnapshotBatch]) -> Generator[SnapshotBatch]:
    """Yield `batches`, reading ahead on a second thread while the kernels run."""
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, batches, None) for _ in range(_PREFETCH_BATCHES))
        while (batch := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, batches, None))
            yield batch


def _drop_implausible_vwap(table: pd.DataFrame, log: BookLog) -> None:
    """Check only the first day with trades, so that later days cannot change the columns."""
    traded = table.loc[(table["volume"] > 0) & (table["amount"] > 0), ["time", "vwap", "close"]]
    if traded.empty:
        return
    midnight = traded["time"].min().normalize()
    first_day = traded[traded["time"] < midnight + pd.Timedelta(days=1)]
    ratio = float((first_day["vwap"] / first_day["close"]).median())
    if not 0.5 < ratio < 2:
        del table["vwap"]
        message = (
            f"amount / volume is {ratio:.3g} times the price, so vwap was dropped. volume is "
            "probably in lots or contracts. If sizes are too, costs are overstated: use shares."
        )
        log.dated_warnings.append((midnight.value // DAY, message))
