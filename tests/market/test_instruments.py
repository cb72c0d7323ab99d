"""Each symbol is one stock, and other instruments and rows that are not bars are set aside."""

import numpy as np
import pandas as pd
import pytest

from tests.market.bars import (
    PRICE_FIELDS,
    assert_same_bars,
    get_finding_kinds,
    load_test_market,
    make_bars,
)

BARS = make_bars(6)


@pytest.mark.parametrize("heading", ["PERMNO", "permaticker", "perm_id"])
def test_permanent_id_beats_ticker(heading):
    bars = make_bars(names=["90001", "90002"])
    tickers = np.where((bars.symbol == "90001") == (bars.date < "2021-02-01"), "AAA", "BBB")
    source = bars.rename(columns={"symbol": heading}).assign(ticker=tickers)
    assert_same_bars(load_test_market(source), bars)


def test_ticker_that_passes_to_another_isin_blocks_development():
    bars = BARS.assign(isin="US" + BARS.symbol).drop(index=range(20, 25))
    assert load_test_market(bars).get_problems("development") == []
    bars.loc[25:59, "isin"] = "USNEW"
    assert "--column symbol=isin" in load_test_market(bars).get_problems("development")[0]
    assert load_test_market(bars, columns=["symbol=isin"]).audit.symbols == 7


def test_stock_keeps_its_history_across_equity_series():
    bars = BARS.assign(SERIES=np.where(BARS.index % 60 < 30, "EQ", "BE"))
    others = bars[:3].assign(SERIES=["N1", "BL", "BE"], close=1000.0)
    market = load_test_market(
        pd.concat([bars, others, bars[:1].assign(symbol="BOND", SERIES="GS")])
    )
    assert_same_bars(market, BARS)
    assert market.audit.set_aside == {"other series": 4}


def test_conflicting_duplicates_name_the_column_that_differs():
    bars = BARS.assign(venue="XNAS")
    market = load_test_market(pd.concat([bars, bars[:1].assign(venue="XLON", close=1.0)]))
    assert "differ in venue (XNAS, XLON)" in market.get_problems("development")[0]


@pytest.mark.parametrize(
    ("stocks", "others"),
    [
        ("sh600000 sz000001 bj830799", "sh000001 sz399001 sh510300 sz159915 sh880301 sh113001"),
        ("SH600000 SZ300750", "SH000300 SH900901 SZ200002 BJ899050"),
        ("600000 000001", "510300 159915 399001"),
        ("600000.SH 000905.SZ", "000905.SH 000985.CSI"),
        ("AAA BBB", "^GSPC ZVZZT"),
    ],
)
def test_funds_and_indices_beside_stocks_are_set_aside(stocks, others):
    bars = make_bars(names=f"{stocks} {others}".split())
    market = load_test_market(bars)
    assert_same_bars(market, bars[bars.symbol.isin(stocks.split())])
    assert market.audit.set_aside == {"not a stock": 45 * len(others.split())}
    assert (market.audit.market == "cn") == (stocks != "AAA BBB")
    assert_same_bars(load_test_market(bars, instruments="all"), bars)


@pytest.mark.parametrize(
    "names", ["510300.SH 159915.SZ", "000300.SH", "^GSPC", "005930 035720 066570 105560 207940"]
)
def test_funds_alone_and_six_digit_codes_of_other_markets_are_kept(names):
    bars = make_bars(names=names.split())
    assert_same_bars(load_test_market(bars), bars)


def test_qlib_directory_with_an_index_and_a_list_of_indices_is_a_market_of_a_shares(tmp_path):
    bars = make_bars(names=["SH000300", "SH600000"]).drop(columns="amount")
    dates = [f"{day:%Y-%m-%d}" for day in bars.date.unique()]
    for name in ("calendars", "instruments", "features/sh000300", "features/sh600000"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "calendars/day.txt").write_text("\n".join(dates))
    (tmp_path / "instruments/indices.txt").write_text(f"SH000300\t{dates[0]}\t{dates[-1]}\n")
    for symbol, group in bars.groupby("symbol"):
        for name in (*PRICE_FIELDS, "volume"):
            path = tmp_path / "features" / symbol.lower() / f"{name}.day.bin"
            np.float32([0, *group[name]]).tofile(path)
    panel = load_test_market(tmp_path).development()
    assert (panel.symbols, panel.market) == (("SH600000",), "cn")


def test_symbol_named_total_is_a_stock_unless_it_sums_the_others():
    bars = make_bars(names=["AAA", "BBB", "Total"])
    assert_same_bars(load_test_market(bars), bars)
    totals = (
        BARS.drop(columns="symbol").groupby("date", as_index=False).sum().assign(symbol="Total")
    )
    for rows in (totals, totals.assign(**dict.fromkeys(PRICE_FIELDS)), totals[:1]):
        market = load_test_market(
            pd.concat([BARS, rows]).astype(dict.fromkeys(PRICE_FIELDS, float))
        )
        assert_same_bars(market, BARS)
        assert market.audit.set_aside == {"not a data row": min(len(rows), 45)}


@pytest.mark.parametrize(
    "line",
    [
        "2021-01-12,S00,0.24 Dividend,0.24 Dividend,0.24 Dividend,0.24 Dividend,,",
        "2021-01-09,S00,停牌,停牌,停牌,停牌,--,--",
        ",,S00,S00,S00,S00,S00,S00",
        "360 rows,,,,,,123456,",
    ],
)
def test_line_that_is_not_a_bar_is_counted(tmp_path, line):
    (tmp_path / "a.csv").write_text(BARS.to_csv(index=False) + line + "\n")
    market = load_test_market(tmp_path / "a.csv")
    assert_same_bars(market, BARS)
    assert market.audit.set_aside == {"not a data row": 1}


@pytest.mark.parametrize(("row", "window"), [(3, "development"), (59, "holdout")])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_word_in_numeric_column_is_missing_and_reported_in_its_window(
    tmp_path, row, window, options
):
    values = BARS.close / 4
    texts = values.astype(str).str.replace(".", options.get("decimal", "."))
    source = BARS.assign(pe=texts.mask(BARS.index == row, "pending"))
    source.to_csv(tmp_path / "a.csv", index=False, **options)
    market = load_test_market(tmp_path / "a.csv", fields=["pe:none"])
    assert_same_bars(market, BARS.assign(pe=values.mask(BARS.index == row)), ["pe"])
    (finding,) = (*market.audit.findings, *market.holdout_findings)
    assert (finding.window, "'pending' for S00" in finding.message) == (window, True)


def test_declared_group_keeps_its_words():
    bars = BARS.assign(rating=BARS.symbol.str[-1].replace("5", "NR"))
    market = load_test_market(bars, fields=["rating:group"])
    assert len(np.unique(market.development().groups["rating"])) == 6
    assert get_finding_kinds(market) == set()


@pytest.mark.parametrize(("heading", "problem_count"), [("figi", 1), ("cusip", 0)])
def test_id_that_changes_without_a_gap_blocks_only_if_it_is_permanent(heading, problem_count):
    bars = BARS.assign(**{heading: "ID" + BARS.symbol})
    bars.loc[25:59, heading] = "IDNEW"
    assert len(load_test_market(bars).get_problems("development")) == problem_count


def test_cusip_may_change_after_a_gap_beside_a_permno():
    bars = BARS.assign(cusip="ID" + BARS.symbol).drop(index=range(20, 25))
    bars.loc[25:59, "cusip"] = "IDNEW"
    market = load_test_market(bars.rename(columns={"symbol": "permno"}))
    assert market.get_problems("development") == []


def test_renamed_ticker_is_reported_with_the_id_that_joins_it():
    bars = BARS.assign(isin="US" + BARS.symbol)
    bars.loc[25:59, "symbol"] = "NEW"
    (warning,) = load_test_market(bars).warnings
    assert "NEW on 2021-02-08" in warning
    assert "--column symbol=isin" in warning


def test_indian_fund_is_dropped_by_its_isin():
    bars = BARS.assign(ISIN=np.where(BARS.symbol == "S00", "INF", "INE") + BARS.symbol)
    assert_same_bars(load_test_market(bars), BARS[BARS.symbol != "S00"])
