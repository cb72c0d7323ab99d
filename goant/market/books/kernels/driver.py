"""Run the passes over a batch one block at a time, so that their arrays fit in the CPU cache."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.market.books.kernels import validation
from goant.market.books.kernels.aggregation import aggregate_snapshots
from goant.market.books.kernels.metrics import compute_flows, compute_quote_metrics
from goant.market.books.kernels.state import (
    BLOCK_ROWS,
    NOT_IN_BLOCK,
    Codes,
    Floats,
    Integers,
    Records,
    inlined,
    kernel,
)
from goant.market.books.sessions import DAY, SESSIONS

OUT_OF_ORDER = -1


class BatchColumns(NamedTuple):
    """A batch. `trades` and `book` are column addresses, so one kernel serves any level count."""

    time: Integers
    symbol: Codes
    is_halted: NDArray[np.bool_]
    trades: Integers
    trade_item_sizes: Integers
    book: Integers


class BlockBuffers(NamedTuple):
    """Scratch arrays. After BLOCK_ROWS, `book` holds the previous book of each of `symbols`."""

    book: Floats
    previous_level: Floats
    trades: Floats
    metrics: Floats
    bar_times: Integers
    status: Codes
    previous_rows: Codes
    symbols: Codes


class SymbolState(NamedTuple):
    """Per symbol: a CURSOR, the open BAR, and the latest valid book, as (symbols, levels, 4)."""

    cursors: Records
    open_bars: Records
    books: Floats


class OutputBuffer(NamedTuple):
    """Completed BAR records and their closing books."""

    bars: Records
    books: Floats


@kernel
def process_batch(
    columns: BatchColumns,
    start: int,
    block: BlockBuffers,
    state: SymbolState,
    bar_length: int,
    is_cumulative: NDArray[np.bool_],
    output: OutputBuffer,
    bar_count: int,
    status_counts: Integers,
    first_day: int,
) -> tuple[int, int]:
    """Process rows from `start` until the batch ends or `output` is full.

    Increments `status_counts[day - first_day, status]` for each row. Returns the next row, or
    OUT_OF_ORDER, and the new number of bars in `output`.
    """
    book, trades, metrics = block.book, block.trades, block.metrics
    while start < len(columns.time) and bar_count + BLOCK_ROWS <= len(output.bars):
        stop = min(start + BLOCK_ROWS, len(columns.time))
        time, symbol, row_count = columns.time[start:stop], columns.symbol[start:stop], stop - start
        status, previous_rows = block.status[:row_count], block.previous_rows[:row_count]
        block_symbols = block.symbols[: _load_books(symbol, state, book, block.symbols)]
        validation.gather_trades(columns.trades, columns.trade_item_sizes, start, row_count, trades)
        validation.gather_books(columns.book, start, book, status)
        validation.validate_books(book, status)
        if not validation.assign_snapshots(
            time, symbol, columns.is_halted[start:stop], trades, book, state.cursors,
            SESSIONS, bar_length, status, block.bar_times, previous_rows,
        ):  # fmt: skip
            return OUT_OF_ORDER, bar_count
        for row in range(row_count):
            status_counts[np.uint64(time[row] // DAY - first_day), np.uint32(status[row])] += 1
        compute_quote_metrics(row_count, trades, book, metrics)
        compute_flows(book, previous_rows, block.previous_level, metrics)
        first_bar = bar_count
        bar_count = aggregate_snapshots(
            time, symbol, trades, status, block.bar_times, previous_rows, metrics, is_cumulative,
            bar_length == DAY, state.open_bars, output.bars, bar_count,
        )  # fmt: skip
        _copy_closing_books(output.bars[first_bar:bar_count], book, output.books, first_bar)
        for code in block_symbols:
            _copy_book(book[:, :, state.cursors[code].row], state.books[code])
            state.cursors[code].row = NOT_IN_BLOCK
        start = stop
    return start, bar_count


@inlined
def _load_books(symbol: Codes, state: SymbolState, book: Floats, block_symbols: Codes) -> int:
    """Append each distinct symbol's previous book to the block, and return the symbol count."""
    symbol_count = 0
    for row in range(len(symbol)):
        code = np.uint32(symbol[row])
        if state.cursors[code].row == NOT_IN_BLOCK:
            state.cursors[code].row = state.open_bars[code].row = BLOCK_ROWS + symbol_count
            _copy_book(state.books[code], book[:, :, BLOCK_ROWS + symbol_count])
            block_symbols[symbol_count] = code
            symbol_count += 1
    return symbol_count


@inlined
def _copy_book(book: Floats, output: Floats) -> None:
    for level in range(len(book)):
        for field in range(4):
            output[level, field] = book[level, field]


@inlined
def _copy_closing_books(bars: Records, book: Floats, output: Floats, first_bar: int) -> None:
    for level in range(len(book)):
        for field in range(4):
            source, destination = book[level, field], output[level, field, first_bar:]
            for index in range(len(bars)):
                destination[index] = source[np.uint32(bars[index].row)]
