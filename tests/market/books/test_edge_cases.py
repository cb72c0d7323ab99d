"""Auctions, session breaks, invalid books, running totals and repeated timestamps."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError, SettingsError
from goant.market.books import book_bars
from goant.market.books.simulator import simulate_book
from tests.market.books.snapshots import assert_same_bars, build_bars, format_times, make_quote

A_SHARE_DAY = [
    make_quote(time_of_day, bid, ask, symbol="600000.SH", cum_volume=total)
    for time_of_day, bid, ask, total in [
        ("09:20:00", 10.5, 10.5, 0),
        ("09:25:01", 10.0, 10.02, 5000),
        ("09:30:00", 10.0, 10.02, 5100),
        ("11:30:00", 10.1, 10.12, 5300),
        ("12:00:00", 10.1, 10.12, 5300),
        ("13:00:00", 10.2, 10.22, 5600),
        ("14:57:00", 10.3, 10.32, 6000),
        ("14:58:00", 11.0, None, 6000),
        ("15:00:02", 10.9, 10.92, 9000),
    ]
]


def test_a_share_bars_follow_sessions_and_exclude_auctions():
    bars = build_bars(*A_SHARE_DAY, bar="1h")
    assert format_times(bars.table) == ["10:30:00", "11:30:00", "14:00:00", "15:00:00"]
    assert list(bars.table.volume) == [100, 200, 300, 400]
    assert list(bars.table.realized_vol) == [0, 0, 0, 0], "no return spans a break"
    assert bars.set_aside == {"outside continuous trading": 5}
    assert "56% of the snapshots" in bars.log.get_notes().warnings[0]


def test_partial_bar_ends_at_session_close():
    assert format_times(build_bars(*A_SHARE_DAY, bar="50min").table)[:2] == ["10:20:00", "11:30:00"]


def test_daily_bar_includes_auction_trades_and_excludes_auction_quotes():
    bars = build_bars(*A_SHARE_DAY, bar="1d")
    (day,) = bars.table.itertuples()
    assert not bars.intraday
    assert day.time == pd.Timestamp("2024-01-02")
    assert (day.open, day.high, day.volume) == pytest.approx((10.01, 10.31, 9000))


def test_market_setting_overrides_symbol_hours():
    assert "12:00:00" in format_times(build_bars(*A_SHARE_DAY, market="plain").table)
    with pytest.raises(DataError, match="outside continuous trading: 1"):
        build_bars(make_quote("03:00:00"), market="cn")


def test_bar_is_right_closed_and_stays_on_its_date():
    table = build_bars(
        make_quote("10:01:00"), make_quote("10:01:00.001"), make_quote("23:59:30")
    ).table
    assert format_times(table) == ["10:01:00", "10:02:00", "23:59:59"]


def test_book_is_forward_filled_for_five_minutes():
    active_quotes = [
        make_quote(f"10:{minute:02d}:30", symbol="BBB", amount=5) for minute in range(10)
    ]
    sparse_quotes = [
        make_quote("10:00:10", amount=7),
        make_quote("10:00:20", 10.02, 10.04, 300, amount=3),
    ]
    table = build_bars(
        *sparse_quotes, make_quote("10:09:10", amount=1), *active_quotes
    ).table.query("symbol == 'AAA'")
    assert [int(time_of_day[3:5]) for time_of_day in format_times(table)] == [1, 2, 3, 4, 5, 10]
    filled = table.iloc[1:5]
    assert (filled[["open", "high", "low", "close"]] == np.float32(10.03)).all().all()
    assert (filled[["imbalance1", "mean_imbalance"]] == 0.5).all().all()
    assert not filled[["amount", "order_flow", "realized_vol", "snapshots"]].any().any()
    assert table.order_flow.iloc[-1] == 0, "order flow must ignore a stale book"


def test_halt_stops_forward_fill():
    active_quotes = [
        make_quote(f"10:0{minute}:30", symbol="BBB", phase="T0") for minute in range(5)
    ]
    bars = build_bars(
        make_quote("10:00:10", phase="T0"), make_quote("10:02:10", phase="H0"), *active_quotes
    )
    assert format_times(bars.table.query("symbol == 'AAA'")) == ["10:01:00", "10:02:00"]
    assert bars.set_aside == {"auction or halt": 1}


@pytest.mark.parametrize("empty_ask", [(None, 0), (0, 0), (10.02, 0), (None, None)])
def test_empty_ask_side_has_no_liquidity(empty_ask):
    (bar,) = build_bars(
        make_quote("10:00:10", 11.0, empty_ask[0], 900, empty_ask[1])
    ).table.itertuples()
    assert (bar.close, bar.microprice, bar.imbalance1) == (11, 11, 1)
    assert (bar.ask_value1, bar.ask_slope, bar.bid_value1, bar.bid_cost1) == (0, 0, 9900, 0)
    assert np.isnan([bar.ask_cost1, bar.half_spread, bar.relative_spread]).all()


def test_invalid_books_are_counted_and_their_trades_retained():
    second_level = {"bid_px2": 9.9, "bid_sz2": 1, "ask_px2": 10.9, "ask_sz2": 1}
    bars = build_bars(
        make_quote("10:00:01", volume=1, **second_level),
        make_quote("10:00:02", 10.5, 10.4, volume=16, **second_level),
        make_quote("10:00:03", 10.4, 10.4, volume=4, **second_level),
        make_quote("10:00:04", 9.8, 10.4, volume=8, **second_level),
        make_quote("10:00:05", None, None, 0, 0, volume=2),
        make_quote("10:00:05", ask_sz=None, volume=0, **second_level),
        make_quote("10:00:06", volume=32, **second_level),
        make_quote("10:00:07", symbol=None, volume=64, **second_level),
    )
    assert bars.set_aside == {
        "crossed book": 2,
        "levels out of order": 1,
        "empty book": 1,
        "price or size missing": 1,
        "no time or symbol": 1,
    }
    (bar,) = bars.table.itertuples()
    assert (bar.volume, bar.snapshots, bar.high) == (63, 2, bar.low)


def test_repeated_timestamps_are_ordered_and_duplicates_dropped():
    first = make_quote("10:00:10", amount=5)
    bars = build_bars(first, first, make_quote("10:00:10", 10.02, 10.04, amount=7))
    assert bars.set_aside == {"identical duplicate": 1}
    assert (bars.table.amount[0], bars.table.close[0]) == pytest.approx((12, 10.03))


def test_running_totals_reset_daily_and_ignore_delayed_duplicates():
    totals = {"10:00:10": 900, "10:00:20": 1000, "10:01:10": 950, "10:01:20": 1200}
    quotes = [
        make_quote(time_of_day, day=day, cum_volume=total)
        for day in ("2024-01-02", "2024-01-03")
        for time_of_day, total in totals.items()
    ]
    assert list(build_bars(*quotes).table.volume) == [100, 200, 100, 200]


@pytest.mark.parametrize("minutes", [2, 60])
def test_undeclared_running_total_is_detected(minutes):
    book = simulate_book(symbols=2, days=2, minutes=minutes, levels=1)
    bars = book_bars(book.rename(columns={"cum_volume": "volume", "cum_amount": "amount"}))
    assert_same_bars(bars.table, book_bars(book).table)
    assert "running total" in bars.log.get_notes().warnings[0]


def test_vwap_is_dropped_when_volume_is_in_lots():
    bars = build_bars(make_quote("10:00:10", volume=3, amount=3003))
    assert "vwap" not in bars.table
    assert "100 times the price" in bars.log.get_notes().warnings[0]


def test_adj_factor_steps_at_split():
    days = [("02", 20.0, 19.9), ("03", 20.2, 20.1), ("04", 10.2, 10.105), ("05", 10.0, 10.2)]
    quotes = [
        make_quote("10:00:10", bid, bid + 0.02, day=f"2024-01-{day}", prev_close=prev_close)
        for day, bid, prev_close in days
    ]
    assert list(build_bars(*quotes, bar="1d").table.adj_factor) == pytest.approx([1, 1, 2, 2])


@pytest.mark.parametrize("bar", ["1s", "2d", "1M", "500ms", "minute", "0min", "-5min", "1.5h"])
def test_invalid_bar_length_is_rejected(bar):
    with pytest.raises(SettingsError, match="3s to 1d"):
        build_bars(make_quote("10:00:10"), bar=bar)


@pytest.mark.parametrize("bar", [None, "60s", "1m", "1 Minute", "1MIN"])
def test_bar_length_accepts_minute_aliases(bar):
    assert format_times(build_bars(make_quote("10:00:10"), bar=bar).table) == ["10:01:00"]


@pytest.mark.parametrize("name", ["book_cn_5x1d", "book_cn_30x1h"])
def test_real_bar_volumes_sum_to_reported_totals(real_data, name):
    book = pd.read_parquet(real_data / f"data/{name}.parquet")
    daily = book_bars(book, "1d").table.set_index("symbol")
    np.testing.assert_allclose(daily.volume, book.groupby("symbol").cum_volume.max(), rtol=1e-6)
    continuous = book[book.time.dt.strftime("%H:%M:%S").between("09:29:00", "14:57:00")]
    opening = book[book.time.dt.strftime("%H:%M") < "09:30"].groupby("symbol").cum_volume.max()
    expected = continuous.groupby("symbol").cum_volume.max() - opening
    summed = book_bars(book, "3s").table.groupby("symbol").volume.sum()
    np.testing.assert_allclose(summed, expected, rtol=1e-3)
