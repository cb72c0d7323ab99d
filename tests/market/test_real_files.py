"""Real vendor files, each compared with the result of `pandas.read_csv`."""

import numpy as np
import pandas as pd
import pytest

from goant.api.checking import check
from goant.errors import DataError
from tests.market.bars import PRICE_FIELDS, get_finding_kinds, load_test_market

_CHINESE_HEADINGS = "日期 开盘 最高 最低 收盘 成交量 成交额"
_YAHOO_HEADINGS = "Date Open High Low Close Volume"
# file: its symbol; its date, prices, volume and amount; their multipliers; pandas' options
TEXT_FILES = {
    "tushare/600519.SH.csv": (
        "600519.SH",
        "trade_date open high low close vol amount",
        (100, 1000),
        {},
    ),
    "tushare/601318.SH.csv": (
        "601318.SH",
        "trade_date open high low close vol amount",
        (100, 1000),
        {},
    ),
    "akshare/688981.csv": ("688981", _CHINESE_HEADINGS, (100, 1), {}),
    "eastmoney/600519.csv": ("600519", _CHINESE_HEADINGS, (100, 1), {}),
    "netease_gbk/600519.csv": (
        "600519",
        "日期 开盘价 最高价 最低价 收盘价 成交量 成交金额",
        (1, 1),
        {"encoding": "gbk"},
    ),
    "baostock/history_A_stock_k_data.csv": (
        "sh.600000",
        "date open high low close volume amount",
        (1, 1),
        {},
    ),
    "yahoo/KPRMILL.NS.csv": ("KPRMILL.NS", _YAHOO_HEADINGS, (1,), {}),
    "yahoo/CRWV.csv": (
        "CRWV",
        _YAHOO_HEADINGS.replace("Date", "Price"),
        (1,),
        {"skiprows": [1, 2]},
    ),
    "stooq/aapl_us_d.csv": ("AAPL", _YAHOO_HEADINGS, (1,), {}),
    "joinquant/000300.XSHG.csv": (
        "000300.XSHG",
        "index open high low close volume money",
        (1, 1),
        {"index_col": 0},
    ),
}
NEGATIVE_PRICE_FILES = ("akshare/600519.csv", "tdx/SH#600000.txt")
BOOK_SYMBOL_COUNTS = {
    "l2_sse_dolphindb/20211201snapshot_30stocks.csv": 30,
    "l2_sse_tonglian/snapshot.csv": 1,
    "lobster": 1,
}


def get_encoding(name):
    return "gbk" if name.startswith(("netease_gbk", "tdx")) else "utf-8"


@pytest.fixture
def data_directory(real_data):
    return real_data / "data"


@pytest.mark.parametrize("name", TEXT_FILES)
def test_vendor_text_file_matches_pandas(data_directory, name):
    symbol, headings, multipliers, options = TEXT_FILES[name]
    date, *value_headings = headings.split()
    expected = pd.read_csv(data_directory / "vendor" / name, **options).reset_index()
    expected = expected.set_index(pd.to_datetime(expected[date].astype(str))).sort_index()[
        value_headings
    ]
    expected = expected[expected[value_headings[4]] > 0] * [1, 1, 1, 1, *multipliers]
    result = check(data_directory / "vendor" / name, encoding=get_encoding(name))
    table = result.table
    assert set(table.symbol) == {symbol}
    np.testing.assert_array_equal(table.date, expected.index)
    np.testing.assert_allclose(
        table[[*PRICE_FIELDS, "volume", "amount"][: len(value_headings)]], expected
    )
    expected_kinds = {"subtractive_adjustment"} if name.startswith("eastmoney") else set()
    assert (
        get_finding_kinds(result.market, "development")
        | get_finding_kinds(result.market, "holdout")
        == expected_kinds
    )


@pytest.mark.parametrize("name", ["tushare/601318.SH.csv", "netease_gbk/600519.csv"])
def test_adjusted_returns_match_vendor_returns(data_directory, name):
    column = "pct_chg" if name.startswith("tushare") else "涨跌幅"
    fields = (
        load_test_market(data_directory / "vendor" / name, [column], encoding=get_encoding(name))
        .build_full_panel()
        .fields
    )
    np.testing.assert_allclose(100 * fields["returns"][1:], fields[column][1:], atol=1e-3)


@pytest.mark.parametrize("name", NEGATIVE_PRICE_FILES)
def test_check_rejects_negative_prices(data_directory, name):
    with pytest.raises(DataError, match=r"Negative prices .* Export unadjusted prices"):
        check(data_directory / "vendor" / name, encoding=get_encoding(name))


@pytest.mark.parametrize(
    ("name", "symbol"), [("tdx/sh600519.day", "sh600519"), ("qlib", "SH600519")]
)
def test_binary_source_matches_another_vendor(data_directory, name, symbol):
    table = check(data_directory / "vendor" / name).table.query("symbol == @symbol")
    merged = table.merge(
        check(data_directory / "vendor/netease_gbk", encoding="gbk").table,
        on="date",
        suffixes=("", "_other"),
    )
    assert len(merged) > 500
    for column in (*PRICE_FIELDS, "volume"):
        np.testing.assert_allclose(merged[column], merged[f"{column}_other"], rtol=1e-4)


@pytest.mark.parametrize("name", BOOK_SYMBOL_COUNTS)
def test_order_book_passes_audit(data_directory, name):
    market = check(data_directory / "vendor" / name).market
    assert market.audit.symbols == BOOK_SYMBOL_COUNTS[name]
    assert market.get_problems("development") == market.get_problems("holdout") == []


@pytest.mark.parametrize("name", ["cn_daily", "us_daily", "cn_15min"])
def test_real_price_moves_are_not_problems(data_directory, name):
    assert check(data_directory / f"{name}.parquet").problems == []


def test_real_splits_are_detected_without_factor(data_directory):
    raw = pd.read_parquet(data_directory / "cn_daily.parquet", filters=[("symbol", "<", "000700")])
    assert "unadjusted_splits" in get_finding_kinds(
        load_test_market(raw.drop(columns="adj_factor")), "development"
    )
