"""Helpers for small order books whose bars can be verified manually."""

import pandas as pd

from goant.market.books import book_bars
from goant.market.settings import DataSettings

DAY = "2024-01-02"


def make_quote(
    time_of_day, bid=10.0, ask=10.02, bid_sz=100, ask_sz=100, *, symbol="AAA", day=DAY, **columns
):
    best_level = {"bid_px1": bid, "bid_sz1": bid_sz, "ask_px1": ask, "ask_sz1": ask_sz}
    return {"time": pd.Timestamp(f"{day} {time_of_day}"), "symbol": symbol, **best_level, **columns}


def build_bars(*quotes, bar="1min", **options):
    return book_bars(pd.DataFrame(quotes), bar, settings=DataSettings(**options))


def format_times(table):
    return list(table["time"].dt.strftime("%H:%M:%S"))


def assert_same_bars(actual, expected):
    actual, expected = (
        t.astype({"symbol": str}).reset_index(drop=True) for t in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
