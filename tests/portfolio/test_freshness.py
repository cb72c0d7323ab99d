from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from goant import api
from goant.errors import DataError
from goant.market.updates import measure_update_intervals
from goant.portfolio.freshness import StaleDataError, check_freshness
from goant.portfolio.settings import ApplySettings
from tests.market.bars import load_test_market, make_bars
from tests.market.test_profiles import COINS, make_bars_at
from tests.markets import get_small_market

LAST_DAY = "2023-08-31"
WEEKDAYS = pd.bdate_range("2020-01-01", LAST_DAY)
NAMES = [f"S{number:02}" for number in range(10)]


def run_check(bars, data_settings=None, columns=(), intervals=None, library=None, **settings):
    market = load_test_market(bars, columns, holdout_from="2200-01-01", **data_settings or {})
    return check_freshness(
        market,
        market.build_full_panel(),
        ApplySettings(**settings),
        columns=columns,
        horizon=5,
        days_per_year=365 if market.schema.intraday and COINS[0] in market.rows.symbols else 252,
        update_intervals=intervals or {},
        library=library or {},
    )


def make_hourly_bars(end):
    return make_bars_at(pd.date_range(end=end, periods=200, freq="h"), COINS)


def write_reports(tmp_path, last_date, names=NAMES, first_date="2020-01-01", freq="QS"):
    dates = pd.date_range(first_date, last_date, freq=freq) + pd.Timedelta(days=24)
    table = pd.MultiIndex.from_product([names, dates], names=["symbol", "ann_date"]).to_frame()
    table["roe"] = np.random.default_rng(0).normal(size=len(table))
    table.to_csv(path := tmp_path / "reports.csv", index=False)
    return {"joins": [path], "fields": ["roe:none"]}


@pytest.mark.parametrize(
    ("market", "last_day", "last_fresh_day", "first_stale_day"),
    [
        ("plain", "2023-02-03", "2023-02-05", "2023-02-06"),
        ("crypto", "2023-02-03", "2023-02-03", "2023-02-04"),
        ("us", "2023-01-13", "2023-01-16", "2023-01-17"),
        ("cn", "2023-09-28", "2023-10-08", "2023-10-09"),
        ("hk", "2023-04-06", "2023-04-10", "2023-04-11"),
        ("cn", "2090-01-06", "2090-01-08", "2090-01-09"),
        ({"calendar": "XTKS"}, "2023-05-02", "2023-05-07", "2023-05-08"),
        ({"holidays": ["2023-02-06"]}, "2023-02-03", "2023-02-06", "2023-02-07"),
    ],
)
def test_age_counts_sessions_of_the_market(market, last_day, last_fresh_day, first_stale_day):
    bars = make_bars_at(pd.bdate_range(end=last_day, periods=4), NAMES)
    assert run_check(bars, {"market": market}, as_of=last_fresh_day, max_age=0) == []
    with pytest.raises(StaleDataError, match="1 trading day before"):
        run_check(bars, {"market": market}, as_of=first_stale_day, max_age=0)


def test_weekly_bars_age_from_the_date_of_the_next_bar():
    bars = make_bars_at(pd.date_range(end="2023-02-03", periods=30, freq="W-FRI"), NAMES)
    assert run_check(bars, {"market": "us"}, as_of="2023-02-09", max_age=0) == []
    with pytest.raises(StaleDataError):
        run_check(bars, {"market": "us"}, as_of="2023-02-10", max_age=0)


def test_missing_recent_session_is_a_warning():
    bars = make_bars_at(pd.bdate_range("2023-01-03", "2023-02-03"), NAMES)
    bars = bars[~bars.date.isin(pd.to_datetime(["2023-01-16", "2023-02-02"]))]
    (warning,) = run_check(bars, {"market": "us"}, as_of="2023-02-03")
    assert "1 recent trading day of the calendar XNYS: 2023-02-02." in warning


@pytest.mark.parametrize("as_of", ["0001-01-01", "9999-12-31"])
def test_extreme_job_dates_are_refused(as_of):
    with pytest.raises(DataError, match=as_of):
        run_check(make_bars(), {"market": "us"}, as_of=as_of)


@pytest.mark.parametrize("data_settings", [{}, {"market": "plain", "round_the_clock": False}])
def test_friday_hourly_crypto_is_stale_on_sunday(data_settings):
    bars = make_hourly_bars("2023-02-03 23:00")
    assert run_check(bars, data_settings, as_of="2023-02-03", max_age=0) == []
    with pytest.raises(StaleDataError, match="2 trading days"):
        run_check(bars, data_settings, as_of="2023-02-05", max_age=0)


def test_weekend_trading_is_known_from_the_run_if_the_data_is_short():
    bars = make_hourly_bars("2023-02-03 23:00").query("date >= '2023-02-01'")
    with pytest.raises(StaleDataError, match="2 trading days"):
        run_check(bars, as_of="2023-02-05", max_age=0)


def test_intraday_age_counts_bars():
    bars = make_hourly_bars("2023-02-03 10:00")
    assert run_check(bars, as_of="2023-02-03T15:59") == []
    assert run_check(bars, as_of="2023-02-03T23:59+08:00") == []
    assert run_check(bars, as_of="2023-02-04", max_age=1) == []
    for settings, age in [
        ({"as_of": "2023-02-03T16:00"}, "6 bars"),
        ({"as_of": "2023-02-04"}, "14 bars"),
        ({"as_of": "2023-02-03T11:00", "max_bar_age": 0}, "1 bar"),
    ]:
        with pytest.raises(StaleDataError, match=f"{age} before"):
            run_check(bars, **settings)
    with pytest.raises(DataError, match="past --as-of"):
        run_check(bars, as_of="2023-02-03T09:00")


def test_default_job_time_is_now_in_the_market_zone():
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)
    assert run_check(make_hourly_bars(now - timedelta(hours=1))) == []
    with pytest.raises(StaleDataError, match="UTC"):
        run_check(make_hourly_bars(now - timedelta(hours=8)))


def test_nights_holidays_and_half_days_do_not_age_intraday_bars():
    days = pd.to_datetime(["2023-11-20", "2023-11-21", "2023-11-22", "2023-11-24"])
    times = [day + pd.Timedelta(hours=hour) for day in days for hour in range(10, 17)][:-3]
    bars, market = make_bars_at(times, NAMES), {"market": "us"}
    assert run_check(bars, market, as_of="2023-11-27T09:45", max_bar_age=0) == []
    with pytest.raises(StaleDataError, match="2 bars before"):
        run_check(bars, market, as_of="2023-11-27T11:00", max_bar_age=0)


def test_overdue_fundamentals_are_refused_unless_allowed(tmp_path):
    bars = make_bars_at(WEEKDAYS, NAMES)
    assert run_check(bars, write_reports(tmp_path, LAST_DAY), ["roe"], as_of=LAST_DAY) == []
    stale_table = write_reports(tmp_path, "2022-10-01")
    with pytest.raises(StaleDataError, match=r"roe in reports .* since 2022-10-25, 310 days"):
        run_check(bars, stale_table, ["roe"], as_of=LAST_DAY)
    assert run_check(bars, stale_table, ["roe"], as_of=LAST_DAY, max_input_age=310) == []
    assert run_check(bars, stale_table, ["close"], as_of=LAST_DAY) == []


def test_old_table_without_a_known_interval_is_a_warning_unless_undated(tmp_path):
    bars = make_bars_at(WEEKDAYS, NAMES)
    table = write_reports(tmp_path, "2022-10-01", first_date="2022-07-01")
    (warning,) = run_check(bars, table, ["roe"], as_of=LAST_DAY)
    assert "ends on 2022-10-25, 310 days before" in warning
    pd.DataFrame({"symbol": NAMES, "roe": 0.1}).to_csv(table["joins"][0], index=False)
    assert run_check(bars, table, ["roe"], as_of=LAST_DAY, max_input_age=5) == []


def test_annual_reports_may_be_ten_months_old(tmp_path):
    table = write_reports(tmp_path, "2022-10-01", first_date="2017-01-01", freq="YS-OCT")
    assert run_check(make_bars_at(WEEKDAYS, NAMES), table, ["roe"], as_of=LAST_DAY) == []


def test_development_intervals_apply_to_a_table_without_history(tmp_path):
    bars = make_bars_at(WEEKDAYS, NAMES)
    development = load_test_market(bars, **write_reports(tmp_path, LAST_DAY))
    intervals = measure_update_intervals(development)
    assert intervals == {"roe": 92, "*roe": 92}
    table = write_reports(tmp_path, "2022-10-01", first_date="2022-10-01")
    with pytest.raises(StaleDataError, match="within 92 days"):
        run_check(bars[bars.date > "2023-07"], table, ["roe"], intervals, as_of=LAST_DAY)


def test_apply_refuses_a_side_table_that_was_not_updated(tmp_path):
    bars = get_small_market()
    first_day, last_day = bars["date"].min(), bars["date"].max()
    names, month = list(bars["symbol"].unique()), pd.Timedelta(days=30)
    (path,) = write_reports(tmp_path, last_day - month, names, first_day - 3 * month, "MS")["joins"]
    settings = {"joins": [path], "neutralize": ["roe"], "objective": "yield", "budget": 60}
    run = api.mine(bars, tmp_path / "run", **settings)
    assert "roe" not in " ".join(api.apply(run.path, bars, as_of=last_day.date(), top=5).warnings)
    write_reports(tmp_path, last_day - 10 * month, names, last_day - 11 * month, "MS")
    with pytest.raises(StaleDataError, match="usually updated within 31 days"):
        api.apply(run.path, bars, as_of=last_day.date(), top=5)


@pytest.mark.parametrize("value", [123.0, np.nan])
def test_daily_field_that_stopped_updating_is_found(value):
    bars = make_bars_at(WEEKDAYS, NAMES)
    is_recent, columns = bars.date > "2023-08-20", ["volume", "close"]
    bars.loc[is_recent & bars.symbol.isin(NAMES[:3]), "volume"] = value
    assert "for 3 of 10 members" in run_check(bars, {}, columns, as_of=LAST_DAY)[0]
    bars.loc[is_recent, "volume"] = value
    with pytest.raises(StaleDataError, match=r"volume is out of date .* updated daily"):
        run_check(bars, {}, columns, as_of=LAST_DAY)


def test_constant_field_is_not_stale():
    bars = make_bars_at(WEEKDAYS, NAMES).assign(float_shares=1e6)
    assert run_check(bars, {}, ["float_shares"], as_of=LAST_DAY) == []


def test_side_table_of_adjustment_factors_that_ends_early_is_a_warning(tmp_path):
    bars = make_bars_at(WEEKDAYS, NAMES)
    factors = bars.loc[bars.date < "2023-08", ["date", "symbol"]].assign(adj_factor=2.0)
    factors.to_parquet(path := tmp_path / "factors.parquet")
    (warning,) = run_check(bars, {"joins": [path]}, as_of=LAST_DAY)
    assert warning.startswith("The side table factors ends on 2023-07-31")


def test_library_factor_without_recent_values_is_refused():
    grid = np.ones((len(WEEKDAYS), len(NAMES)), np.float32)
    grid[-1] = np.nan
    with pytest.raises(StaleDataError, match="library factor value"):
        run_check(make_bars_at(WEEKDAYS, NAMES), library={"value": grid}, as_of=LAST_DAY)
