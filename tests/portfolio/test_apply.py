import json
from contextlib import suppress
from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import given

from goant.api.trading import apply, backtest, combine
from goant.errors import DataError
from goant.portfolio.freshness import StaleDataError
from goant.portfolio.inputs import read_benchmark, read_holdings
from goant.portfolio.settings import ApplySettings
from tests.evaluation.bounds import sample_boundary_settings
from tests.markets import get_small_market


@pytest.fixture
def table():
    return get_small_market().copy()


def mask_last_date(table):
    return table["date"] == table["date"].max()


def apply_on_last_date(run, table, **settings):
    return apply(run, table, **{"as_of": table["date"].max().date()} | settings)


def test_top_k_needs_only_the_formulas_lookback(finished_run, table):
    full_result = apply_on_last_date(finished_run, table, top=5)
    assert full_result.bars_read == table["date"].nunique()
    assert full_result.warnings == ()
    bar_count = max(formula.lookback for formula in combine(finished_run).formulas) + 2
    first_day = table["date"].drop_duplicates().sort_values().iloc[-bar_count]
    recent = apply_on_last_date(finished_run, table[table["date"] >= first_day], top=5)
    columns = ["symbol", "score", "rank", "weight", "price"]
    pd.testing.assert_frame_equal(recent.table[columns], full_result.table[columns])
    with pytest.raises(DataError, match="more history"):
        apply_on_last_date(finished_run, table[table["date"] > first_day])


def test_targets_fit_capital_and_buffer_retains_holdings(finished_run, table):
    first = apply_on_last_date(finished_run, table, top=4, capital=1e6)
    assert first.holdings["rank"].tolist() == [1, 2, 3, 4]
    assert (first.holdings["shares"] * first.holdings["price"]).round(6).between(2.4e5, 2.5e5).all()
    ranked = first.table.set_index("rank")
    held = {ranked["symbol"][rank].lower(): 2.4e5 // ranked["price"][rank] for rank in (8, 9)}
    second = apply_on_last_date(
        finished_run, table, top=4, capital=1e6, holdings=held | {"GONE": 7}
    )
    holdings = second.holdings.set_index("symbol")
    assert holdings.query("weight > 0")["rank"].tolist() == [1, 2, 3, 8]
    assert holdings["order"][ranked["symbol"][8]] == 0
    assert holdings["order"][ranked["symbol"][9]] == -held[ranked["symbol"][9].lower()]
    assert holdings["order"]["GONE"] == -7
    assert "GONE" in second.warnings[0]


def test_apply_output_is_accepted_as_holdings(finished_run, table, tmp_path):
    table["symbol"] = "=" + table["symbol"].str[3:] + "+A1"
    first = apply_on_last_date(finished_run, table, top=6, out=tmp_path / "book.csv")
    assert not any(
        line.split(",")[1][0] in "=+" for line in (tmp_path / "book.csv").read_text().split()
    )
    second = apply_on_last_date(finished_run, table, top=6, holdings=tmp_path / "book.csv")
    assert second.table["held"].tolist() == first.table["shares"].tolist()
    assert not second.table["order"].any()
    assert second.cash == first.cash
    assert second.settings.capital == pytest.approx(1e7, rel=3e-3)


@pytest.mark.parametrize("rule", [{}, {"top": 6}, {"long_short": True}])
def test_apply_fed_its_fills_gives_backtest_orders(run, table, rule):
    rule = rule | {"combination": "equal"}
    days = table["date"].drop_duplicates().sort_values().iloc[-5:]
    result = backtest(run, window="holdout", start=days.iloc[0].date(), rebalance=1, **rule)
    for day, next_day in pairwise(days):
        past = result.ledger[result.ledger["date"] <= day]
        holdings = past[past["symbol"] != ""].groupby("symbol")["shares"].sum().to_dict()
        cash = 1e7 + past["cash"].sum()
        targets = apply_on_last_date(
            run, table[table["date"] <= day], holdings=holdings, cash=cash, **rule
        )
        orders = targets.table.set_index("symbol")["order"]
        expected = result.ledger[result.ledger["date"] == next_day].query("kind in ['buy', 'sell']")
        sizes = expected["ordered"].where(expected["kind"] == "buy", -expected["ordered"])
        assert orders[orders.abs() > 1e-6].to_dict() == pytest.approx(
            dict(zip(expected["symbol"], sizes, strict=True))
        )


def test_apply_fed_its_output_stays_invested(finished_run, table):
    holdings = None
    for day in table["date"].drop_duplicates().sort_values().iloc[-20::5]:
        targets = apply_on_last_date(finished_run, table[table["date"] <= day], holdings=holdings)
        holdings = targets.holdings
        assert 0 <= targets.cash < 1e-3 * targets.settings.capital
        assert targets.tracking_error == pytest.approx(0.04, rel=0.1)
    assert not any("no cash" in warning for warning in targets.warnings)


def test_apply_orders_fractions_of_expensive_asset(finished_run, table):
    table[["open", "high", "low", "close", "amount"]] *= 1e4
    holdings = apply_on_last_date(finished_run, table, top=4, capital=1e4).holdings
    assert (holdings["order"] * holdings["price"]).tolist() == pytest.approx([2500] * 4, rel=0.01)


@pytest.mark.parametrize(
    ("rows", "symbols", "expected"),
    [
        ("AAA,1000\nSUM,5000", [], ({"AAA": 1000, "SUM": 5000}, None)),
        ("AAA,1000\nSUM,1000", ["SUM"], ({"AAA": 1000, "SUM": 1000}, None)),
        ("AAA,1000\nSum,1000", [], ({"AAA": 1000}, None)),
        ("AAA,1000\nCash,-20.5", [], ({"AAA": 1000}, -20.5)),
        ("CASH,300\nTOTAL,5", ["CASH", "TOTAL"], ({"CASH": 300, "TOTAL": 5}, None)),
    ],
)
def test_read_holdings_tells_tickers_from_totals_and_cash(rows, symbols, expected, tmp_path):
    (tmp_path / "held.csv").write_text(f"symbol,shares\n{rows}\n")
    assert read_holdings(tmp_path / "held.csv", symbols=symbols) == expected


def test_apply_rejects_stale_data(finished_run, table, tmp_path):
    last = table["date"].max()
    apply_on_last_date(finished_run, table, as_of=(last + pd.offsets.BDay(1)).date())
    with pytest.raises(StaleDataError, match="2 trading days"):
        apply_on_last_date(
            finished_run, table, as_of=(last + pd.offsets.BDay(2)).date(), out=tmp_path / "t.csv"
        )
    assert not list(tmp_path.iterdir())
    with pytest.raises(StaleDataError):
        apply(finished_run, table)
    repeat = table[mask_last_date(table)].assign(date=last + pd.offsets.BDay(1))
    with pytest.raises(StaleDataError, match="repeat"):
        apply_on_last_date(finished_run, pd.concat([table, repeat]))


def test_apply_warns_then_fails_as_members_go_missing(finished_run, table):
    partial = apply_on_last_date(
        finished_run, table[~mask_last_date(table) | (table["symbol"] > "SIM0020")]
    )
    assert "members, against the usual" in partial.warnings[0]
    with pytest.raises(DataError, match="min-coverage"):
        apply_on_last_date(
            finished_run, table[~mask_last_date(table) | (table["symbol"] > "SIM0040")]
        )


def test_apply_reports_missing_day_as_low_coverage(finished_run, table):
    day_before = table["date"] == table["date"].max() - pd.offsets.BDay(1)
    gapped = table[~day_before | (table["symbol"] > "SIM0040")]
    with pytest.raises(DataError, match="usual factor values"):
        apply_on_last_date(finished_run, gapped, min_coverage=0.9)
    assert apply_on_last_date(finished_run, gapped, min_coverage=0).coverage < 0.8


def test_apply_reports_unit_change_as_drift(finished_run, table):
    table[["turnover", "volume", "amount"]] *= 1000
    targets = apply_on_last_date(finished_run, table)
    assert any("development range" in warning for warning in targets.warnings)
    drifted = targets.checks.query("drifted")["formula"]
    assert drifted.str.contains("turnover|volume|amount").all()


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "symbol,shares\n000001,1200\n600519.SH,100\n",
        "My book\n\nCode;Quantity\n'000001;1000\n\n600519.SH;100\n000001;200\nTotal;1300\n",
        '证券代码,证券数量\r\n000001,"1,200.00"\r\n600519.SH,100\r\n',
    ],
)
def test_read_holdings_parses_broker_formats(text, encoding, tmp_path):
    (tmp_path / "held.csv").write_bytes(text.encode(encoding))
    assert read_holdings(tmp_path / "held.csv", encoding=encoding).shares == {
        "000001": 1200,
        "600519.SH": 100,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,weight\nA,0.5\n", "`shares`"),
        ("A,100\n", "header row"),
        ("symbol,shares\n,100\n,200\n", "no value in its `symbol` column"),
        ("symbol;shares\nA;1.200\n", "thousands"),
        ("symbol,shares\n", "nothing held"),
        ("symbol,shares\nA,100\nB,many\n", "row 2"),
        ("symbol,shares\nA,-100\n", "0 or more"),
        ("symbol,shares,cash\nA,1,5\nB,1,6\n", "one finite `cash`"),
        ("symbol,shares\nA,\n", "0 or more"),
    ],
)
def test_read_holdings_rejects_invalid_file(text, message, tmp_path):
    (tmp_path / "held.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_holdings(tmp_path / "held.csv")


def test_read_holdings_accepts_empty_mapping():
    assert read_holdings({}) == ({}, None)


def test_readers_require_encoding_for_non_utf8_file(tmp_path):
    holdings_path, benchmark_path = tmp_path / "held.csv", tmp_path / "index.csv"
    holdings_path.write_text("证券代码,证券数量\n600519.SH,100\n", "gb18030")
    bars = get_small_market().query("symbol == 'SIM0001'").assign(symbol="指数")
    bars.to_csv(benchmark_path, index=False, encoding="gb18030")
    with pytest.raises(DataError, match=r"held\.csv.*--encoding"):
        read_holdings(holdings_path)
    with pytest.raises(DataError, match=r"index\.csv.*--encoding"):
        read_benchmark(benchmark_path, None)
    assert read_benchmark(benchmark_path, None, encoding="gb18030").name == "指数"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    settings=sample_boundary_settings(
        ApplySettings, "top", "buffer", "capital", "as_of", "max_age", "min_coverage"
    )
)
def test_targets_are_finite_or_rejected_at_setting_bounds(finished_run, settings):
    with suppress(DataError):
        targets = apply_on_last_date(finished_run, get_small_market(), **settings)
        json.dumps(targets.summary(), allow_nan=False)
