"""Run the kernels over batches of snapshots, and collect the completed bars."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.market.books.fields import compute_bar_columns
from goant.market.books.kernels import aggregation, driver, state
from goant.market.books.kernels.metrics import METRIC_COUNT
from goant.market.books.kernels.state import BLOCK_ROWS, NEVER, Floats, Records
from goant.market.books.sessions import DAY
from goant.market.books.snapshots import QUANTITY_FIELDS, TRADE_FIELDS, BookSchema, SnapshotBatch
from goant.market.books.table import BarSink

_BARS_PER_FLUSH = 8000


class OutOfOrderError(Exception):
    """A symbol's snapshot times decreased."""


class BarBuilder:
    """Holds the completed bars, and one open bar and one book per symbol.

    With a `sink`, completed bars go there instead.
    """

    def __init__(self, schema: BookSchema, bar_length: int, sink: BarSink | None = None) -> None:
        self._sink = sink
        self.schema = schema
        self.status_counts: Counter[tuple[int, str]] = Counter()  # as in `BookLog`
        self._bar_length = bar_length
        self._is_cumulative = np.array([n in schema.cumulative_fields for n in QUANTITY_FIELDS])
        self._state = self._create_symbol_state(0, ())
        # Double buffering: the kernels fill one buffer while a thread converts the other.
        size = _BARS_PER_FLUSH + BLOCK_ROWS
        self._output, self._back_buffer = (
            driver.OutputBuffer(np.zeros(size, state.BAR), np.zeros((schema.level_count, 4, size)))
            for _ in range(2)
        )
        self._bar_count = 0
        self._executor = ThreadPoolExecutor(1)
        self._pending_flush: Future[None] = self._executor.submit(lambda: None)
        self._blocks: dict[np.dtype[Any], driver.BlockBuffers] = {}
        # A bytearray grows in place, whereas concatenating chunks would need a second copy.
        self._columns: dict[str, bytearray] = defaultdict(bytearray)
        self._dtypes: dict[str, np.dtype[Any]] = {}

    def detect_running_totals(self, min_increases: int) -> frozenset[str]:
        """Return the non-cumulative fields with `min_increases` or more and under 1% decreases."""
        counts = self._state.open_bars["change_counts"].sum(axis=0).tolist()
        return frozenset(
            name
            for name, (increases, decreases) in zip(QUANTITY_FIELDS, counts, strict=True)
            if increases >= min_increases and decreases < increases / 100
        )

    def add_batch(self, batch: SnapshotBatch, trading_hours: Sequence[int]) -> None:
        """Aggregate a non-empty batch. `trading_hours` is indexed by symbol code."""
        symbol_count = len(self._state.cursors)
        if new_hours := trading_hours[symbol_count:]:
            new_state = self._create_symbol_state(symbol_count, new_hours)
            pairs = zip(self._state, new_state, strict=True)
            self._state = driver.SymbolState(*map(np.concatenate, pairs))
        dtype = batch.book[0].dtype
        if dtype not in self._blocks:
            self._blocks[dtype] = _allocate_block(self.schema.level_count, dtype)
        first_day, last_day = int(batch.time.min()) // DAY, int(batch.time.max()) // DAY
        counts = np.zeros((last_day - first_day + 1, len(state.STATUS_NAMES)), np.int64)
        columns, start = _get_column_views(batch), 0
        while start < len(batch):
            start, self._bar_count = driver.process_batch(
                columns, start, self._blocks[dtype], self._state, self._bar_length,
                self._is_cumulative, self._output, self._bar_count, counts, first_day,
            )  # fmt: skip
            if start == driver.OUT_OF_ORDER:
                raise OutOfOrderError
            if self._bar_count > _BARS_PER_FLUSH:
                self._flush_output()
        for day, code in np.argwhere(counts).tolist():
            self.status_counts[first_day + day, state.STATUS_NAMES[code]] += int(counts[day, code])

    def finish_columns(self) -> dict[str, NDArray[Any]]:
        """Close the open bars, and return the unsorted columns of all bars with a snapshot."""
        self._flush_output()
        self._pending_flush.result()
        self._executor.shutdown()
        _, open_bars, books = self._state
        bars = np.empty_like(open_bars)
        bars = bars[: aggregation.emit_open_bars(open_bars, bars, self._bar_length == DAY)]
        self._append_bars(bars, books[bars["symbol"]].transpose(1, 2, 0).copy())
        return {n: np.frombuffer(self._columns.pop(n), dtype) for n, dtype in self._dtypes.items()}

    def discard_bars(self) -> None:
        """Remove the bars of an abandoned pass from the sink."""
        self._executor.shutdown()
        if self._sink is not None:
            self._sink.clear_columns()

    def _create_symbol_state(self, first_code: int, hours: Sequence[int]) -> driver.SymbolState:
        bars, cursors = np.zeros(len(hours), state.BAR), np.zeros(len(hours), state.CURSOR)
        bars["symbol"], bars["day_end"] = first_code + np.arange(len(hours)), NEVER
        cursors["hours"], cursors["row"] = hours, state.NOT_IN_BLOCK
        cursors["last_time"] = cursors["last_valid_time"] = cursors["bar_deadline"] = NEVER
        return driver.SymbolState(cursors, bars, np.zeros((len(hours), self.schema.level_count, 4)))

    def _flush_output(self) -> None:
        self._pending_flush.result()
        bars = self._output.bars[: self._bar_count]
        self._pending_flush = self._executor.submit(self._append_bars, bars, self._output.books)
        self._output, self._back_buffer, self._bar_count = self._back_buffer, self._output, 0

    def _append_bars(self, bars: Records, books: Floats) -> None:
        aggregation.round_book_prices(books, len(bars))
        names = ["symbol", "time", "fill_until", *(self.schema.trade_fields & {"prev_close"})]
        columns = {name: bars[name].copy() for name in names}
        columns |= compute_bar_columns(bars, books[..., : len(bars)], self.schema)
        if self._sink is not None:
            self._sink.append_columns(columns)
            return
        for name, values in columns.items():
            self._columns[name] += values.data
            self._dtypes[name] = values.dtype


def _allocate_block(level_count: int, dtype: np.dtype[Any]) -> driver.BlockBuffers:
    return driver.BlockBuffers(
        np.zeros((level_count, 4, 2 * BLOCK_ROWS), dtype),
        np.zeros((4, BLOCK_ROWS), dtype),
        np.full((len(TRADE_FIELDS), BLOCK_ROWS), np.nan),
        np.zeros((METRIC_COUNT, BLOCK_ROWS)),
        np.zeros(BLOCK_ROWS, np.int64),
        *np.zeros((3, BLOCK_ROWS), np.int32),
    )


def _get_column_views(batch: SnapshotBatch) -> driver.BatchColumns:
    """Return pointers into `batch`, which must outlive them."""
    addresses, item_sizes = np.zeros((2, len(TRADE_FIELDS)), np.int64)
    for name, values in batch.trades.items():
        index = TRADE_FIELDS[name]
        addresses[index], item_sizes[index] = values.ctypes.data, values.itemsize
    book = np.array([values.ctypes.data for values in batch.book], np.int64)
    time = batch.time.view()
    time.flags.writeable = False  # like Arrow's arrays, so that one compiled signature serves both
    return driver.BatchColumns(time, batch.symbol, batch.is_halted, addresses, item_sizes, book)
