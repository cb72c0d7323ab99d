"""Scoring under market profiles: short sales, the shared cost model and round-the-clock bars."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from goant.evaluation import execution
from goant.evaluation.costs import build_cost_curve, estimate_liquidity
from goant.formula.parser import parse
from goant.market.rules_schema import parse_market
from tests.evaluation.panels import build_irregular_panel, build_test_panel, create_evaluator

SIGNAL = parse("signal")


def build_flat_panel(market, **trading):
    """Return 200 weekdays of constant prices and a constant signal."""
    shape = (200, 6)
    signal = np.broadcast_to(np.arange(6), shape)
    trading = {name: np.broadcast_to(values, shape) for name, values in trading.items()}
    opens = 100 + np.arange(200)[:, None] % 2 * 1e-3 * np.arange(6)
    return build_test_panel(opens, signal=signal, market=market, trading=trading)


def compute_metrics(panel):
    return create_evaluator(panel, horizon=1).evaluate(SIGNAL, orient=False).metrics


def build_hourly_panel(day_count, seed=0, symbol_count=8):
    rng, shape = np.random.default_rng(seed), (24 * day_count, symbol_count)
    opens = 100 * np.exp(rng.normal(0, 0.005, shape).cumsum(axis=0))
    panel = build_test_panel(opens, signal=np.broadcast_to(rng.normal(size=symbol_count), shape))
    times = pd.date_range("2021-01-01 01:00", periods=shape[0], freq="h").to_numpy("M8[ns]")
    return replace(panel, times=times, intraday=True, round_the_clock=True, market="crypto")


def test_short_leg_pays_borrow_rate_over_calendar_time():
    free = compute_metrics(build_flat_panel("plain")).net_return
    for panel in (
        build_flat_panel(parse_market({"borrow_rate": 0.05})),
        build_flat_panel("plain", borrow_rate=[0.05, 0.05, 0.05, 0.9, 0.9, 0.9]),
    ):
        assert free - compute_metrics(panel).net_return == pytest.approx(0.05, rel=0.02)


def test_symbols_that_cannot_be_borrowed_are_not_shorted():
    market = parse_market({"borrow_rate": 0.05})
    banned = compute_metrics(build_flat_panel(market, is_shortable=0))
    long_only = compute_metrics(build_flat_panel(parse_market({"short_sales": False})))
    assert banned.net_return == pytest.approx(long_only.net_return, abs=1e-6)


@pytest.mark.parametrize("market", ["cn", "us", "hk", "crypto", "plain"])
def test_optimiser_and_ledger_price_an_order_alike(market):
    panel, value = build_irregular_panel(market=market), 2e5
    liquidity, rows = estimate_liquidity(panel), np.arange(len(panel.times))
    conditions = execution.build_conditions(
        panel, liquidity, rows, np.zeros(panel.shape, np.int8), "open"
    )
    curve = build_cost_curve(panel, liquidity, 39)
    for side in (execution.BUY, execution.SELL):
        actual = [
            sum(execution.compute_order_costs(conditions, 40, j, side, value)) for j in range(23)
        ]
        assert actual == pytest.approx(curve.linear[side] * value + curve.impact * value**1.5)
    assert curve.is_shortable.all() == (market != "cn")


def test_hong_kong_spread_includes_the_tick_of_the_price_band():
    panel = build_flat_panel("hk")
    fields = {name: grid * np.float32([0.3, 1.5] * 3) for name, grid in panel.fields.items()}
    half_spread = estimate_liquidity(replace(panel, fields=fields)).half_spread[-2, :2]
    assert half_spread == pytest.approx(np.hypot(5e-4, [0.025 / 30, 0.05 / 150]), rel=1e-3)


def test_round_the_clock_labels_and_positions_cross_midnight():
    panel = build_hourly_panel(30)
    evaluator = create_evaluator(panel, horizon=30)
    opens = panel.fields["open"]
    assert evaluator.labels.values[:-31] == pytest.approx(opens[31:] / opens[1:-30] - 1, abs=1e-6)
    assert evaluator.days_per_year == 365.25
    # A constant signal is bought once and sold once.
    assert evaluator.evaluate(SIGNAL).metrics.turnover == pytest.approx(1 / len(opens), rel=0.05)


def test_t_statistic_allows_for_labels_that_overlap_days():
    t_stats = [
        create_evaluator(build_hourly_panel(200, seed), horizon=120)
        .evaluate(SIGNAL, orient=False)
        .metrics.t_stat
        for seed in range(60)
    ]
    # Without the overlap's lags, the deviation is about 1.9.
    assert np.std(t_stats) == pytest.approx(1, abs=0.3)
