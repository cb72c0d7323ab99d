"""Databento's conventions: fixed-point prices, and trades as events among the book updates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from goant.errors import DataError

VENDOR = "Databento"
TRADE_ACTION = "T"
_FIXED_POINT_DIVISOR = 1e9
# An undefined fixed-point price is 2**63 - 1, which a spreadsheet rounds to 9.22E+18.
_MIN_UNDEFINED_PRICE = 9e18
# No listed instrument has this price. In fixed point it is 0.001.
_MIN_FIXED_POINT_PRICE = 1e6

type Floats = NDArray[np.floating[Any]]


def find_price_divisor(
    prices: Sequence[Floats], types: Sequence[pa.DataType], source_name: str, is_mapped: bool
) -> float | None:
    """Return 1e9 for fixed-point `prices`, 1 for decimal ones, or None if all are undefined.

    Raises:
        DataError: If they are small integers, and `--column` does not state their scale.
    """
    defined = np.concatenate([p[(p > 0) & (p < _MIN_UNDEFINED_PRICE)] for p in prices])
    if not len(defined):
        return None
    if defined.max() >= _MIN_FIXED_POINT_PRICE and (defined == np.rint(defined)).all():
        return _FIXED_POINT_DIVISOR
    if not is_mapped and all(map(pa.types.is_integer, types)):
        raise DataError(
            f"The prices of {source_name} are small integers, which may be currency units or "
            "Databento's units of 1e-9. For currency units use --column 'bid_px_0{}=bid_px_0{}' "
            "--column 'ask_px_0{}=ask_px_0{}'. For fixed point, append *1e-9 to both."
        )
    return 1.0


def decode_prices(prices: Floats, divisor: float) -> Floats:
    return np.where(prices < _MIN_UNDEFINED_PRICE, prices / divisor, np.nan)


def compute_trades(
    is_trade: NDArray[np.bool_],
    price: Floats,
    size: Floats,
    symbol: NDArray[np.int32],
    time: NDArray[np.int64],
) -> dict[str, Floats]:
    """Return each row's `volume`, `amount` and `last`.

    The fills of one order share a time and a book, so equal ones would be dropped as duplicate
    snapshots. They are summed into the last of their rows.
    """
    rows = np.flatnonzero(is_trade & (price > 0))
    fills = pd.DataFrame({"row": rows, "volume": size[rows], "amount": size[rows] * price[rows]})
    groups = fills.groupby([symbol[rows], time[rows]], sort=False)
    last_rows, totals = groups["row"].max().to_numpy(), groups[["volume", "amount"]].sum()
    trades: dict[str, Floats] = {"last": np.where(is_trade, price, np.nan)}
    for name in ("volume", "amount"):
        trades[name] = np.zeros(len(time))
        trades[name][last_rows] = totals[name].to_numpy()
    return trades
