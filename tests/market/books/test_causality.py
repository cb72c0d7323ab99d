"""A bar's values and existence depend neither on later data nor on the order of rows."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goant.market.books import book_bars, sources
from goant.market.books.simulator import simulate_book
from goant.market.settings import DataSettings
from tests.market.books.snapshots import assert_same_bars

CN_SETTINGS = DataSettings(market="cn")


@cache
def simulate_dirty_book(seed):
    """Return sparse quotes with halts, crossed and one-sided books, gaps and missing totals."""
    rng = np.random.default_rng(seed)
    book = simulate_book(symbols=3, days=2, minutes=12, levels=2, seed=seed, quiet=0.85)
    book["time"] += pd.to_timedelta(rng.integers(0, 2900, len(book)), "ms")
    book["prev_close"] = book.groupby(["symbol", book.time.dt.day])["last"].transform("first")
    book["phase"] = np.where(rng.random(len(book)) < 0.05, "HALT", "TRADE")
    book.loc[rng.random(len(book)) < 0.05, "bid_px1"] += 0.5
    book.loc[rng.random(len(book)) < 0.05, ["ask_sz1", "ask_sz2"]] = 0
    book.loc[rng.random(len(book)) < 0.2, "cum_amount"] = np.nan
    is_gap = (book.symbol == "SIM0002") & book.time.dt.minute.between(32, 39)
    return book[~is_gap].sort_values("time", kind="stable", ignore_index=True)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 5), bar=st.sampled_from(["3s", "7s", "1min"]), quantile=st.floats(0.1, 0.9)
)
def test_intraday_bars_are_independent_of_later_snapshots(seed, bar, quantile):
    book = simulate_dirty_book(seed)
    full_table = book_bars(book, bar, settings=CN_SETTINGS).table
    end = full_table.time.quantile(quantile, interpolation="lower")
    earlier_rows = book[book.time <= end]
    other_book = simulate_dirty_book(seed + 100).replace({"SIM0001": "NEW"})
    for modified_book in (
        earlier_rows,
        pd.concat([earlier_rows, other_book[other_book.time > end]]),
    ):
        table = book_bars(modified_book, bar, settings=CN_SETTINGS).table
        assert_same_bars(table[table.time <= end], full_table[full_table.time <= end])


def test_daily_bars_are_independent_of_later_days():
    book = simulate_dirty_book(1)
    first_day = book[book.time < "2024-01-03"]
    full_table = book_bars(book, "1d").table
    assert_same_bars(book_bars(first_day, "1d").table, full_table[full_table.time < "2024-01-03"])


@pytest.mark.parametrize("bar", ["3s", "1min", "1d"])
@pytest.mark.parametrize(
    "reorder",
    [
        lambda book: book.sort_values("symbol", kind="stable"),
        lambda book: book[::-1],
        lambda book: book.sample(frac=1, random_state=0),
        lambda book: [day for _, day in book.groupby(book.time.dt.day)][::-1],
    ],
    ids=["by symbol", "newest first", "shuffled", "days reversed"],
)
def test_bars_are_independent_of_row_order(reorder, bar):
    book = simulate_dirty_book(2)
    expected, bars = book_bars(book, bar), book_bars(reorder(book), bar)
    assert_same_bars(bars.table, expected.table)
    assert bars.set_aside == expected.set_aside


@pytest.mark.parametrize("batch_rows", [1, 7])
@pytest.mark.parametrize("order", ["time", "symbol"])
def test_bars_are_independent_of_batch_size(monkeypatch, batch_rows, order):
    book = simulate_dirty_book(3).sort_values(order, kind="stable")
    book = book.loc[book.index.repeat(1 + (book.index % 9 == 0))]
    expected = book_bars(book, "20s")
    monkeypatch.setattr(sources, "_FRAME_BATCH_ROWS", batch_rows)
    bars = book_bars(book, "20s")
    assert_same_bars(bars.table, expected.table)
    assert bars.set_aside == expected.set_aside


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "newest first"])
def test_peak_memory_is_independent_of_day_count(tmp_path, step):
    def measure_peak_bytes(days):
        path = tmp_path / f"{days}.parquet"
        simulate_book(symbols=10, days=days, levels=1)[::step].to_parquet(path)
        tracemalloc.start()
        book_bars(path, "1d")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    bytes_per_day = 10 * 4800 * 64
    assert (
        measure_peak_bytes(24) - measure_peak_bytes(9) < 4 * bytes_per_day
    )  # the prefetch depth varies
