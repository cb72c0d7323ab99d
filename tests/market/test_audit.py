import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from tests.market.bars import (
    PRICE_FIELDS,
    add_split,
    assert_same_bars,
    get_finding_kinds,
    load_test_market,
    make_bars,
    pivot_column,
)

BARS = make_bars(10, 120)
A_SHARES = make_bars(days=120, names=[f"60000{number}.SH" for number in range(10)])


def test_audit_of_clean_bars_has_no_findings():
    audit = load_test_market(BARS).audit
    assert (audit.symbols, audit.dates, audit.findings, audit.set_aside) == (10, 120, (), {})


def test_dropped_rows_are_counted_by_cause():
    bars = BARS.assign(paused=0)
    bars.loc[[3, 4], "volume"] = 0
    bars.loc[130, "paused"] = 1
    bars.loc[250, "close"] = np.nan
    stray = bars[:1].assign(date=pd.Timestamp("2021-01-09"))
    source = pd.concat([bars, bars[10:13], stray, stray.assign(date=pd.NaT)])
    market = load_test_market(source)
    assert market.audit.set_aside == {
        "zero volume": 2,
        "suspended": 1,
        "no price": 1,
        "identical duplicate": 3,
        "stray date": 1,
        "not a data row": 1,
    }
    assert market.audit.rows + sum(market.audit.set_aside.values()) == len(source)
    assert_same_bars(market, BARS.drop(index=[3, 4, 130, 250]))


def test_stray_dates_of_one_symbol_do_not_create_gaps_for_others():
    holiday = BARS.date.between("2021-02-08", "2021-02-16")
    market = load_test_market(BARS[~holiday | (BARS.symbol == "S00")])
    assert (
        market.build_full_panel().content_hash
        == load_test_market(BARS[~holiday]).build_full_panel().content_hash
    )
    assert "2021-02-08" in market.warnings[0]


def test_growing_universe_has_no_stray_dates():
    assert (
        load_test_market(BARS[(BARS.symbol == "S00") | (BARS.date > "2021-03-01")]).audit.dates
        == 120
    )


@pytest.mark.parametrize(
    ("row", "window", "other_window"),
    [(5, "development", "holdout"), (119, "holdout", "development")],
)
def test_conflicting_duplicates_block_only_their_window(row, window, other_window):
    market = load_test_market(pd.concat([BARS, BARS[row : row + 1].assign(close=1.0)]))
    market.require_valid_window(other_window)
    with pytest.raises(DataError, match=r"Conflicting duplicates in 2 rows.*S00 on"):
        market.require_valid_window(window)
    assert np.isnan(market.build_full_panel().fields["close"][row, 0])


@pytest.mark.parametrize(
    ("volume", "amount"), [(100, 1), (100, 1000), (1, 1000), (1, 1e4), (100, 1e4)]
)
def test_volume_and_amount_units_are_normalized(volume, amount):
    scaled = A_SHARES.assign(volume=A_SHARES.volume / volume, amount=A_SHARES.amount / amount)
    assert_same_bars(load_test_market(scaled), A_SHARES)


def test_volume_in_lots_is_normalized_for_one_symbol():
    lot_sizes = np.where(A_SHARES.symbol == "600004.SH", 100, 1)
    assert_same_bars(
        load_test_market(A_SHARES.assign(volume=A_SHARES.volume / lot_sizes)), A_SHARES
    )


def test_turnover_is_read_as_amount_only_if_it_matches_traded_value():
    assert (
        "turnover"
        in load_test_market(BARS.drop(columns="amount").assign(turnover=BARS.volume / 1e6))
        .build_full_panel()
        .fields
    )
    assert_same_bars(load_test_market(BARS.rename(columns={"amount": "turnover"})), BARS)


def test_raw_vwap_is_dropped_when_prices_are_adjusted():
    adjusted = BARS.assign(vwap=BARS.amount / BARS.volume)
    adjusted.loc[adjusted.date < "2021-04-01", PRICE_FIELDS] *= 0.6
    market = load_test_market(adjusted)
    assert "vwap" not in market.build_full_panel().fields
    assert "vwap_dropped" in get_finding_kinds(market)
    assert "subtractive_adjustment" not in get_finding_kinds(market, "development")


def test_single_vwap_outside_its_bar_becomes_nan():
    bars = BARS.copy()
    bars.loc[7, "amount"] *= 3
    market = load_test_market(bars)
    assert np.argwhere(np.isnan(market.build_full_panel().fields["vwap"])).tolist() == [[7, 0]]
    assert get_finding_kinds(market) == {"vwap_outside"}


@pytest.mark.parametrize(
    ("dividends", "kind"), [(5, "subtractive_adjustment"), (30, "negative_prices")]
)
def test_subtractive_adjustment_blocks_development(dividends, kind):
    market = load_test_market(
        BARS.assign(**{name: BARS[name] - dividends for name in PRICE_FIELDS})
    )
    assert kind in get_finding_kinds(market, "development")
    with pytest.raises(DataError, match="Export unadjusted prices"):
        market.require_valid_window("development")


@pytest.mark.parametrize(("bars", "ratio"), [(BARS, 2), (BARS, 0.1), (A_SHARES, 1.4)])
def test_unadjusted_split_blocks_development_unless_prices_are_trusted(bars, ratio):
    split = add_split(bars, bars.symbol[0], 40, ratio)
    load_test_market(split).require_valid_window("development")
    raw = split.drop(columns="adj_factor")
    with pytest.raises(DataError, match=r"Unadjusted splits .* on 2021-03-01.*adj_factor"):
        load_test_market(raw).require_valid_window("development")
    load_test_market(raw).require_valid_window("holdout")
    assert "unadjusted_splits" in get_finding_kinds(load_test_market(raw, trust_prices=True))


@pytest.mark.parametrize(("columns", "multiple"), [(["volume", "amount"], 30), (["high"], 1.3)])
def test_gap_with_volume_or_range_spike_is_not_a_split(columns, multiple):
    crash = add_split(BARS, "S00", 40).drop(columns="adj_factor")
    crash.loc[40, columns] *= multiple
    assert [
        (finding.kind, finding.blocked_window) for finding in load_test_market(crash).audit.findings
    ] == [("jumps", None)]


def test_one_gap_in_adjusted_data_warns_and_two_block_development():
    def audit_with_gaps(*symbols):
        bars = add_split(BARS, "S00", 30)
        for symbol in symbols:
            is_symbol = bars.symbol == symbol
            bars.loc[is_symbol, PRICE_FIELDS] = add_split(BARS, symbol, 40).loc[
                is_symbol, PRICE_FIELDS
            ]
            bars.loc[is_symbol, "volume"] = add_split(BARS, symbol, 40).loc[is_symbol, "volume"]
        return [
            (finding.kind, finding.blocked_window)
            for finding in load_test_market(bars).audit.findings
        ]

    assert audit_with_gaps("S01") == [("jumps", None)]
    assert audit_with_gaps("S01", "S02") == [("unadjusted_splits", "development")]


def test_double_adjustment_blocks_development():
    adjusted_twice = BARS.assign(adj_factor=add_split(BARS, "S00", 40).adj_factor)
    assert get_finding_kinds(load_test_market(adjusted_twice), "development") == {
        "double_adjustment"
    }


@pytest.mark.parametrize("missing", [[0, 1], [50, 51], range(40), range(100)])
def test_missing_factors_do_not_change_returns(missing):
    bars = add_split(BARS, "S00", 40 if len(missing) < 100 else 100)
    bars.loc[list(missing), "adj_factor"] = np.nan
    if len(missing) < 40:
        bars["adj_factor"] *= 3
    returns = load_test_market(bars).build_full_panel().fields["returns"]
    np.testing.assert_allclose(
        returns, load_test_market(BARS).build_full_panel().fields["returns"], atol=1e-6
    )


def test_adjustment_source_is_selected_per_symbol():
    raw = add_split(add_split(add_split(BARS, "S00", 40), "S01", 50), "S02", 60)
    adjusted = raw.close * raw.adj_factor
    mixed = raw.assign(
        adj_factor=raw.adj_factor.where(raw.symbol == "S00"),
        adj_close=adjusted.where(raw.symbol == "S01"),
        pre_close=(adjusted.shift() / raw.adj_factor).where(raw.symbol == "S02"),
    )
    assert_same_bars(load_test_market(mixed), BARS)
    assert load_test_market(mixed).warnings[0].startswith("No adjustment factor for 7 symbols")


def test_symbol_aliases_are_reported():
    assert "spellings" in get_finding_kinds(
        load_test_market(make_bars(names=["600000.SH", "sh.600000"]))
    )


def test_previous_close_is_ignored_when_rows_are_missing():
    sampled = BARS.assign(pre_close=BARS.groupby("symbol").close.shift())[::5]
    market = load_test_market(sampled)
    np.testing.assert_allclose(
        market.build_full_panel().fields["close"], pivot_column(sampled, "close"), rtol=1e-6
    )
    assert {"previous_close", "calendar"} <= get_finding_kinds(market)


def test_ohlc_order_errors_warn_if_rare_and_block_if_frequent():
    bars = BARS.copy()
    bars.loc[9, "close"] = bars.high[9] * 1.01
    assert get_finding_kinds(load_test_market(bars)) == {"ohlc_order"}
    swapped = BARS.rename(columns={"high": "low", "low": "high"})
    assert "ohlc_order" in get_finding_kinds(load_test_market(swapped), "development")


def test_stale_prices_are_reported():
    bars = BARS.copy()
    bars.iloc[20:25, 2:] = bars.iloc[20, 2:].to_numpy(float)
    assert "stale_prices" in get_finding_kinds(load_test_market(bars))


def test_survivorship_is_reported_only_without_delistings():
    bars = make_bars(50, 800)
    assert get_finding_kinds(load_test_market(bars)) == {"survivorship"}
    assert not get_finding_kinds(
        load_test_market(bars[(bars.symbol > "S02") | (bars.date < "2022-01-01")])
    )


def test_missing_holdout_values_are_a_holdout_finding():
    market = load_test_market(BARS.assign(amount=BARS.amount.where(BARS.date < "2021-05-31")))
    assert market.holdout_findings[0].message.startswith("amount is missing for 50% of the holdout")
    assert (market.warnings, market.audit.coverage["amount"]) == ([], {2021: 1})


def test_coverage_is_the_share_of_development_rows_with_a_value():
    market = load_test_market(BARS.assign(amount=BARS.amount.where(BARS.date >= "2021-01-15")))
    assert market.warnings[0].startswith("amount is missing for 10% of the development")
    assert market.audit.coverage["amount"] == {2021: 0.9}


def test_absent_fields_and_operators_are_listed():
    market = load_test_market(BARS.drop(columns="amount").assign(sector="a"))
    assert market.audit.switched_off == ("amount", "vwap", "turnover", "group_rank", "group_demean")
    assert "amount, vwap or turnover" in market.warnings[0]


def test_all_zero_volume_is_not_a_field():
    panel = load_test_market(BARS.assign(volume=0)).build_full_panel()
    assert panel.members.all()
    assert "volume" not in panel.vocabulary.fields


@pytest.mark.parametrize(
    ("own_gap", "volume_multiple", "is_blocked"),
    [(1.09, 5, True), (0.92, 5, True), (1.09, 1, False), (1.09, 12, False)],
)
def test_split_with_a_gap_of_its_own_is_found_on_a_busy_day(own_gap, volume_multiple, is_blocked):
    raw = add_split(BARS, "S00", 40, 2 / own_gap).drop(columns=["adj_factor", "amount"])
    raw.loc[40, "volume"] *= volume_multiple
    kinds = get_finding_kinds(load_test_market(raw), "development")
    assert kinds == ({"unadjusted_splits"} if is_blocked else set())


@pytest.mark.parametrize(("shifted_count", "blocked_window"), [(2, "development"), (8, None)])
def test_sunday_bars_block_development_beside_friday_bars(shifted_count, blocked_window):
    is_early = BARS.symbol.isin(BARS.symbol.unique()[:shifted_count]).astype(int)
    bars = BARS.assign(date=BARS.date - is_early * np.timedelta64(1, "D"))
    bars = bars[bars.symbol.isin(bars.symbol.unique()[:5])]
    assert "sunday_bars" in get_finding_kinds(load_test_market(bars), blocked_window)
