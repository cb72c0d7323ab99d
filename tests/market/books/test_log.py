"""The book reader's counts and warnings describe only the requested dates."""

import numpy as np
import pandas as pd

from goant.market.books import book_bars
from goant.market.books.simulator import simulate_book
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from tests.market.books.snapshots import build_bars, make_quote

SPLIT = np.datetime64("2024-01-04", "ns")
BOOK = simulate_book(symbols=6, days=4, minutes=10, levels=2)
IS_HOLDOUT = BOOK.time >= SPLIT


def corrupt_holdout():
    """Return BOOK with crossed, duplicate, unnamed and unsorted snapshots from SPLIT on."""
    holdout = BOOK[IS_HOLDOUT].copy()
    holdout.loc[holdout.index % 4 > 0, "bid_px1"] += 5
    holdout.loc[holdout.index[1:4], "symbol"] = None
    return pd.concat([BOOK[~IS_HOLDOUT], holdout[::-1], holdout[:40]])


def test_development_notes_are_independent_of_holdout_snapshots():
    expected = book_bars(BOOK[~IS_HOLDOUT]).log.get_notes()
    assert expected.conversions[0].startswith(f"{(~IS_HOLDOUT).sum():,} snapshots")
    assert book_bars(corrupt_holdout()).log.get_notes(end=SPLIT) == expected


def test_holdout_notes_count_rejected_holdout_snapshots():
    bars = book_bars(corrupt_holdout())
    notes = bars.log.get_notes(start=SPLIT)
    assert notes.set_aside == bars.set_aside
    assert notes.set_aside["no time or symbol"] == 6
    assert notes.warnings == ("75% of the snapshots were rejected: crossed book.",)


def test_vwap_warning_belongs_to_first_day_with_trades():
    log = build_bars(
        make_quote("10:00:10", volume=0, amount=0),
        make_quote("10:00:10", day="2024-01-04", volume=3, amount=3003),
    ).log
    assert log.get_notes(end=SPLIT).warnings == ()
    assert "100 times the price" in log.get_notes(start=SPLIT).warnings[0]


def test_format_warning_is_reported_once():
    log = book_bars(BOOK.rename(columns={"cum_volume": "volume"})).log
    assert "running total" in log.get_notes(end=SPLIT).warnings[0]
    assert log.get_notes(start=SPLIT).warnings == ()


def test_market_warnings_are_independent_of_holdout_snapshots():
    settings = DataSettings(holdout_from="2024-01-04")
    assert load_market(corrupt_holdout(), settings).warnings == load_market(BOOK, settings).warnings
