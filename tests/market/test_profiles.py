"""Market profiles: the built-in ones, their inference, and the user's own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant import api
from goant.errors import DataError, SettingsError
from goant.market.rules import compute_price_limits, get_levies, list_rule_notes
from goant.market.rules_schema import parse_market
from goant.market.settings import DataSettings
from goant.search.settings import RunSettings, validate_settings
from tests.market.bars import get_finding_kinds, get_lot_sizes, load_test_market, make_bars
from tests.portfolio.panels import build_raw_panel

COINS = [f"{coin}USDT" for coin in ("BTC", "ETH", "BNB", "ADA", "XRP", "DOT")]
HONG_KONG_CODES = [f"{code:04}.HK" for code in (5, 700, 941, 1299, 2318, 9988)]
US_HOLIDAYS = ["2021-01-18", "2021-05-31", "2021-09-06"]


def make_bars_at(times, names):
    bars = make_bars(days=len(times), names=names)
    return bars.assign(date=np.tile(times, len(names)))


def read_profile(tmp_path, text):
    path = tmp_path / "desk.toml"
    path.write_text(text)
    return validate_settings(DataSettings, {"market": str(path)}).market


@pytest.mark.parametrize(
    ("market", "day", "buy", "sell"),
    [
        ("us", "2021-02-24", 0, 0.221),
        ("us", "2021-02-25", 0, 0.051),
        ("us", "2025-05-14", 0, 0),
        ("hk", "2021-07-30", 10.97, 10.97),
        ("hk", "2022-01-03", 13.985, 13.985),
        ("hk", "2023-11-17", 11.05, 11.05),
        ("hk", "2025-06-30", 11.27, 11.27),
        ("crypto", "2022-01-01", 0, 0),
    ],
)
def test_levies_in_basis_points_follow_their_dates(market, day, buy, sell):
    fee, tax = get_levies(market, np.array([day], "M8[ns]"))
    assert 1e4 * (fee + tax)[:, 0] == pytest.approx([buy, sell])


def test_beijing_limits_round_inward():
    panel = build_raw_panel([[84.63, 10.0]] * 2, symbols=["830799.BJ", "920001.BJ"])
    up, down = compute_price_limits(panel)
    assert (up[1], down[1]) == (pytest.approx([110.01, 13]), pytest.approx([59.25, 7]))


@given(cents=st.integers(10, 200_000))
def test_limits_match_integer_arithmetic(cents):
    panel = build_raw_panel([[cents / 100] * 2] * 2, symbols=["830799.BJ", "600000.SH"])
    up, down = (np.rint(100.0 * limit[1]).tolist() for limit in compute_price_limits(panel))
    assert up == [cents * 13 // 10, (cents * 11 + 5) // 10]
    assert down == [-(-cents * 7 // 10), (cents * 9 + 5) // 10]


def test_limits_round_to_the_tick_of_their_own_price():
    rules = parse_market(
        {
            "ticks": [{"bounds": [100], "sizes": [0.1, 0.5]}],
            "boards": [{"name": "all", "limit_rounding": "inward", "limits": [{"limit": 0.1}]}],
        }
    )
    up, down = compute_price_limits(build_raw_panel([[97.3]] * 2, symbols=["A"], market=rules))
    assert (up[1, 0], down[1, 0]) == pytest.approx((107.0, 87.6))


def test_lot_precedence_is_data_then_symbol_then_default():
    rules = parse_market({"base": "hk", "lot_sizes": {"5": 400, "HK.00700": 50}})
    lots = [[np.nan, 100, np.nan], [np.nan, np.nan, np.nan], [np.nan, 0.001, np.nan]]
    panel = build_raw_panel([[1] * 3] * 3, symbols=HONG_KONG_CODES[:3], market=rules, lot_size=lots)
    assert get_lot_sizes(panel, 1)[1].tolist() == [400, 100, 100]
    assert get_lot_sizes(panel)[1].tolist() == [400, 0.001, 100]
    assert "1 symbol, such as 0941.HK" in list_rule_notes(panel)[0]


def test_board_lots_join_from_the_exchange_list(tmp_path):
    path = tmp_path / "securities.csv"
    path.write_text('Stock Code,Board Lot\n00005,400\n00700,100\n00941,"2,000"\n')
    columns = ["symbol=Stock Code", "lot_size=Board Lot"]
    market = load_test_market(make_bars(names=HONG_KONG_CODES), joins=[path], columns=columns)
    assert get_lot_sizes(market.development())[1].tolist() == [400, 100, 2000, 100, 100, 100]


@pytest.mark.parametrize(
    ("names", "times", "expected"),
    [
        (HONG_KONG_CODES, pd.bdate_range("2021-01-04", periods=60), "hk"),
        (COINS, pd.date_range("2021-01-04", periods=60), "crypto"),
        (["EURUSD", "GBPUSD"], pd.bdate_range("2021-01-04", periods=60), "plain"),
        (["A", "B"], pd.date_range("2021-01-04", periods=60), "plain"),
        (["A", "B"], pd.bdate_range("2021", periods=260, freq="C", holidays=US_HOLIDAYS), "us"),
        (
            ["A", "B"],
            pd.bdate_range("2021", periods=260, freq="C", holidays=US_HOLIDAYS[1:2]),
            "plain",
        ),
        (["A", "B"], pd.date_range("2019", periods=150, freq="W-FRI"), "plain"),
    ],
)
def test_market_is_inferred_but_not_for_earlier_runs(names, times, expected):
    bars = make_bars_at(times, names)
    assert load_test_market(bars).audit.market == expected
    stored_settings = RunSettings.from_stored_json("{}").model_dump(
        include={*DataSettings.model_fields}
    )
    assert load_test_market(bars, **stored_settings).audit.market == "plain"


@pytest.mark.parametrize(
    ("hours", "day_count", "expected"),
    [
        (range(24), 6, True),
        ([hour for hour in range(24) if hour != 17], 6, True),
        ([0, 12], 20, True),
        ([10, 11, 14, 15], 6, False),
        ([11, 15], 20, False),
        ([10, 11, 12, 13], 1, False),
    ],
)
def test_round_the_clock_is_inferred_from_bar_times(hours, day_count, expected):
    days = pd.bdate_range("2021-01-04", periods=day_count)
    bars = make_bars_at([day + pd.Timedelta(hours=h) for day in days for h in hours], ["A", "B"])
    market = load_test_market(bars, holdout_from="2021-03-01")
    assert market.development().round_the_clock is expected


def test_profile_columns_do_not_change_the_panel_of_an_earlier_run():
    bars = make_bars()
    extended = bars.assign(lot_size=100.0, borrow_rate=0.01, is_shortable=True)
    assert len(load_test_market(extended).development().trading) == 3
    assert (
        load_test_market(extended, market_profiles=False).development().content_hash
        == load_test_market(bars).development().content_hash
    )


def test_unusable_profile_columns_are_reported():
    assert "borrow_rate" in get_finding_kinds(load_test_market(make_bars().assign(borrow_rate=0.5)))
    with pytest.raises(DataError, match="is_shortable"):
        load_test_market(make_bars().assign(is_shortable="maybe"))


def test_profile_extends_its_base(tmp_path):
    rules = read_profile(
        tmp_path,
        'base = "hk"\ncommission = 0\ntaxes.stamp_duty = []\nfees.custody = [{rate = 1e-4}]',
    )
    assert (rules.name, rules.calendar, rules.commission) == ("desk", "XHKG", 0)
    fee, tax = get_levies(rules, np.array(["2024-01-02"], "M8[ns]"))
    assert (1e4 * fee[0], tax.sum()) == pytest.approx((2.05, 0))
    assert parse_market(rules.model_dump(mode="json")) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("comission = 0.001", "unknown key `comission`. Valid keys: name, base"),
        ("commission = 2.5", r"`commission` cannot be 2.5.*0.001 is 0.1%"),
        ("commission = true", "`commission` cannot be True"),
        ("borrow_rate = nan", "`borrow_rate` cannot be nan"),
        ('base = "jp"', "`base` cannot be 'jp'.*'crypto'"),
        ("base = [1]", "`base`"),
        ("fees.levy = 0.001", r"`fees.levy` cannot be 0.001: expected a list"),
        ("taxes.duty = [{ rate = 0.001 }]", r"`taxes.duty\[0\].rate`. Valid keys: since, buy"),
        ("taxes.a = [{since = 2021-01-01}, {since = 2020-01-01}]", "2020-01-01 follows 2021"),
        ('timezone = "Tokyo"', "IANA"),
        ("ticks = [{ sizes = [1, 2] }]", "one entry fewer"),
        ('boards = [{ name = "a", limits = [{ limit = 0.1 }] }]', "need `ticks`"),
        (
            'boards = [{ name = "a", limits = [{ limit = 0.1, x = 1 }] }]',
            "Valid keys: since, limit",
        ),
        ("commission 0.1", "not valid UTF-8 TOML.*line 1"),
        ("", "no keys"),
        ("#" * 2_000_001, "exceeds"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_profile_names_the_cause(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        read_profile(tmp_path, text)


def test_unknown_market_file_and_calendar_are_named():
    for market, message in (("japan", "choose cn, us, hk"), ("none.toml", "cannot be read")):
        with pytest.raises(SettingsError, match=message):
            api.check(make_bars(), market=market)
    with pytest.raises(SettingsError, match="Did you mean 'XTKS'"):
        api.check(make_bars(), market={"calendar": "XTKSS"})


def test_run_keeps_its_profile_when_the_file_is_gone(market_file, tmp_path):
    path = tmp_path / "desk.toml"
    path.write_text(
        "commission = 0.002\nlot_size = 7\nshort_sales = false\nholidays = [2020-01-01]"
    )
    run = api.mine(market_file, tmp_path / "run", budget=60, objective="yield", market=path)
    expected = parse_market(path)
    path.unlink()
    assert api.open_run(run.path).settings.market == expected
    backtest = api.backtest(run.path, top=5, combination="equal")
    assert backtest.settings.commission == 0.002
    assert set(backtest.ledger.query("kind == 'buy'")["shares"] % 7) == {0}


def test_calendar_library_is_not_imported_by_check(market_file):
    program = (
        "import sys; from goant import api; api.check(sys.argv[1], market='us');"
        "sys.exit('exchange_calendars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, market_file], check=True)
