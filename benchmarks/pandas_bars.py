"""Order-book bars by pandas groupby: the baseline of `benchmarks.books`, and the test oracle.

It is vectorised, and computes per snapshot only the fields that need every snapshot. It requires
valid books in GoAnt's layout, in time order, and does not forward-fill bars.
"""

import numpy as np
import pandas as pd

STALE_AFTER = pd.Timedelta(minutes=5)


def compute_pandas_bars(book: pd.DataFrame, bar: str) -> pd.DataFrame:
    levels = range(1, sum(name.startswith("bid_px") for name in book) + 1)
    symbol = book["symbol"].astype("category")
    snapshots = _compute_snapshot_columns(book, symbol, levels)
    groups = snapshots.groupby([symbol, book["time"].dt.ceil(bar)], observed=True)
    mean_columns = ["mean_imbalance", "mean_spread", "size", "depth"]
    sums = groups[[name for name in snapshots if name not in (*mean_columns, "mid", "row")]].sum()
    bars = pd.concat([groups["mid"].ohlc(), groups[mean_columns].mean(), sums], axis=1)
    bars["snapshots"] = groups.size()
    closing_books = book.iloc[groups["row"].last()].set_axis(bars.index)

    bars["realized_vol"] = np.sqrt(bars.pop("variance"))
    bars["flow_imbalance"] = bars["order_flow"] / (bars.pop("size") / 2)
    bars["deep_flow_imbalance"] = bars.pop("deep_flow") / (bars.pop("depth") / 2)
    bars["trade_imbalance"] = (bars.pop("signed") / bars["amount"]).fillna(0)
    if "volume" in bars:
        bars["vwap"] = (bars["amount"] / bars["volume"]).fillna(bars["close"])
    closing_columns = pd.DataFrame(_compute_closing_columns(closing_books, bars["close"], levels))
    return pd.concat([bars, closing_columns], axis=1).reset_index()


def _round_prices(prices: pd.Series) -> pd.Series:
    return prices.astype(float).round(4)


def _compute_snapshot_columns(book: pd.DataFrame, symbol: pd.Series, levels: range) -> pd.DataFrame:
    bid, ask = _round_prices(book["bid_px1"]), _round_prices(book["ask_px1"])
    mid = _round_prices((bid + ask) / 2).fillna(bid).fillna(ask)
    # One grouped shift of the row numbers serves every column.
    row = pd.Series(np.arange(len(book)), book.index)
    previous_rows = row.groupby(symbol, observed=True).shift(fill_value=-1).to_numpy()

    def get_previous(values: pd.Series) -> np.ndarray:
        return values.to_numpy()[previous_rows]

    has_previous = (previous_rows >= 0) & (book["time"] - get_previous(book["time"]) <= STALE_AFTER)
    flows, depth = [], 0
    for level in levels:
        bids, asks = book[f"bid_px{level}"].fillna(0), book[f"ask_px{level}"].fillna(np.inf)
        bid_size, ask_size = book[f"bid_sz{level}"], book[f"ask_sz{level}"]
        old_bids, old_asks = get_previous(bids), get_previous(asks)
        bid_flow = bid_size * (bids >= old_bids) - get_previous(bid_size) * (bids <= old_bids)
        ask_flow = ask_size * (asks <= old_asks) - get_previous(ask_size) * (asks >= old_asks)
        flows.append(bid_flow - ask_flow)
        depth = depth + bid_size + ask_size

    if "amount" in book:
        trades = {"amount": book["amount"].astype(float)}
    else:
        day = book["time"].dt.normalize()
        same_day = (previous_rows >= 0) & (day == get_previous(day))
        totals = {name: book[f"cum_{name}"] for name in ("volume", "amount")}
        trades = {name: (total - get_previous(total)) * same_day for name, total in totals.items()}
    old_mid, size = get_previous(mid), book["bid_sz1"] + book["ask_sz1"]
    columns = {
        "row": row,
        "mid": mid,
        "mean_imbalance": (book["bid_sz1"] - book["ask_sz1"]) / size,
        "mean_spread": (ask - bid) / mid,
        "size": size,
        "depth": depth,
        "variance": np.log(mid / old_mid) ** 2 * has_previous,
        "order_flow": flows[0] * has_previous,
        "deep_flow": sum(flows) * has_previous,
        "signed": np.sign(_round_prices(book["last"]) - old_mid) * trades["amount"] * has_previous,
    }
    return pd.DataFrame(columns | trades, copy=False)


def _compute_closing_columns(
    book: pd.DataFrame, mid: pd.Series, levels: range
) -> dict[str, pd.Series]:
    bid, ask = _round_prices(book["bid_px1"]), _round_prices(book["ask_px1"])
    bid_size, ask_size = book["bid_sz1"].astype(float), book["ask_sz1"].astype(float)
    microprice = ((bid * ask_size + ask * bid_size) / (bid_size + ask_size)).fillna(mid)
    columns = {
        "mid": mid,
        "last_gap": _round_prices(book["last"]) / mid - 1,
        "spread": ask - bid,
        "relative_spread": (ask - bid) / mid,
        "half_spread": (ask - bid) / mid / 2,
        "microprice": microprice,
        "microprice_gap": microprice / mid - 1,
    }
    depth, notional, max_cost = ({"bid": 0, "ask": 0} for _ in range(3))
    for level in levels:
        for side in ("bid", "ask"):
            price, size = (
                _round_prices(book[f"{side}_px{level}"]),
                book[f"{side}_sz{level}"].astype(float),
            )
            cost, value = (price / mid - 1).abs(), (price * size).fillna(0)
            columns[f"{side}_depth{level}"] = size
            columns[f"{side}_cost{level}"], columns[f"{side}_value{level}"] = cost, value
            depth[side], notional[side] = depth[side] + size, notional[side] + value
            max_cost[side] = cost.fillna(max_cost[side])
        imbalance = (depth["bid"] - depth["ask"]) / (depth["bid"] + depth["ask"])
        columns[f"imbalance{level}"] = columns["imbalance"] = imbalance
    for side in ("bid", "ask"):
        slope = (notional[side] / (1e4 * max_cost[side])).where(max_cost[side] > 0)
        columns[f"{side}_depth"] = depth[side]
        columns[f"{side}_slope"] = slope.where(depth[side] > 0, 0)
    return columns


def find_mismatched_columns(actual: pd.DataFrame, expected: pd.DataFrame) -> list[str]:
    """Return the columns that differ by more than float32 rounding in bars with a snapshot."""
    actual = actual[actual["snapshots"] > 0].drop(
        columns=["adj_factor", "simulated"], errors="ignore"
    )
    if len(actual) != len(expected):
        return ["bar count"]

    def is_equal(name: str) -> bool:
        if name not in expected:
            return False
        actual_values, expected_values = actual[name].to_numpy(), expected[name].to_numpy()
        if name in ("time", "symbol"):
            return bool((actual_values == expected_values).all())
        tolerance = 1e-4 * np.nanmean(np.abs(expected_values))
        return np.allclose(
            actual_values, expected_values, rtol=1e-3, atol=tolerance, equal_nan=True
        )

    return [name for name in actual if not is_equal(name)]
