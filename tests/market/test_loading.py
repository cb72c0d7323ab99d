from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.errors import DataError, SettingsError
from goant.formula.vocabulary import NONE, PRICE
from goant.market import memory
from goant.market.books.simulator import simulate_book
from goant.market.loading import write_source
from goant.market.reading import binary
from goant.market.values import to_grids, to_long_table
from goant.market.writing import build_clean_table
from tests.market.bars import (
    PRICE_FIELDS,
    add_split,
    assert_same_bars,
    get_finding_kinds,
    load_test_market,
    make_bars,
    pivot_column,
)


def test_factor_adjusts_prices_and_volume_but_not_amount():
    bars = make_bars()
    panel = load_test_market(add_split(bars, "S01", 20)).build_full_panel()
    for name in [*PRICE_FIELDS, "volume", "amount"]:
        np.testing.assert_allclose(panel.fields[name], pivot_column(bars, name), rtol=1e-6)
    vwap = pivot_column(bars, "amount") / pivot_column(bars, "volume")
    np.testing.assert_allclose(panel.fields["vwap"], vwap, rtol=1e-6)
    assert panel.trading["adj_factor"][[19, 20], 1].tolist() == [1, 2]
    assert "adj_factor" not in panel.fields


def test_missing_row_is_a_gap_in_fields_returns_and_members():
    bars = make_bars().drop(index=10)
    panel = load_test_market(bars).build_full_panel()
    close = pivot_column(bars, "close")
    assert not panel.members[10, 0]
    assert np.isnan(panel.fields["returns"][[0, 10, 11], 0]).all()
    np.testing.assert_allclose(panel.fields["returns"][1:], close[1:] / close[:-1] - 1, atol=1e-6)


def test_default_holdout_is_last_quarter_and_development_arrays_own_their_data():
    market = load_test_market(make_bars(days=60))
    panel = market.development()
    assert market.first_holdout_row == len(panel.times) == 45
    assert market.holdout_from == market.build_full_panel().times[45].astype("datetime64[D]").item()
    for array in (panel.times, panel.members, *panel.fields.values()):
        assert array.flags.owndata
        assert array.flags.c_contiguous


def test_holdout_after_last_date_is_empty_and_before_first_date_is_rejected():
    assert load_test_market(make_bars(), holdout_from=date(9999, 1, 1)).first_holdout_row == 60
    with pytest.raises(DataError, match="no development data"):
        load_test_market(make_bars(), holdout_from=date(2020, 1, 1))


def make_bars_with_optional_columns():
    names = [f"3000{number:02}" for number in range(12)]
    bars = make_bars(days=80, names=names).drop(index=[5, 100, 101])
    bars["prev_close"] = bars.groupby("symbol").close.shift()
    bars.loc[[30, 150, 200], "prev_close"] *= 0.97
    return bars.assign(
        volume=bars.volume / 100,
        turnover=np.nan,
        industry=bars.symbol.str[-1],
        in_index=bars.symbol != "300003",
    )


@given(st.integers(0, 10_000))
def test_holdout_rows_do_not_affect_development_panel(seed):
    rng = np.random.default_rng(seed)
    bars = make_bars_with_optional_columns()
    settings = {"holdout_from": "2021-03-29", "universe": "in_index", "fields": ["industry:group"]}
    holdout = bars[bars.date >= "2021-03-29"].sample(frac=rng.random(), random_state=seed)
    for name in [*PRICE_FIELDS, "volume", "amount", "prev_close", "turnover"]:
        holdout[name] = rng.normal(0, 10.0 ** rng.integers(0, 6), len(holdout))
    new_symbols = make_bars(days=200, names=[f"NEW{number}" for number in range(90)])
    new_symbols = new_symbols[new_symbols.date >= "2021-03-29"].assign(industry="!", in_index=True)
    parts = [holdout.assign(in_index=True), holdout[:5], new_symbols[: seed % 2 * 10**6]]
    changed = pd.concat([*parts, bars[bars.date < "2021-03-29"]], ignore_index=True)
    original, scrambled = load_test_market(bars, **settings), load_test_market(changed, **settings)
    assert scrambled.development().content_hash == original.development().content_hash
    assert scrambled.get_problems("development") == []


def test_row_order_does_not_affect_panel():
    bars = make_bars_with_optional_columns()
    shuffled = bars.sample(frac=1, random_state=0)
    assert (
        load_test_market(shuffled).build_full_panel().content_hash
        == load_test_market(bars).build_full_panel().content_hash
    )


def test_appended_file_loads_to_same_panel_as_complete_table(tmp_path):
    bars = make_bars_with_optional_columns().drop(index=range(35, 45))
    bars[bars.date < "2021-03-01"].to_csv(tmp_path / "old.csv", index=False)
    bars[bars.date >= "2021-02-25"].to_parquet(tmp_path / "new.parquet")
    assert (
        load_test_market(tmp_path).build_full_panel().content_hash
        == load_test_market(bars).build_full_panel().content_hash
    )


def test_universe_restricts_members_but_keeps_their_history():
    bars = make_bars()
    member = (bars.symbol != "S00") & ((bars.symbol != "S01") | (bars.date > "2021-02-01"))
    bars["in_index"] = member.astype(object).where(member, None)
    panel = load_test_market(bars, universe="in_index").development()
    assert panel.symbols[0] == "S01"
    assert not panel.members[0, 0]
    assert np.isfinite(panel.fields["close"][0, 0])


def test_membership_columns_require_universe_choice():
    bars = make_bars().assign(in_index=1)
    with pytest.raises(SettingsError, match="--universe in_index or all"):
        load_test_market(bars).require_universe_choice()
    for universe in ("all", "in_index", "IN_INDEX"):
        load_test_market(bars, universe=universe).require_universe_choice()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"universe": "in_indx"}, "Did you mean 'in_index'"),
        ({"universe": "pe"}, "true/false"),
        ({"fields": ["pe"]}, "NAME:UNIT"),
        ({"fields": ["pee:none"]}, "Did you mean 'pe'"),
        ({"fields": ["industry:none"]}, "industry:group"),
        ({"fields": ["adj_factor:none"]}, "cannot be mined"),
        ({"columns": ["close=px"]}, "'px', which is not in the data"),
        ({"bar": "5min"}, "source bars of 1d"),
    ],
)
def test_invalid_setting_error_names_cause(settings, message):
    bars = make_bars().assign(in_index=True, pe=12.5, industry="bank", adj_factor=1.0)
    with pytest.raises((DataError, SettingsError), match=message):
        load_test_market(bars, **settings)


def test_custom_column_enters_vocabulary_only_when_declared():
    bars = add_split(make_bars(), "S00", 5).assign(future=1.5, target=3.0, sector="a", PE=7.0)
    market = load_test_market(
        bars, extra_columns=["future", "sector", "pe", "absent"], fields=["target:price"]
    )
    panel = market.development()
    assert set(panel.vocabulary.fields) == {
        *PRICE_FIELDS,
        "volume",
        "amount",
        "vwap",
        "returns",
        "target",
    }
    assert panel.vocabulary.fields["target"] == PRICE
    assert panel.vocabulary.groups == ()
    assert [panel.fields[name][-1, 0] for name in ("future", "target", "pe")] == [1.5, 6, 7]
    assert list(panel.groups) == list(market.group_columns) == ["sector"]
    assert {"future", "adj_factor", "returns"} <= set(market.numeric_columns)


def test_large_parquet_file_skips_unrequested_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "LARGE_TABLE_BYTES", 0)
    make_bars().assign(pe=1.0, pb=2.0, roe=3.0).to_parquet(tmp_path / "a.parquet")
    market = load_test_market(tmp_path / "a.parquet", ["pe"], fields=["pb:none"])
    assert {"pe", "pb", "amount"} <= market.build_full_panel().fields.keys()
    assert "roe" not in market.rows
    assert "roe" in market.numeric_columns


def test_group_codes_start_at_zero_for_text_and_numeric_columns():
    bars = make_bars(3).assign(
        sector=np.repeat(["b", None, "a"], 60), gics=np.repeat([9, 4, 9], 60)
    )
    panel = load_test_market(bars, fields=["sector:group", "gics:group"]).development()
    assert panel.groups["sector"][0].tolist() == [1, -1, 0]
    assert panel.groups["gics"][0].tolist() == [1, 0, 1]


def test_simulated_flag_survives_clean_table():
    market = load_test_market(make_bars().assign(simulated=True))
    assert market.audit.universes == ()
    assert load_test_market(build_clean_table(market).to_pandas()).development().simulated


@pytest.mark.parametrize("shape", ["long", "indexed", "wide"])
def test_written_frame_loads_to_same_panel(tmp_path, shape):
    frame = make_bars_with_optional_columns().assign(
        note=lambda bars: [1, "a"] * (len(bars) // 2) + [None]
    )
    if shape != "long":
        frame = frame.set_index(["date", "symbol"])
    if shape == "wide":
        frame = frame[[*PRICE_FIELDS, "volume"]].unstack()
    write_source(frame, tmp_path / "data.parquet")
    assert (
        load_test_market(tmp_path / "data.parquet").build_full_panel().content_hash
        == load_test_market(frame).build_full_panel().content_hash
    )


def test_values_round_trip_through_long_table():
    panel = load_test_market(
        make_bars(names=["000001.SZ", "600000.SH"]).drop(index=3)
    ).build_full_panel()
    table = to_long_table(panel, {"vol": panel.fields["close"]})
    assert len(table) == 119
    aliased = table.replace({"000001.SZ": "sz.000001", "600000.SH": "600000"})
    np.testing.assert_array_equal(to_grids(panel, aliased)["vol"], panel.fields["close"])
    with pytest.raises(DataError, match="two different values"):
        to_grids(panel, pd.concat([table, table[:1].assign(vol=0.0)]))
    with pytest.raises(DataError, match="shares no date and symbol"):
        to_grids(panel, table.assign(symbol=table.symbol + "x"))


def test_panel_exceeding_available_memory_is_rejected_with_estimate(monkeypatch):
    market = load_test_market(make_bars())
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 1000)
    with pytest.raises(DataError, match=r"45 bars and 8 symbols needs about"):
        market.development()


def make_half_hour_bars():
    bars = make_bars(days=8 * 12, names=["600000.SH", "000001.SZ"])
    offsets = pd.to_timedelta([600, 630, 660, 690, 810, 840, 870, 900], "min")
    days = pd.bdate_range("2021-01-04", periods=12)
    return bars.assign(date=np.tile(np.add.outer(days.to_numpy(), offsets.to_numpy()).ravel(), 2))


def test_intraday_holdout_starts_at_day_boundary():
    market = load_test_market(make_half_hour_bars().rename(columns={"date": "time"}))
    assert market.development().intraday
    assert market.first_holdout_row == 9 * 8
    assert_same_bars(market, make_half_hour_bars())


@pytest.mark.parametrize(("bar", "bars_per_group"), [("30min", 1), ("1h", 2), ("1d", 8)])
def test_resampled_bars_align_to_session_open(bar, bars_per_group):
    bars = make_half_hour_bars()
    aggregations = {"date": "last", "symbol": "last", "open": "first", "high": "max", "low": "min"}
    aggregations |= {"close": "last", "volume": "sum", "amount": "sum"}
    expected = bars.groupby(bars.index // bars_per_group).agg(aggregations)
    if bar == "1d":
        expected["date"] = expected.date.dt.normalize()
    expected["vwap"] = expected.amount / expected.volume
    market = load_test_market(bars, bar=bar)
    assert_same_bars(market, expected, [*PRICE_FIELDS, "volume", "amount", "vwap"])
    assert market.build_full_panel().intraday == (bar != "1d")


@pytest.fixture(scope="module")
def book():
    return simulate_book(symbols=3, days=4)


def test_written_book_bars_load_to_same_panel(book):
    market = load_test_market(book, bar="5min")
    assert market.development().vocabulary.fields["imbalance1"] == NONE
    reloaded = load_test_market(build_clean_table(market).to_pandas(), bar="5min")
    assert reloaded.build_full_panel().content_hash == market.build_full_panel().content_hash
    assert not get_finding_kinds(market, "development")


@pytest.mark.parametrize("as_join", [False, True])
def test_daily_book_bars_join_daily_panel(book, tmp_path, as_join):
    quotes = load_test_market(book, bar="1d").build_full_panel()
    bars = make_bars(days=6, names=list(quotes.symbols))
    bars["date"] = np.tile(pd.bdate_range(quotes.times[0], periods=6), 3)
    paths = [tmp_path / "daily.parquet", tmp_path / "book.parquet"]
    bars.to_parquet(paths[0])
    book.to_parquet(paths[1])
    market = (
        load_test_market(paths[0], joins=paths[1:])
        if as_join
        else load_test_market(paths, bar="1d")
    )
    panel = market.build_full_panel()
    assert_same_bars(market, bars)
    assert "imbalance1" in panel.vocabulary.fields
    np.testing.assert_array_equal(panel.fields["imbalance1"][:4], quotes.fields["imbalance1"])
    assert np.isnan(panel.trading["half_spread"][4:]).all()
