"""Order books loaded through `load_market`."""

import numpy as np
import pandas as pd

from goant.market.books import book_bars
from goant.market.books.fields import MINED_FIELDS
from goant.market.books.simulator import simulate_book
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from goant.market.simulator import simulate_market

BOOK = simulate_book(symbols=6, days=4, minutes=10, levels=3)


def test_load_market_builds_intraday_panel_with_quoted_costs():
    market = load_market(BOOK, DataSettings(bar="30s"))
    panel = market.development()
    assert (panel.intraday, panel.simulated, panel.shape) == (True, True, (3 * 40, 6))
    assert MINED_FIELDS.keys() <= panel.vocabulary.fields.keys()
    assert {"half_spread", "ask_cost3", "bid_value3"} <= panel.trading.keys()
    assert not panel.trading.keys() & panel.fields.keys()
    assert not market.get_problems("development")


def test_development_panel_is_independent_of_holdout_snapshots():
    other_book = simulate_book(symbols=8, days=4, minutes=30, levels=3, seed=9)
    modified_book = pd.concat(
        [BOOK[BOOK.time < "2024-01-05"], other_book[other_book.time > "2024-01-05"]]
    )
    hashes = {
        load_market(b, DataSettings()).development().content_hash for b in (BOOK, modified_book)
    }
    assert len(hashes) == 1


def test_load_market_applies_column_map_to_book():
    book = BOOK.rename(columns={f"bid_px{level}": f"BP{level}" for level in (1, 2, 3)})
    mapped = load_market(book, DataSettings(columns=["bid_px{}=BP{}"]))
    assert (
        mapped.build_full_panel().content_hash
        == load_market(BOOK, DataSettings()).build_full_panel().content_hash
    )


def test_daily_book_bars_join_daily_panel(tmp_path):
    daily = simulate_market(symbols=6, days=30)
    first_date = pd.Timestamp(daily.date.unique()[6])  # a Tuesday, like the book's first day
    book = BOOK.assign(time=BOOK.time + (first_date - pd.Timestamp("2024-01-02")))
    daily.to_parquet(tmp_path / "daily.parquet")
    book.to_parquet(tmp_path / "book.parquet")
    settings = DataSettings(joins=[tmp_path / "book.parquet"])
    panel = load_market(tmp_path / "daily.parquet", settings).development()

    bars = book_bars(book, "1d").table.pivot(index="time", columns="symbol", values="imbalance")
    imbalance = panel.fields["imbalance"]
    np.testing.assert_array_equal(imbalance[6:10], bars)
    assert np.isnan(imbalance[:6]).all()
    assert np.isnan(imbalance[10:]).all(), "book fields must not be forward-filled to later days"
    assert "imbalance" in panel.vocabulary.fields
    assert "half_spread" in panel.trading
