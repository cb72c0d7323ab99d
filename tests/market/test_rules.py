import numpy as np
import pytest

from goant.market.rules import compute_price_limits
from tests.evaluation.panels import compute_fee_rates
from tests.market.bars import get_lot_sizes
from tests.portfolio.panels import build_raw_panel

NAN = float("nan")


def compute_limits_on(symbol, day, close=10.0, **trading):
    """Return the price limits on `day`, given the previous `close`."""
    days = np.array([np.datetime64(day) - np.timedelta64(1, "D"), day], "datetime64[D]")
    trading_columns = {name: [[values[0]], [values[1]]] for name, values in trading.items()}
    up, down = compute_price_limits(
        build_raw_panel([[close], [close]], symbols=[symbol], times=days, **trading_columns)
    )
    return pytest.approx((up[1, 0], down[1, 0]))


@pytest.mark.parametrize(
    ("symbol", "day", "st", "expected"),
    [
        ("600000.SH", "2020-01-03", 0, (11, 9)),
        ("sz.000001", "2026-07-03", 1, (10.5, 9.5)),
        ("000001", "2026-07-06", 1, (11, 9)),
        ("300750.SZ", "2020-08-21", 0, (11, 9)),
        ("300750.SZ", "2020-08-21", 1, (10.5, 9.5)),
        ("301001.SZ", "2020-08-24", 1, (12, 8)),
        ("SH688981", "2021-01-05", 1, (12, 8)),
        ("920001.BJ", "2024-06-04", 0, (13, 7)),
    ],
)
def test_price_limit_depends_on_board_date_and_st_flag(symbol, day, st, expected):
    assert compute_limits_on(symbol, day, is_st=(st, st)) == expected


def test_price_limit_rounds_half_up_to_tick():
    for cents in (5, 1005, 1015, 3335, 170_005):
        expected = ((cents * 11 + 5) // 10 / 100, (cents * 9 + 5) // 10 / 100)
        assert compute_limits_on("600000.SH", "2020-01-03", cents / 100) == expected


def test_price_limit_uses_raw_ex_rights_price():
    assert compute_limits_on("600000.SH", "2020-01-03", 20.0, adj_factor=(3, 6)) == (11, 9)


def test_vendor_price_limit_overrides_board_rule():
    assert compute_limits_on("600000.SH", "2020-01-03", limit_up=(NAN, 10.42)) == (10.42, 9)


def test_price_limit_uses_last_close_before_suspension():
    assert compute_price_limits(build_raw_panel([[10], [NAN], [NAN], [11]]))[0][
        3, 0
    ] == pytest.approx(11)


@pytest.mark.parametrize(
    ("symbol", "first_day", "unlimited_sessions"),
    [
        ("600001.SH", "2020-01-06", 1),
        ("600001.SH", "2023-04-10", 5),
        ("688001.SH", "2020-01-06", 5),
    ],
)
def test_new_listing_has_sessions_without_price_limit(symbol, first_day, unlimited_sessions):
    close = [[10, NAN], *[[10, 10]] * 7]
    up, _ = compute_price_limits(
        build_raw_panel(close, symbols=["600000.SH", symbol], first_day=first_day)
    )
    assert np.isnan(up[1:, 1]).tolist() == [True] * unlimited_sessions + [False] * (
        7 - unlimited_sessions
    )
    assert not np.isnan(up[1:, 0]).any()


def test_intraday_price_limit_uses_previous_day_close():
    times = ["2020-01-02T14:00", "2020-01-02T15:00", "2020-01-03T10:00", "2020-01-03T11:00"]
    up, _ = compute_price_limits(
        build_raw_panel([[9], [10], [10.5], [10.8]], times=times, intraday=True)
    )
    assert up[:, 0] == pytest.approx([NAN, NAN, 11, 11], nan_ok=True)


def test_fee_rates_change_on_effective_dates():
    days = ["2007-05-30", "2008-09-19", "2022-04-29", "2023-08-27", "2023-08-28"]
    buy, sell = compute_fee_rates(build_raw_panel([[10]] * 5, times=days))
    assert buy * 1e4 == pytest.approx([32.7, 2.7, 2.6, 2.6, 2.6])
    assert sell * 1e4 == pytest.approx([32.7, 12.7, 12.6, 12.6, 7.6])


def test_lot_sizes_depend_on_board():
    minimum_buy, lot = get_lot_sizes(
        build_raw_panel([[1, 1, 1]], symbols=["000001.SZ", "688001.SH", "830799.BJ"])
    )
    assert (minimum_buy.tolist(), lot.tolist()) == ([100, 200, 100], [100, 1, 1])


def test_plain_market_has_no_limits_lots_or_tax():
    panel = build_raw_panel([[10], [20]], market="plain")
    assert np.isnan(compute_price_limits(panel)).all()
    assert not np.any(get_lot_sizes(panel))
    assert np.all(np.array(compute_fee_rates(panel)) == panel.rules.commission)
