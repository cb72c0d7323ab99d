"""Times that were saved in UTC return to the exchange's clock and dates."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from goant.errors import DataError
from goant.market.settings import DataSettings
from tests.market.bars import assert_same_bars, get_finding_kinds, load_test_market, make_bars
from tests.market.test_stamps import CHINA, US, make_session_bars, stamp_bars

# The dates include the start of daylight saving time in New York and in Europe.
BARS = make_bars(4, 80)
A_SHARES = make_bars(days=80, names=["600000.SH", "000001.SZ"])
ENCODERS = {
    "timestamp": lambda times: times,
    "text": lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "offset": lambda times: times.astype(str),
    "seconds": lambda times: times.dt.as_unit("s").astype("int64"),
    "nanoseconds": lambda times: times.dt.as_unit("ns").astype("int64"),
}


def convert_to_utc(times, zone):
    return times.dt.tz_localize(zone).dt.tz_convert("UTC")


@pytest.mark.parametrize("encoding", ENCODERS)
def test_daily_bars_of_several_zones_keep_their_dates(encoding):
    zones = ["America/New_York", "Europe/Berlin", "Europe/London", "Asia/Tokyo"]
    groups = zip(BARS.groupby("symbol"), zones, strict=True)
    times = pd.concat([convert_to_utc(group.date, zone) for (_, group), zone in groups])
    assert_same_bars(load_test_market(BARS.assign(date=ENCODERS[encoding](times))), BARS)


@pytest.mark.parametrize(
    ("zone", "hours"), [("America/New_York", 16), ("Australia/Sydney", 10), ("UTC", 0)]
)
@pytest.mark.parametrize("is_declared", [False, True])
def test_daily_bars_stamped_at_the_open_or_close_keep_their_dates(zone, hours, is_declared):
    source = BARS.assign(date=convert_to_utc(BARS.date + pd.Timedelta(hours=hours), zone))
    timezone = zone.replace("UTC", "America/Chicago") if is_declared else None
    assert_same_bars(load_test_market(source, timezone=timezone), BARS)


def test_utc_times_without_an_offset_need_a_known_zone():
    def drop_offsets(bars):
        return bars.assign(date=convert_to_utc(bars.date, "Asia/Shanghai").dt.tz_localize(None))

    assert_same_bars(load_test_market(drop_offsets(A_SHARES)), A_SHARES)
    with pytest.raises(DataError, match=r"of 2021-01-03, or that of 2021-01-04.*--timezone"):
        load_test_market(drop_offsets(BARS))
    assert_same_bars(load_test_market(drop_offsets(BARS), timezone="Asia/Hong_Kong"), BARS)
    assert str(load_test_market(drop_offsets(BARS), timezone="none").first_date) == "2021-01-03"


def test_times_saved_in_the_zone_of_the_user_are_not_taken_as_local():
    source = BARS.assign(
        date=convert_to_utc(BARS.date, "Europe/Berlin").dt.tz_convert("America/Chicago")
    )
    with pytest.raises(DataError, match="--timezone"):
        load_test_market(source)
    assert_same_bars(load_test_market(source, timezone="Europe/Berlin"), BARS)
    bars = make_session_bars(US, 15, ["AAA"], days=10)
    times = convert_to_utc(bars.end, "America/New_York").dt.tz_convert("Asia/Kolkata").astype(str)
    panel = load_test_market(stamp_bars(bars, "end").assign(time=times)).build_full_panel()
    np.testing.assert_array_equal(panel.times, bars.end)


def test_seven_day_bars_late_on_the_utc_day_need_the_zone():
    bars = BARS.assign(date=np.tile(pd.date_range("2021-01-04", periods=80), 4))
    source = bars.assign(date=convert_to_utc(bars.date, "Asia/Seoul"))
    with pytest.raises(DataError, match="--timezone"):
        load_test_market(source)
    assert_same_bars(load_test_market(source, timezone="Asia/Seoul"), bars)


@pytest.mark.parametrize(("bars", "blocked_window"), [(BARS, None), (A_SHARES, "development")])
def test_dates_cut_from_utc_times_are_reported(bars, blocked_window):
    market = load_test_market(bars.assign(date=bars.date - pd.Timedelta(days=1)))
    assert "sunday_bars" in get_finding_kinds(market, blocked_window)


def test_side_table_in_unix_time_does_not_apply_a_day_early(tmp_path):
    announced = pd.Series(pd.to_datetime(["2021-01-13"]))
    seconds = ENCODERS["seconds"](convert_to_utc(announced, "Asia/Shanghai"))
    pd.DataFrame({"symbol": "000001.SZ", "ann_date": seconds, "roe": 0.1}).to_csv(
        tmp_path / "roe.csv", index=False
    )
    panel = load_test_market(A_SHARES, ["roe"], joins=[tmp_path / "roe.csv"]).development()
    assert panel.times[np.isfinite(panel.fields["roe"][:, 0])][0] == np.datetime64("2021-01-14")


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize(
    ("sessions", "zone", "names"),
    [
        (US, "America/New_York", ["AAA"]),
        (CHINA, "Asia/Shanghai", ["600000.SH"]),
        (CHINA, "UTC", ["600000.SH"]),
        ("10:00-16:00", "Australia/Sydney", ["AAA.AX"]),
    ],
)
def test_intraday_bars_in_utc_get_the_exchange_clock(sessions, zone, names, stamp):
    bars = make_session_bars(sessions, 15, names, days=10)
    source = stamp_bars(bars, stamp)
    panel = load_test_market(
        source.assign(time=convert_to_utc(source.time, zone))
    ).build_full_panel()
    np.testing.assert_array_equal(panel.times, bars.end)


def test_side_table_stamped_like_start_stamped_bars_does_not_look_ahead(tmp_path):
    source = stamp_bars(make_session_bars(US, 30), "start")
    source[["time", "symbol"]].assign(copy=source.close).to_csv(tmp_path / "a.csv", index=False)
    fields = load_test_market(source, ["copy"], joins=[tmp_path / "a.csv"]).development().fields
    np.testing.assert_array_equal(fields["copy"], fields["close"])


def test_unknown_zone_is_rejected():
    with pytest.raises(ValidationError, match="IANA"):
        DataSettings(timezone="../Tokyo")
