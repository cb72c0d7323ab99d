import numpy as np
import pandas as pd
import pytest

from benchmarks.pandas_bars import compute_pandas_bars, find_mismatched_columns
from goant.market.books import book_bars
from goant.market.books.fields import FIELD_UNITS, MINED_FIELDS
from goant.market.books.simulator import PLANTED_BOOK_SIGNAL, simulate_book
from goant.market.columns import CONTRACT_FIELDS, is_trading_column
from tests.market.books.snapshots import build_bars, make_quote


def make_second_level(bid, ask, bid_sz, ask_sz):
    return {"bid_px2": bid, "ask_px2": ask, "bid_sz2": bid_sz, "ask_sz2": ask_sz}


def test_bar_fields_match_manually_computed_values():
    first = make_second_level(9.99, 10.03, 400, 400) | {"last": 10.0, "volume": 100, "amount": 1000}
    second = make_second_level(10.0, 10.05, 500, 200) | {
        "last": 10.02,
        "volume": 300,
        "amount": 3006,
    }
    table = build_bars(
        make_quote("10:00:10", 10.00, 10.02, 100, 200, **first),
        make_quote("10:00:40", 10.01, 10.03, 300, 100, **second),
    ).table
    expected = {
        "open": 10.01,
        "high": 10.02,
        "low": 10.01,
        "close": 10.02,
        "volume": 400,
        "amount": 4006,
        "vwap": 10.015,
        "spread": 0.02,
        "half_spread": 0.01 / 10.02,
        "microprice": (10.01 * 100 + 10.03 * 300) / 400,
        "imbalance1": 0.5,
        "imbalance": (800 - 300) / 1100,
        "mean_imbalance": (-1 / 3 + 0.5) / 2,
        "bid_depth": 800,
        "order_flow": 300 + 200,  # a new, higher bid of 300, and the old ask of 200 gone
        "flow_imbalance": 500 / 175,
        "deep_flow_imbalance": (500 + 500 + 400) / 550,
        "trade_imbalance": 3006 / 4006,
        "last_gap": 0,
        "realized_vol": np.log(10.02 / 10.01),
        "ask_cost2": 0.03 / 10.02,
        "ask_value2": 2010,
        "ask_slope": (1003 + 2010) / (1e4 * 0.03 / 10.02),
    }
    assert table.loc[0, list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("bar", "order", "levels"),
    [("3s", "time", 2), ("1min", "time", 5), ("1min", "symbol", 10), ("5min", "symbol", 3)],
)
def test_simulated_bars_match_pandas(bar, order, levels):
    book = simulate_book(symbols=7, days=3, minutes=50, levels=levels, seed=levels)
    book = book.sort_values(order, kind="stable", ignore_index=True)
    is_limit_locked = book.index % 501 < 30
    book.loc[is_limit_locked, book.filter(like="ask_px").columns] = np.nan
    book.loc[is_limit_locked, book.filter(like="ask_sz").columns] = 0
    assert find_mismatched_columns(book_bars(book, bar).table, compute_pandas_bars(book, bar)) == []


def test_real_bars_match_pandas(real_data):
    book = pd.read_parquet(real_data / "data/book_cn_10x79d.parquet", filters=[("day", "<", 12)])
    assert find_mismatched_columns(book_bars(book).table, compute_pandas_bars(book, "1min")) == []


def test_fields_scale_according_to_their_units():
    book = simulate_book(symbols=2, days=1, minutes=10, levels=3)
    prices, shares = book.filter(regex="_px|last"), book.filter(regex="_sz|volume")
    scaled = book.assign(**(prices * 2), **(shares * 8), cum_amount=book.cum_amount * 16)
    unscaled, scaled = book_bars(book).table, book_bars(scaled).table
    units = CONTRACT_FIELDS | FIELD_UNITS
    assert MINED_FIELDS.keys() <= set(unscaled)
    for name in unscaled.columns.drop(["time", "symbol", "simulated"]):
        if not is_trading_column(name):
            factor = 2 ** units[name].price * 8 ** units[name].shares
            np.testing.assert_allclose(scaled[name], unscaled[name] * factor, 1e-5, err_msg=name)


def test_equal_mids_are_equal_with_float32_prices():
    quotes = [make_quote(f"10:0{i}:30", 36.24 - i / 100, 36.25 + i / 100) for i in range(5)]
    book = pd.DataFrame(quotes)
    book = book.astype(dict.fromkeys(book.columns[2:], np.float32))
    table = book_bars(book).table
    assert table.close.nunique() == 1
    assert (table.realized_vol == 0).all()
    assert list(table.spread) == list(np.float32([0.01, 0.03, 0.05, 0.07, 0.09]))


@pytest.mark.parametrize(("strength", "low", "high"), [(0.05, 0.1, 0.4), (0, -0.05, 0.05)])
def test_planted_signal_predicts_mid_returns(strength, low, high):
    table = book_bars(simulate_book(symbols=12, days=3, levels=2, strength=strength)).table
    opens = table.groupby("symbol").open
    label = opens.shift(-3) / opens.shift(-1) - 1
    assert table.simulated.all()
    assert low < table[PLANTED_BOOK_SIGNAL].corr(label, method="spearman") < high
