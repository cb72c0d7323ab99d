import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError, SettingsError
from goant.market import memory
from goant.market.books.simulator import simulate_book
from goant.market.intraday import chunks, partitions, store
from goant.market.loading import load_market
from goant.market.settings import DataSettings
from tests.intraday.samples import build_bars, compute_values, derive_daily, load_joined

TEXTS = ("day_std(returns)", "day_last(close)", "day_sum(volume)", "day_time_of_max(high)")
BARS = build_bars()
DAILY = derive_daily(BARS)
LONG_BARS = build_bars(day_count=80, missing_share=0)
LONG_DAILY = derive_daily(LONG_BARS)
DATES = LONG_DAILY["date"].unique()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return compute_values(load_joined(DAILY, BARS, tmp_path_factory.mktemp("bars")), *TEXTS)


def list_finding_kinds(market):
    return {finding.kind for finding in market.audit.findings}


def write_csv(path):
    BARS.to_csv(path / "bars.csv", index=False, sep=";")
    return path / "bars.csv"


def write_file_per_symbol(path):
    for symbol, rows in BARS.groupby("symbol"):
        rows.drop(columns="symbol").to_csv(path / f"sh{symbol[:6]}.csv", index=False)
    (path / "notes.txt").write_text("Downloaded on Monday")
    return path


def write_file_per_day(path):
    for day, rows in BARS.groupby(BARS["time"].dt.date):
        rows.rename(columns=str.upper).to_parquet(path / f"{day}.parquet")
    return path


def write_duplicates_in_lots(path):
    pd.concat([BARS, BARS[:9]]).eval("volume = volume / 100").to_feather(path / "bars.feather")
    return path / "bars.feather"


@pytest.mark.parametrize("chunk_cells", [50, 1 << 20])
@pytest.mark.parametrize(
    "write", [write_csv, write_file_per_symbol, write_file_per_day, write_duplicates_in_lots]
)
def test_layout_and_chunk_size_change_no_value(tmp_path, monkeypatch, expected, write, chunk_cells):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", chunk_cells)
    monkeypatch.setattr(partitions, "_BUFFER_BYTES", chunk_cells)
    market = load_joined(DAILY, write(tmp_path), tmp_path)
    pd.testing.assert_frame_equal(compute_values(market, *TEXTS), expected)


def test_daily_bars_are_derived_from_intraday_data_alone(tmp_path):
    bars = BARS.assign(industry=BARS["symbol"].str[5] + "x", in_index=BARS["symbol"] > "600001")
    bars.to_parquet(path := tmp_path / "bars.parquet")
    settings = {"universe": "in_index", "fields": ["industry:group"]}
    texts = (*TEXTS, "open", "high", "low", "volume", "ts_pct(group_mean(close, industry), 1)")
    daily = DAILY.merge(bars[["symbol", "industry", "in_index"]].drop_duplicates())
    derived, given = (
        compute_values(load_joined(source, path, tmp_path, **settings), *texts)
        for source in (path, daily)
    )
    pd.testing.assert_frame_equal(derived, given)


@pytest.mark.parametrize("adjusted_source", ["neither", "daily", "intraday"])
def test_intraday_prices_take_the_adjustment_of_the_daily_bars(tmp_path, adjusted_source):
    def halve_after_split(table, column):
        factor = np.where(table[column] >= "2024-01-05", 2.0, 1.0)
        prices = {name: table[name] / factor for name in ("open", "high", "low", "close")}
        return table.assign(**prices, volume=table["volume"] * factor, adj_factor=factor)

    daily = DAILY if adjusted_source == "daily" else halve_after_split(DAILY, "date")
    bars = halve_after_split(BARS, "time").drop(columns="adj_factor")
    market = load_joined(daily, BARS if adjusted_source == "intraday" else bars, tmp_path)
    values = compute_values(market, "day_last(close) / close", "day_sum(volume) / volume")
    np.testing.assert_allclose(values, 1, rtol=1e-6)
    assert ("intraday_prices" in list_finding_kinds(market)) == (adjusted_source != "neither")


def test_start_stamps_become_ends_and_bar_merges_within_sessions(tmp_path):
    clocks = pd.timedelta_range("09:30:00", "14:55:00", freq="5min")
    clocks = clocks[(clocks < "11:30:00") | (clocks >= "13:00:00")]
    bars = DAILY.merge(pd.DataFrame({"clock": clocks}), how="cross")
    bars["time"] = bars.pop("date") + bars.pop("clock")
    texts = (
        "day_first(minute)",
        "day_last(minute)",
        "day_count(close)",
        "day_max(ts_delta(minute, 1))",
    )
    for bar, row in ((None, [575, 900, 48, 95]), ("30min", [600, 900, 8, 120])):
        values = compute_values(load_joined(DAILY, bars, tmp_path, bar=bar), *texts)
        assert values.drop_duplicates().to_numpy().tolist() == [row]
    with pytest.raises(SettingsError, match="not a multiple"):
        load_joined(DAILY, bars, tmp_path, bar="7min")


def test_scores_cover_the_dates_and_symbols_that_have_bars(tmp_path):
    days, symbols = LONG_BARS["time"].dt.normalize(), LONG_BARS["symbol"]
    is_kept = days.between(DATES[20], DATES[69]) & (symbols != "600005.SH") & (days != DATES[30])
    is_kept &= (symbols != "600004.SH") | (days <= DATES[35])
    is_kept |= (days == DATES[19]) & (symbols == "600000.SH")
    market = load_joined(LONG_DAILY, LONG_BARS[is_kept], tmp_path)
    texts = "day_std(returns)", "ts_mean(rank(volume), 10)"
    values = compute_values(market, *texts)
    counts = values.groupby("date").size()
    assert counts.to_dict() == {DATES[row]: 5 if row < 55 else 4 for row in range(20, 70)}
    assert values.loc[DATES[30], texts[0]].isna().all()
    assert values.loc[DATES[20]].notna().all(axis=None)
    assert market.holdout_from == DATES[57].date()
    assert {"intraday_coverage", "intraday_gaps"} <= list_finding_kinds(market)


def test_default_holdout_of_a_short_history_is_long_enough_to_open(tmp_path):
    assert load_joined(LONG_DAILY, LONG_BARS, tmp_path).holdout_from == DATES[-30].date()


def test_holdout_bars_affect_nothing_in_development(tmp_path):
    is_sealed = LONG_BARS["time"] >= DATES[60]
    sealed = LONG_BARS[is_sealed].eval("close = close * 3").assign(secret=1.0)
    changed = pd.concat([LONG_BARS[~is_sealed], sealed, sealed[:1].assign(volume=7.0)])
    original, market = (
        load_joined(LONG_DAILY, bars, tmp_path, holdout_from=DATES[60].date())
        for bars in (LONG_BARS, changed)
    )
    panel = market.development()
    assert panel.content_hash == original.development().content_hash
    assert (market.audit, market.intraday_columns) == (original.audit, original.intraday_columns)
    assert max(day.name for day in panel.intraday_data.days.values()) < str(DATES[60].date())
    assert "differ in their values" in market.get_problems("holdout")[0]


def test_field_declares_a_column_of_the_intraday_data(tmp_path):
    bars = BARS.assign(trades=BARS["volume"] / 100, undeclared=1.0)
    market = load_joined(DAILY, bars, tmp_path, fields=["trades:none"])
    vocabulary = market.schema.vocabulary
    assert "trades" in vocabulary.intraday_fields.keys() - vocabulary.fields.keys()
    assert "undeclared" in set(market.intraday_columns) - vocabulary.intraday_fields.keys()


def test_bars_dated_a_day_early_stop_a_search(tmp_path):
    early = LONG_BARS.assign(time=LONG_BARS["time"] - pd.offsets.BDay())
    [problem] = load_joined(LONG_DAILY, early, tmp_path).get_problems("development")
    assert "reveal the future" in problem


@pytest.mark.parametrize(
    ("bars", "settings", "message"),
    [
        (DAILY, {}, "one bar a day"),
        (BARS.assign(close=0.0), {}, "no valid bar"),
        (BARS.drop(columns="open"), {}, "no column open"),
        (BARS.assign(symbol="X" + BARS["symbol"]), {}, "No intraday symbol"),
        (BARS.assign(time=BARS["time"] + pd.Timedelta(days=70)), {}, "has no date of the daily"),
        (BARS[BARS["time"] > "2024-01-05"], {"holdout_from": "2024-01-04"}, "later --holdout-from"),
    ],
)
def test_unusable_source_is_refused_with_its_cause(tmp_path, bars, settings, message):
    with pytest.raises(DataError, match=message):
        load_joined(DAILY, bars, tmp_path, **settings)


def test_source_that_cannot_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "build_store", None)
    with monkeypatch.context() as patch:
        patch.setattr(memory, "get_available_bytes", lambda: 1000)
        with pytest.raises(DataError, match=r"intraday data needs about .* GB of memory"):
            load_joined(DAILY, BARS, tmp_path)
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(DataError, match=r"needs about .* GB of disk space"):
        load_joined(DAILY, BARS, tmp_path)


def test_store_is_reused_rebuilt_and_evicted(tmp_path, monkeypatch, expected):
    monkeypatch.setenv("GOANT_CACHE", str(tmp_path / "cache"))
    BARS.to_parquet(path := tmp_path / "bars.parquet")
    settings = DataSettings(intraday=path)
    directory = store.open_store(settings).directory
    with monkeypatch.context() as patch:
        patch.setattr(store, "build_store", None)
        assert store.open_store(settings).directory == directory
    next(directory.glob("*.f32")).write_bytes(b"truncated")
    pd.testing.assert_frame_equal(compute_values(load_market(DAILY, settings), *TEXTS), expected)
    os.utime(directory, (time.time() - 1e6,) * 2)
    BARS[1:].to_parquet(path)
    assert store.open_store(settings).directory != directory
    assert not directory.exists()


def test_order_books_give_the_fields_of_their_bars(tmp_path):
    books = simulate_book(symbols=3, days=3, minutes=15, seed=1)
    books.sample(frac=1, random_state=0).to_parquet(path := tmp_path / "books.parquet")
    market = load_joined(path, path, tmp_path, bar="5min")
    names = ["relative_spread", "imbalance", "bid_depth", "flow_imbalance"]
    assert set(names) <= market.schema.vocabulary.intraday_fields.keys()
    bars = compute_values(load_market(books, DataSettings(bar="5min")), *names).reset_index()
    means = bars.groupby([bars["date"].dt.normalize(), "symbol"])[names].mean()
    actual = compute_values(market, *(f"day_mean({name})" for name in names))
    np.testing.assert_allclose(actual, means, rtol=1e-4, atol=1e-6)
