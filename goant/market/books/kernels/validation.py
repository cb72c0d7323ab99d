"""Copy a block from the read-only source columns, validate its snapshots, and assign their bars."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.compilation.internals import get_element_pointer
from goant.market.books.kernels import state
from goant.market.books.kernels.state import NEVER, Codes, Floats, Integers, Records, inlined
from goant.market.books.sessions import DAY, STALE_AFTER
from goant.market.books.snapshots import AMOUNT, ASK_PX, ASK_SZ, BID_PX, BID_SZ, VOLUME


@inlined
def gather_trades(
    addresses: Integers, item_sizes: Integers, start: int, row_count: int, trades: Floats
) -> None:
    """Copy the trade columns. An absent column has item size 0 and remains NaN."""
    for field in range(len(trades)):
        output = trades[field, :row_count]
        if item_sizes[field] == 4:
            _copy_values(get_element_pointer(addresses[field], start, np.float32), output)
        elif item_sizes[field] == 8:
            _copy_values(get_element_pointer(addresses[field], start, np.float64), output)


@inlined
def _copy_values(values: Floats, output: Floats) -> None:
    for row in range(len(output)):
        output[row] = values[row]


@inlined
def gather_books(addresses: Integers, start: int, book: Floats, status: Codes) -> None:
    """Copy the levels. An empty one gets size 0 and the worst price: 0 (bid) or infinity (ask)."""
    for row in range(len(status)):
        status[row] = state.VALID
    for level in range(len(book)):
        for price_field, size_field, worst in ((BID_PX, BID_SZ, 0.0), (ASK_PX, ASK_SZ, np.inf)):
            prices = get_element_pointer(addresses[4 * level + price_field], start, book.dtype)
            sizes = get_element_pointer(addresses[4 * level + size_field], start, book.dtype)
            output_prices, output_sizes = book[level, price_field], book[level, size_field]
            for row in range(len(status)):
                price, size = prices[row], sizes[row]
                has_price, has_size = (price > 0) & (price < np.inf), (size > 0) & (size < np.inf)
                output_prices[row] = price if has_price & has_size else np.float32(worst)
                output_sizes[row] = size if has_price & has_size else np.float32(0)
                # A missing price or size is not an empty level, but a price with size 0 is.
                if (has_price != has_size) & (size != 0):
                    status[row] = state.INCOMPLETE


@inlined
def validate_books(book: Floats, status: Codes) -> None:
    """Set `status` for books that are crossed, empty or not sorted by price."""
    for level in range(1, len(book)):
        bids, better_bids = book[level, BID_PX], book[level - 1, BID_PX]
        asks, better_asks = book[level, ASK_PX], book[level - 1, ASK_PX]
        for row in range(len(status)):
            is_unsorted = (bids[row] > better_bids[row]) | (asks[row] < better_asks[row])
            if is_unsorted & (status[row] == state.VALID):
                status[row] = state.UNSORTED
    bids, asks = book[0, BID_PX], book[0, ASK_PX]
    for row in range(len(status)):
        is_empty = (bids[row] == 0) & (asks[row] == np.inf) & (status[row] == state.VALID)
        status[row] = state.EMPTY if is_empty else status[row]
        status[row] = state.CROSSED if bids[row] >= asks[row] else status[row]


@inlined
def assign_snapshots(
    time: Integers,
    symbol: Codes,
    is_halted: NDArray[np.bool_],
    trades: Floats,
    book: Floats,
    cursors: Records,
    sessions: Integers,
    bar_length: int,
    status: Codes,
    bar_times: Integers,
    previous_rows: Codes,
) -> bool:
    """Fill `status`, `bar_times` and `previous_rows`. Return False if a symbol's time decreases.

    `previous_rows[row]` is the symbol's previous valid snapshot, or `row` if that one is stale.
    """
    for row in range(len(time)):
        now, cursor = time[row], cursors[np.uint32(symbol[row])]
        if now < cursor.last_time:
            return False
        cursor.last_time = now
        previous_rows[row] = row
        if now > cursor.bar_deadline:
            _update_bar_time(cursor, now, sessions[cursor.hours], bar_length)
        bar_times[row] = cursor.bar_time
        if now == cursor.last_valid_time and _is_duplicate(cursor, row, trades, book):
            status[row] = state.DUPLICATE
        elif cursor.bar_time == NEVER:
            status[row] = state.CLOSED
        elif is_halted[row]:
            status[row] = state.HALTED
        elif status[row] == state.VALID:
            if now - cursor.last_valid_time <= STALE_AFTER:
                previous_rows[row] = cursor.row
            cursor.last_valid_time, cursor.row = now, row
            cursor.quantities[VOLUME] = trades[VOLUME, row]
            cursor.quantities[AMOUNT] = trades[AMOUNT, row]
    return True


@inlined
def _update_bar_time(cursor: Any, now: int, sessions: Integers, bar_length: int) -> None:
    """Bars are aligned to the session's open, right-closed, and truncated at its close."""
    time_of_day = now % DAY
    midnight = now - time_of_day
    cursor.bar_time = cursor.bar_deadline = NEVER
    for session in range(len(sessions)):
        start, continuous_end = sessions[session, 0], sessions[session, 1]
        if start <= time_of_day <= continuous_end:
            bar_number = max((time_of_day - start + bar_length - 1) // bar_length, 1)
            bar_end = min(start + bar_number * bar_length, sessions[session, 2])
            cursor.bar_time = midnight if bar_length == DAY else midnight + bar_end
            cursor.bar_deadline = midnight + min(bar_end, continuous_end)


@inlined
def _is_duplicate(cursor: Any, row: int, trades: Floats, book: Floats) -> bool:
    for level in range(len(book)):
        for field in range(4):
            if book[level, field, row] != book[level, field, cursor.row]:
                return False
    for field in (VOLUME, AMOUNT):
        if trades[field, row] >= 0 and trades[field, row] != cursor.quantities[field]:
            return False
    return True
