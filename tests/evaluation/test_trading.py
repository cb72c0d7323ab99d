from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest

from goant.evaluation.costs import estimate_liquidity
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.market.loading import load_market
from tests.evaluation.panels import (
    build_irregular_panel,
    build_test_panel,
    compute_fee_rates,
    compute_rank_weights,
    create_evaluator,
    evaluate_as_field,
)


def simulate_reference_positions(panel, weights, horizon):
    """Return the positions of a scalar simulation in which row t's order fills at open t + 1."""
    opens, close = panel.fields["open"], pd.DataFrame(panel.fields["close"]).ffill().to_numpy()
    weights = np.nan_to_num(weights)
    weights[-horizon - 1 :] = 0
    positions = np.zeros((len(opens), opens.shape[1]))
    for t, j in np.ndindex(len(opens) - 1, opens.shape[1]):
        held = positions[t - 1, j] if t else 0
        target = weights[max(0, t - horizon + 1) : t + 1, j].sum() / horizon
        suspended = np.isnan(opens[t + 1, j]) and not np.isnan(opens[t + 1 :, j]).all()
        locked = panel.fields["high"][t + 1, j] == panel.fields["low"][t + 1, j]
        is_adverse = not (close[t + 1, j] - close[t, j]) * (target - held) < 0
        positions[t, j] = held if suspended or (locked and is_adverse) else target
    return positions[:-1]


@pytest.mark.parametrize("market", ["plain", "cn"])
@pytest.mark.parametrize(("symbols", "horizon"), [(9, 1), (16, 3), (37, 5)])
def test_trading_metrics_match_reference_simulation(market, symbols, horizon):
    panel, capital = build_irregular_panel(70, symbols, market=market), 3e7
    fields = {name: grid.copy() for name, grid in panel.fields.items()}
    for grid in fields.values():  # an unrestricted last bar closes both portfolios
        grid[-1] = np.nanmean(grid)
    fields["high"][-1] += 1
    panel = replace(panel, fields=fields)

    weights = compute_rank_weights(panel.fields["signal"], panel.members)
    positions = simulate_reference_positions(
        panel, np.fmax(weights, 0) if market == "cn" else weights, horizon
    )
    equal = simulate_reference_positions(
        panel, panel.members / panel.members.sum(axis=1)[:, None], horizon
    )
    marks = pd.DataFrame(fields["open"]).fillna(pd.DataFrame(fields["close"]).ffill()).astype(float)
    returns = np.nan_to_num((marks.shift(-2) / marks.shift(-1) - 1).to_numpy()[:-1])
    universe = (equal * returns).sum(axis=1) / np.maximum(equal.sum(axis=1), 1e-9)
    gross = (positions * (returns - universe[:, None])).sum(axis=1)
    trades = np.diff(positions, axis=0, prepend=0)
    size, liquidity, (buy, sell) = (
        np.abs(trades),
        estimate_liquidity(panel),
        compute_fee_rates(panel),
    )
    rate = np.where(trades > 0, buy[1:, None], sell[1:, None]) + liquidity.half_spread[:-1]
    net = gross - (size * (rate + liquidity.impact[:-1] * np.sqrt(size * capital))).sum(axis=1)
    wealth = np.cumprod(np.append(1, 1 + net))
    years = 70 / 69 * (panel.times[-1] - panel.times[0]) / np.timedelta64(1, "D") / 365.25
    expected = (
        size.sum() / 70 / (2 if market == "cn" else 4),
        2e4 * (size * liquidity.half_spread[:-1]).sum() / size.sum(),
        gross.sum() / years,
        net.sum() / years,
        (wealth / np.maximum.accumulate(wealth)).min() - 1,
    )
    actual = (
        create_evaluator(panel, horizon=horizon, capital=capital).evaluate(parse("signal")).metrics
    )
    assert astuple(actual)[8:] == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_trader_cannot_buy_stock_locked_up():
    opens, signal = np.full((40, 6), 10.0), np.zeros((40, 6))
    opens[11:, 0] = 10 * 1.1 ** np.minimum(np.arange(1, 30), 4)
    signal[10:13, 0] = 1
    high = opens * 1.01
    unlocked = build_test_panel(opens, signal=signal, market="cn", high=high, low=opens)
    high[11:15, 0] = opens[11:15, 0]
    locked = build_test_panel(opens, signal=signal, market="cn", high=high, low=opens)
    gains = [
        create_evaluator(p, horizon=1).evaluate(parse("signal")).metrics for p in (unlocked, locked)
    ]
    assert gains[0].gross_return > 1
    assert gains[1].gross_return == gains[1].turnover == 0


def measure_book_cost(capital, ask_value=1000):
    """Return the cost per unit traded, excluding fees, on a static book at 1 and 3 bp."""
    ones = np.ones((50, 6))
    trading = {"half_spread": ones * 1e-4}
    for side in ("ask", "bid"):
        trading |= {f"{side}_cost1": ones * 1e-4, f"{side}_value1": ones * 1000}
        trading |= {f"{side}_cost2": ones * 3e-4, f"{side}_value2": ones * 2000}
    trading["ask_value1"] = ones * ask_value
    signal = np.zeros((50, 6))
    signal[::10, :3] = 1
    panel = build_test_panel(
        ones * 10, bars_per_day=10, trading=trading, signal=signal, market="cn"
    )
    actual = create_evaluator(panel, horizon=1, capital=capital).evaluate(parse("signal")).metrics
    days_per_year = 365.25 * 4 / 6
    fees = np.mean(compute_fee_rates(panel))
    return actual.turnover and -actual.net_return / days_per_year / 2 - fees


def test_orders_consume_book_levels_in_order():
    assert measure_book_cost(capital=3 * 500) == pytest.approx(1e-4, rel=1e-3)
    assert measure_book_cost(capital=3 * 2000) == pytest.approx(2e-4, rel=1e-3)
    assert measure_book_cost(capital=3 * 10_000) == pytest.approx(2.8e-4, rel=1e-3)
    assert measure_book_cost(capital=3 * 500, ask_value=0) == 0


def test_deep_book_costs_the_half_spread_on_days_of_many_chunks():
    rng = np.random.default_rng(0)
    shape = 12 * 330, 13
    opens = 100 + np.cumsum(rng.normal(0, 0.01, shape), axis=0)
    quotes = {"half_spread": rng.uniform(1e-4, 1e-3, shape)}
    book = {f"{side}_cost1": quotes["half_spread"] for side in ("ask", "bid")}
    book |= {f"{side}_value1": np.full(shape, 1e12) for side in ("ask", "bid")}
    signal = rng.normal(size=shape)
    actual, expected = (
        evaluate_as_field(build_test_panel(opens, bars_per_day=330, trading=t), signal).metrics
        for t in (quotes | book, quotes)
    )
    assert expected.turnover > 0
    assert astuple(actual) == pytest.approx(astuple(expected), rel=1e-5)


def test_liquidity_matches_formula_without_lookahead():
    closes = 20 * np.exp(0.02 * (np.arange(50) % 2))[:, None] * np.ones(6)
    panel = build_test_panel(closes, amount=np.full((50, 6), 4e8))
    actual = estimate_liquidity(panel)
    assert actual.impact[-1] == pytest.approx(0.7 * 0.02 / 2e4, rel=1e-4)
    assert 2 * actual.half_spread[-1] == pytest.approx(4e-4, rel=1e-4)
    with_tick = estimate_liquidity(replace(panel, market="cn")).half_spread[-2]
    assert 2 * with_tick == pytest.approx(np.hypot(4e-4, 0.01 / 20), rel=1e-4)

    irregular = build_irregular_panel(market="cn")
    fields = {name: grid[:30] for name, grid in irregular.fields.items()}
    truncated = replace(
        irregular, times=irregular.times[:30], fields=fields, members=irregular.members[:30]
    )
    for full_grid, truncated_grid in zip(
        *(astuple(estimate_liquidity(p)) for p in (irregular, truncated)), strict=True
    ):
        np.testing.assert_array_equal(full_grid[:30], truncated_grid)
        assert np.isfinite(full_grid).all()


@pytest.mark.parametrize(
    ("name", "universe"), [("cn_daily", "in_csi300"), ("us_daily", "in_sp500")]
)
def test_estimated_spreads_of_index_members_are_realistic(real_data, name, universe):
    path = real_data / "data" / f"{name}.parquet"
    panel = load_market(path, ScoringSettings(universe=universe)).development()
    spreads_bp = 2e4 * estimate_liquidity(panel).half_spread[panel.members]
    assert 2 < np.median(spreads_bp) < 15
    assert np.percentile(spreads_bp, 95) < 35
