"""Each snapshot's contribution to its bar."""

import numpy as np

from goant.market.books.kernels.state import Codes, Floats, inlined
from goant.market.books.snapshots import ASK_PX, ASK_SZ, BID_PX, BID_SZ, LAST

type Quote = tuple[float, float, float, float]
# The rows of the `metrics` array. SPREAD is relative, and 0 if a side is empty.
MID, SPREAD, IMBALANCE, SIZE, DEPTH, FLOW, DEEP_FLOW, METRIC_COUNT = range(8)


@inlined
def round_price(price: float) -> float:
    """Remove float32 error (36.229999542 -> 36.23), so that equal prices compare equal."""
    scale = 1e5 if price < 10 else 1e4 if price < 100 else 1e3 if price < 1000 else 1e2
    rounded = np.rint(price * scale) / scale
    return rounded if abs(rounded - price) < 6e-8 * price else price


@inlined
def compute_quote_metrics(row_count: int, trades: Floats, book: Floats, metrics: Floats) -> None:
    bids, bid_sizes, asks, ask_sizes = _get_level(book, 0)
    mids, spreads, imbalances = metrics[MID], metrics[SPREAD], metrics[IMBALANCE]
    sizes, depths, last_prices = metrics[SIZE], metrics[DEPTH], trades[LAST]
    for row in range(row_count):
        # A limit-locked book has one side, whose best price is then the mid.
        bid = np.float64(bids[row] if bids[row] > 0 else asks[row])
        ask = np.float64(asks[row] if asks[row] < np.inf else bids[row])
        mids[row] = round_price(bid + ask) / 2
        spreads[row] = (ask - bid) / mids[row]
    for row in range(row_count):
        sizes[row] = np.float64(bid_sizes[row]) + ask_sizes[row]
        imbalances[row] = (bid_sizes[row] - ask_sizes[row]) / sizes[row]
    for row in range(row_count):
        last_prices[row] = round_price(last_prices[row])
        depths[row] = 0
    for level in range(len(book)):
        _, bid_sizes, _, ask_sizes = _get_level(book, level)
        for row in range(row_count):
            depths[row] += bid_sizes[row] + ask_sizes[row]


@inlined
def compute_flows(book: Floats, previous_rows: Codes, scratch: Floats, metrics: Floats) -> None:
    """Compute order flow (Cont, Kukanov and Stoikov) at the best level and over all levels.

    `scratch` has shape (4, rows) and holds one level of each row's previous book.
    """
    row_count = len(previous_rows)
    flows, deep_flows = metrics[FLOW, :row_count], metrics[DEEP_FLOW, :row_count]
    adjacent_count = 0
    for row in range(row_count):
        deep_flows[row] = 0
        adjacent_count += previous_rows[row] == row - 1
    # In a file grouped by symbol, assume that `row - 1` is the predecessor, then fix exceptions.
    is_grouped = 10 * adjacent_count > 9 * row_count
    for level in range(len(book) - 1, -1, -1):
        if is_grouped:
            _add_flows(book[level], 1, book[level], flows[1:], deep_flows[1:])
        else:
            _copy_rows(book[level], previous_rows, scratch)
            _add_flows(book[level], 0, scratch, flows, deep_flows)
    for row in range(row_count if is_grouped else 0):
        if previous_rows[row] != row - 1:
            deep_flows[row] = 0
            for level in range(len(book) - 1, -1, -1):
                previous_quote = _get_quote(book[level], previous_rows[row])
                flows[row] = _compute_flow(_get_quote(book[level], row), previous_quote)
                deep_flows[row] += flows[row]


@inlined
def _get_level(book: Floats, level: int) -> tuple[Floats, Floats, Floats, Floats]:
    return book[level, BID_PX], book[level, BID_SZ], book[level, ASK_PX], book[level, ASK_SZ]


@inlined
def _get_quote(level: Floats, row: int) -> Quote:
    index = np.uint64(row)
    return level[BID_PX, index], level[BID_SZ, index], level[ASK_PX, index], level[ASK_SZ, index]


@inlined
def _compute_flow(quote: Quote, previous_quote: Quote) -> float:
    """Return net size added to the bid minus the ask. A new price replaces the entire size."""
    bid, bid_size, ask, ask_size = quote
    old_bid, old_bid_size, old_ask, old_ask_size = previous_quote
    bid_flow = np.float64(bid_size) * (bid >= old_bid) - np.float64(old_bid_size) * (bid <= old_bid)
    ask_flow = np.float64(ask_size) * (ask <= old_ask) - np.float64(old_ask_size) * (ask >= old_ask)
    return bid_flow - ask_flow


@inlined
def _add_flows(
    level: Floats, offset: int, previous_level: Floats, flows: Floats, deep_flows: Floats
) -> None:
    for row in range(len(flows)):
        flow = _compute_flow(_get_quote(level, row + offset), _get_quote(previous_level, row))
        flows[row] = flow
        deep_flows[row] += flow


@inlined
def _copy_rows(level: Floats, rows: Codes, output: Floats) -> None:
    for row in range(len(rows)):
        quote = _get_quote(level, rows[row])
        output[BID_PX, row], output[BID_SZ, row], output[ASK_PX, row], output[ASK_SZ, row] = quote
