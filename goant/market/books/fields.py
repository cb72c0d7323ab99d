"""The fields of order-book bars: their units, and their computation from sums and closing books."""

from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, Unit
from goant.market.books.snapshots import AMOUNT, MAX_LEVELS, QUANTITY_FIELDS, VOLUME, BookSchema
from goant.market.rows import FloatArray

# Mined in addition to the standard bar fields, if the source has the required columns.
MINED_FIELDS: dict[str, Unit] = {
    "microprice": PRICE,
    "microprice_gap": NONE,
    "last_gap": NONE,
    "relative_spread": NONE,
    "imbalance1": NONE,
    "imbalance": NONE,
    "mean_imbalance": NONE,
    "bid_depth": SHARES,
    "ask_depth": SHARES,
    "bid_slope": MONEY,
    "ask_slope": MONEY,
    "flow_imbalance": NONE,
    "deep_flow_imbalance": NONE,
    "trade_imbalance": NONE,
    "realized_vol": NONE,
}
_LEVELS = range(1, MAX_LEVELS + 1)
# All book fields. Those not in MINED_FIELDS are available to user formulas and to `--field`.
FIELD_UNITS: dict[str, Unit] = {
    **MINED_FIELDS,
    "mid": PRICE,
    "spread": PRICE,
    "mean_spread": NONE,
    "order_flow": SHARES,
    "snapshots": NONE,
    **{f"imbalance{level}": NONE for level in _LEVELS},
    **{f"{side}_depth{level}": SHARES for side in ("bid", "ask") for level in _LEVELS},
}

# A bar without a snapshot repeats the previous bar's fields, except for these two groups.
ZERO_FILLED_FIELDS = frozenset(
    {"volume", "amount", "order_flow", "flow_imbalance", "deep_flow_imbalance"}
    | {"trade_imbalance", "realized_vol", "snapshots"}
)
FILL_SOURCES = {
    **dict.fromkeys(("open", "high", "low", "vwap"), "close"),
    "mean_imbalance": "imbalance1",
    "mean_spread": "relative_spread",
}


def compute_bar_columns(
    bars: NDArray[Any], books: FloatArray, schema: BookSchema
) -> dict[str, NDArray[np.float32]]:
    """Compute the fields from BAR records and their closing books, of shape (levels, 4, bars)."""
    bids, bid_sizes, asks, ask_sizes = books.swapaxes(0, 1)
    mid = bars["close"].copy()
    column_groups = (
        ((name, bars[name]) for name in ("open", "high", "low", "close")),
        _compute_trade_fields(bars, schema),
        _compute_quote_fields(mid, bids[0], bid_sizes[0], asks[0], ask_sizes[0]),
        _compute_flow_fields(bars, schema.level_count),
        _compute_imbalances(bid_sizes, ask_sizes),
        _compute_side_fields("bid", mid, bids, bid_sizes),
        _compute_side_fields("ask", mid, asks, ask_sizes),
    )
    with np.errstate(all="ignore"):
        return {name: values.astype(np.float32) for name, values in chain(*column_groups)}


type _Columns = Iterator[tuple[str, FloatArray]]


def _compute_trade_fields(bars: NDArray[Any], schema: BookSchema) -> _Columns:
    traded = np.where(bars["is_reported"], bars["traded"], np.nan)
    quantities = {n: column for n, column in QUANTITY_FIELDS.items() if n in schema.trade_fields}
    for name, column in quantities.items():
        yield name, traded[:, column]
    if len(quantities) == 2:
        # NaN here would propagate to every window that contains a bar without trades.
        has_no_trades = (traded == 0).any(axis=1)
        yield "vwap", np.where(has_no_trades, bars["close"], traded[:, AMOUNT] / traded[:, VOLUME])
    if "last" in schema.trade_fields:
        yield "last_gap", bars["last"] / bars["close"] - 1
        if quantities:
            column = quantities.get("amount", VOLUME)
            total = traded[:, column]
            yield "trade_imbalance", np.where(total == 0, 0, bars["signed"][:, column] / total)


def _compute_quote_fields(
    mid: FloatArray, bid: FloatArray, bid_size: FloatArray, ask: FloatArray, ask_size: FloatArray
) -> _Columns:
    is_two_sided = (bid_size > 0) & (ask_size > 0)
    spread = np.where(is_two_sided, ask - bid, np.nan)
    offset = np.where(is_two_sided, spread / 2 * (bid_size - ask_size) / (bid_size + ask_size), 0)
    yield "mid", mid
    yield "spread", spread
    yield "relative_spread", spread / mid
    yield "half_spread", spread / mid / 2
    yield "microprice", mid + offset
    yield "microprice_gap", offset / mid


def _compute_flow_fields(bars: NDArray[Any], level_count: int) -> _Columns:
    count = bars["snapshot_count"]
    yield "snapshots", count
    yield "mean_imbalance", bars["imbalance_sum"] / count
    yield "mean_spread", bars["spread_sum"] / bars["two_sided_count"]
    yield "realized_vol", np.sqrt(bars["variance"])
    yield "order_flow", bars["flow"]
    yield "flow_imbalance", bars["flow"] / (bars["size_sum"] / count / 2)
    if level_count > 1:
        yield "deep_flow_imbalance", bars["deep_flow"] / (bars["depth_sum"] / count / 2)


def _compute_imbalances(bid_sizes: FloatArray, ask_sizes: FloatArray) -> _Columns:
    for level, (bid, ask) in enumerate(zip(*map(accumulate, (bid_sizes, ask_sizes)), strict=True)):
        imbalance = (bid - ask) / (bid + ask)
        yield f"imbalance{level + 1}", imbalance
    if len(bid_sizes) > 1:
        yield "imbalance", imbalance


def _compute_side_fields(
    side: str, mid: FloatArray, prices: FloatArray, sizes: FloatArray
) -> _Columns:
    has_size = sizes > 0
    costs = np.where(has_size, np.abs(prices - mid) / mid, np.nan)
    notionals = np.where(has_size, prices * sizes, 0)
    max_cost = np.fmax.reduce(costs, axis=0)
    slope = np.where(max_cost > 0, notionals.sum(axis=0) / (1e4 * max_cost), np.nan)
    yield f"{side}_depth", sizes.sum(axis=0)
    yield f"{side}_slope", np.where(has_size[0], slope, 0)
    for level in range(len(prices)):
        yield f"{side}_depth{level + 1}", sizes[level]
        yield f"{side}_cost{level + 1}", costs[level]
        yield f"{side}_value{level + 1}", notionals[level]
