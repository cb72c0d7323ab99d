"""Accumulate snapshots into each symbol's open bar. A bar depends only on rows up to its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.market.books.kernels import metrics, state
from goant.market.books.kernels.state import Codes, Floats, Integers, Records, inlined, kernel
from goant.market.books.sessions import DAY, STALE_AFTER
from goant.market.books.snapshots import AMOUNT, ASK_PX, BID_PX, LAST, PREV_CLOSE, VOLUME


@inlined
def aggregate_snapshots(
    time: Integers,
    symbol: Codes,
    trades: Floats,
    status: Codes,
    bar_times: Integers,
    previous_rows: Codes,
    values: Floats,
    is_cumulative: NDArray[np.bool_],
    is_daily: bool,
    open_bars: Records,
    output: Records,
    bar_count: int,
) -> int:
    """Return the new `bar_count`. `output` must have capacity for one more bar per row."""
    for row in range(len(time)):
        now, bar = time[row], open_bars[np.uint32(symbol[row])]
        if now >= bar.day_end:
            bar_count = _emit_bar(bar, output, bar_count, is_daily)
            _start_day(bar, now)
        if status[row] != state.DUPLICATE:
            _add_quantity(bar, VOLUME, trades[VOLUME, row], is_cumulative[VOLUME], is_daily)
            _add_quantity(bar, AMOUNT, trades[AMOUNT, row], is_cumulative[AMOUNT], is_daily)
        if status[row] != state.VALID:
            if status[row] <= state.EMPTY:
                bar.fill_until = min(bar.fill_until, now - 1)
            continue
        if bar_times[row] != bar.time:
            bar_count = _emit_bar(bar, output, bar_count, False)
            bar.time = bar_times[row]
            bar.open = bar.high = bar.low = values[metrics.MID, row]
        _add_quote(bar, row, previous_rows[row] != row, trades, values)
        bar.fill_until = min(now + STALE_AFTER, bar.day_end - 1)
    return bar_count


@inlined
def _start_day(bar: Any, now: int) -> None:
    bar.day_end = now - now % DAY + DAY
    bar.time = state.NEVER
    bar.last = bar.prev_close = np.nan
    for field in (VOLUME, AMOUNT):
        bar.reported[field] = np.nan
        bar.pending[field] = 0


@inlined
def _add_quantity(bar: Any, field: int, value: float, is_cumulative: bool, is_daily: bool) -> None:
    """Add volume or amount to `bar.pending`, which the next valid snapshot moves into a bar."""
    if not 0 <= value < np.inf:
        return
    previous, traded = bar.reported[field], value
    if is_cumulative:
        # A decreasing total is a delayed duplicate. The day's first total may span hours.
        if value < previous:
            return
        traded = value - previous if previous >= 0 else value if is_daily else 0.0
    else:
        bar.change_counts[field, 0] += value > previous
        bar.change_counts[field, 1] += value < previous
    bar.reported[field] = value
    # Intraday bars exclude trades before the day's first valid snapshot.
    carried = bar.pending[field] if is_daily or bar.time != state.NEVER else 0.0
    bar.pending[field] = traded + carried


@inlined
def _add_quote(bar: Any, row: int, has_previous: bool, trades: Floats, values: Floats) -> None:
    mid, last, prev_close = values[metrics.MID, row], trades[LAST, row], trades[PREV_CLOSE, row]
    bar.last = last if last > 0 else bar.last
    bar.prev_close = prev_close if prev_close > 0 else bar.prev_close
    trade_sign = 0.0
    if has_previous:
        trade_sign = np.float64(bar.last > bar.close) - np.float64(bar.last < bar.close)
        # A much cheaper approximation: the relative error is below 0.1% for a 10% move.
        log_return = 2 * (mid - bar.close) / (mid + bar.close)
        bar.variance += log_return * log_return
    for field in range(2):
        bar.traded[field] += bar.pending[field]
        bar.signed[field] += trade_sign * bar.pending[field]
        bar.pending[field] = 0
        bar.is_reported[field] = bar.reported[field] >= 0
    bar.high, bar.low, bar.close = max(bar.high, mid), min(bar.low, mid), mid
    bar.row = row
    bar.snapshot_count += 1
    bar.two_sided_count += values[metrics.SPREAD, row] > 0
    bar.spread_sum += values[metrics.SPREAD, row]
    bar.imbalance_sum += values[metrics.IMBALANCE, row]
    bar.size_sum += values[metrics.SIZE, row]
    bar.depth_sum += values[metrics.DEPTH, row]
    bar.flow += values[metrics.FLOW, row]
    bar.deep_flow += values[metrics.DEEP_FLOW, row]


@inlined
def _emit_bar(bar: Any, output: Records, bar_count: int, include_pending: bool) -> int:
    if bar.snapshot_count == 0:
        return bar_count
    for field in range(2):
        bar.traded[field] += bar.pending[field] * include_pending
    output[bar_count] = bar
    bar.snapshot_count = bar.two_sided_count = 0
    bar.flow = bar.deep_flow = bar.variance = 0.0
    bar.imbalance_sum = bar.spread_sum = bar.size_sum = bar.depth_sum = 0.0
    for field in range(2):
        bar.traded[field] = bar.signed[field] = 0.0
    return bar_count + 1


@kernel
def emit_open_bars(open_bars: Records, output: Records, is_daily: bool) -> int:
    """Copy the non-empty bars of `open_bars` to `output`, and return their count."""
    bar_count = 0
    for code in range(len(open_bars)):
        bar_count = _emit_bar(open_bars[code], output, bar_count, is_daily)
    return bar_count


@kernel
def round_book_prices(books: Floats, bar_count: int) -> None:
    for level in range(len(books)):
        for field in (BID_PX, ASK_PX):
            prices = books[level, field]
            for index in range(bar_count):
                prices[index] = metrics.round_price(prices[index])
