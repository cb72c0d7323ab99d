"""Intraday bars get their end time, whichever end of the bar the source stamps."""

import numpy as np
import pandas as pd
import pytest

from goant.errors import DataError
from goant.market.writing import build_clean_table
from tests.market.bars import get_finding_kinds, load_test_market, make_bars

US, CHINA, INDIA = "09:30-16:00", "09:30-11:30 13:00-15:00", "09:15-15:30"


def make_session_bars(sessions, minutes, names=("AAA", "BBB"), days=4):
    """Return bars with the columns `start` and `end` in place of `date`."""
    step, starts, ends = pd.Timedelta(minutes=minutes), [], []
    for day in pd.bdate_range("2023-03-06", periods=days):
        for session in sessions.split():
            open_, close = (day + pd.Timedelta(f"{clock}:00") for clock in session.split("-"))
            starts += list(times := pd.date_range(open_, close, freq=step, inclusive="left"))
            ends += [min(time + step, close) for time in times]
    bars = make_bars(days=len(starts), names=list(names)).drop(columns="date")
    return bars.assign(start=starts * len(names), end=ends * len(names))


def stamp_bars(bars, stamp):
    return bars.assign(time=bars[stamp]).drop(columns=["start", "end"])


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("minutes", [5, 15, 30, 60])
@pytest.mark.parametrize("sessions", [US, CHINA, INDIA, "09:00-17:30", "04:00-20:00"])
def test_panel_has_end_times_for_either_convention(sessions, minutes, stamp):
    bars = make_session_bars(sessions, minutes)
    market = load_test_market(stamp_bars(bars, stamp))
    panel = market.build_full_panel()
    np.testing.assert_array_equal(panel.times, np.unique(bars.end))
    assert "bar_stamps" not in get_finding_kinds(market)
    reloaded = load_test_market(build_clean_table(market).to_pandas())
    assert reloaded.build_full_panel().content_hash == panel.content_hash


def test_merged_bar_contains_no_later_price():
    bars = make_session_bars(US, 5)
    panel = load_test_market(stamp_bars(bars, "start"), bar="30min").build_full_panel()
    assert panel.shape == (4 * 13, 2)
    assert panel.times[0] == np.datetime64("2023-03-06T10:00")
    assert panel.fields["close"][0, 0] == np.float32(bars.close[5])
    assert panel.fields["volume"][0, 0] == bars.volume[:6].sum()


def test_opening_auction_bar_does_not_make_a_shares_start_stamped():
    bars = stamp_bars(make_session_bars("09:29-11:30 13:00-15:00", 1, ["600000.SH"]), "end")
    np.testing.assert_array_equal(load_test_market(bars).build_full_panel().times, bars.time)


def test_round_the_clock_bars_need_the_setting_to_be_merged():
    bars = make_session_bars("00:00-24:00", 60)
    source = stamp_bars(bars, "start")
    assert "bar_stamps" in get_finding_kinds(load_test_market(source))
    with pytest.raises(DataError, match="--bar-stamp start or --bar-stamp end"):
        load_test_market(source, bar="4h")
    panel = load_test_market(source, bar="4h", bar_stamp="start").build_full_panel()
    assert panel.shape == (4 * 6, 2)
    np.testing.assert_allclose(panel.fields["close"][:, 0], bars.close[3:96:4], rtol=1e-6)


def test_setting_overrides_the_schedule():
    bars = make_session_bars(US, 30)
    panel = load_test_market(stamp_bars(bars, "start"), bar_stamp="end").build_full_panel()
    np.testing.assert_array_equal(panel.times, np.unique(bars.start))


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("sessions", ["08:30-15:00", "14:30-21:00", "03:45-10:00"])
def test_short_bars_of_an_unlisted_session_get_end_times(sessions, stamp):
    bars = make_session_bars(sessions, 5)
    panel = load_test_market(stamp_bars(bars, stamp)).build_full_panel()
    np.testing.assert_array_equal(panel.times, np.unique(bars.end))


def test_half_hour_bars_of_an_unlisted_session_need_the_setting_to_be_merged():
    with pytest.raises(DataError, match="--bar-stamp start or --bar-stamp end"):
        load_test_market(stamp_bars(make_session_bars("14:30-21:00", 30), "start"), bar="1h")
