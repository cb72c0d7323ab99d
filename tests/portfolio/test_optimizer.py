import json
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goant.errors import DataError, SettingsError
from goant.evaluation.settings import ScoringSettings
from goant.market.loading import load_market
from goant.market.simulator import simulate_market
from goant.portfolio.backtest import backtest_scores
from goant.portfolio.benchmark import Index, build_benchmark
from goant.portfolio.industries import build_industries
from goant.portfolio.inputs import read_benchmark_weights
from goant.portfolio.orders import Account, Allocation, size_orders
from goant.portfolio.performance import COST_COLUMNS
from goant.portfolio.rebalancing import Rebalancer
from goant.portfolio.settings import BacktestSettings, PortfolioSettings
from goant.search.settings import validate_settings
from tests.evaluation.bounds import sample_boundary_settings
from tests.portfolio.panels import build_raw_panel, simulate_irregular_market

FIRST_ROW = 80


@cache
def get_table():
    return simulate_market(symbols=120, days=330, seed=5, signals=())


def load_inputs(table=None, **scoring):
    """Return a panel, a slow reversal score and the industries."""
    table = get_table() if table is None else table
    market = load_market(table, ScoringSettings(holdout_from="2100-01-01", **scoring))
    panel = market.build_full_panel()
    scores = -pd.DataFrame(panel.fields["returns"]).ewm(halflife=10).mean().to_numpy(np.float32)
    return panel, scores, build_industries(market, panel)


get_inputs = cache(load_inputs)


def run_backtest(inputs=None, *, benchmark=None, weights=None, **overrides):
    panel, scores, industries = inputs or get_inputs()
    return backtest_scores(
        *(panel, scores, ScoringSettings()),
        BacktestSettings(**{"fund_sizes": (), "phases": 1} | overrides),
        first_row=FIRST_ROW,
        benchmark=benchmark,
        benchmark_weights=weights,
        industries=industries,
    )


def run_rebalance(shares=None, *, row=200, inputs=None, weights=None, **overrides):
    """Return the rebalancer, the allocation and the account after it."""
    panel, scores, industries = inputs or get_inputs()
    portfolio = PortfolioSettings(**overrides)
    rebalancer = Rebalancer(panel, scores, ScoringSettings(), portfolio, row, industries, weights)
    account = Account(np.zeros(panel.shape[1]), 1e7) if shares is None else Account(shares, 0.0)
    quotes = rebalancer.get_quotes(row)
    allocation = rebalancer.compute_allocation(row, account, quotes)
    return rebalancer, allocation, size_orders(allocation, account, quotes)


def build_weights(date, weights):
    table = pd.DataFrame({"date": date, "symbol": list(weights), "weight": weights.values()})
    return read_benchmark_weights(table)


def test_weights_meet_every_limit():
    limits = {"max_weight": 0.02, "max_industry_weight": 0.005, "max_style_exposure": 0.05}
    rebalancer, allocation, account = run_rebalance(tracking_error=0.015, **limits)
    model, weights = rebalancer.risk_model, allocation.weights
    active = weights - rebalancer.benchmark.weights[200]
    assert weights.sum() == pytest.approx(1)
    assert (weights.min(), weights.max()) == (0, 0.02)
    by_industry = np.bincount(model.industries.codes[200], active)
    assert np.abs(by_industry).max() == pytest.approx(0.005, abs=1e-5)
    assert np.abs(model.exposures[:, 200] @ active).max() == pytest.approx(0.05, abs=1e-5)
    assert allocation.tracking_error == pytest.approx(0.015)
    assert allocation.exceeded_limits == ()
    assert 0 <= account.cash < 1e3


def test_turnover_is_limited_and_falls_with_costs():
    shares = run_rebalance(row=150)[2].shares

    def measure_turnover(**overrides):
        rebalancer, allocation, _ = run_rebalance(shares, **overrides)
        values = shares * rebalancer.get_quotes(200).price
        return np.abs(allocation.weights - values / values.sum()).sum() / 2

    assert measure_turnover(max_turnover=0.03) == pytest.approx(0.03, abs=1e-6)
    assert measure_turnover(commission=0.005) < 0.5 * measure_turnover(commission=0)


@pytest.mark.parametrize("rule", [{}, {"top": 5}])
def test_suspended_holding_is_kept_and_its_value_is_not_spent(rule):
    table = get_table()
    is_suspended = (table["symbol"] == "SIM0007") & (table["date"] >= table["date"].unique()[198])
    shares = np.zeros(120)
    shares[[6, 7]] = 1e5
    rebalancer, allocation, account = run_rebalance(
        shares, inputs=load_inputs(table[~is_suspended]), **rule
    )
    price = rebalancer.get_quotes(200).price
    assert account.shares[6] == 1e5
    assert account.cash >= 0
    assert account.compute_equity(price) == pytest.approx(shares @ price, rel=0.01)
    assert ("max_industry_weight" in allocation.exceeded_limits) == (not rule)


def test_conflicting_limits_are_named():
    with pytest.raises(SettingsError, match=r"meets max_weight=0\.005;"):
        run_rebalance(max_weight=0.005)
    panel = get_inputs()[0]
    weights = build_weights(panel.times[0], dict.fromkeys(panel.symbols, 1) | {"SIM0001": 30})
    with pytest.raises(SettingsError, match=r"meets max_active_weight=0\.02 and max_weight=0\.1;"):
        run_rebalance(weights=weights, max_weight=0.1, tracking_error=0.2, max_industry_weight=1)
    with pytest.raises(SettingsError, match=r"meets tracking_error=0\.005 and max_weight=0\.1;"):
        run_rebalance(weights=weights, max_weight=0.1, tracking_error=0.005, max_active_weight=1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"top": 5, "tracking_error": 0.02}, "does not use tracking_error"),
        ({"portfolio": "optimized", "buffer": 3}, "does not use buffer"),
        ({"portfolio": "top-k", "long_short": True}, "does not use long_short"),
        ({"max_leverage": 1}, "requires long_short"),
    ],
)
def test_setting_of_another_rule_is_rejected(values, message):
    with pytest.raises(SettingsError, match=message):
        validate_settings(PortfolioSettings, values)


@pytest.mark.parametrize("target", [0.02, 0.04])
def test_realised_tracking_error_is_near_target_and_sources_add_up(target):
    result = run_backtest(tracking_error=target)
    metrics, sources = result.metrics, result.attribution.set_index("source")
    assert metrics["tracking_error"] == pytest.approx(target, rel=0.25)
    assert metrics["tracking_error"] == pytest.approx(result.daily["excess"].std() * 261**0.5, 0.01)
    assert sources["return"].sum() == pytest.approx(result.daily["excess"].sum())
    assert sources["risk"].sum() == pytest.approx(metrics["tracking_error"])
    assert sources["predicted_risk"].sum() == pytest.approx(metrics["predicted_tracking_error"])
    assert sources["exposure"]["reversal"] < -0.1
    assert result.industries["return"].sum() == pytest.approx(sources["return"]["industries"])


def test_industry_move_is_attributed_to_industries():
    panel, _, industries = get_inputs()
    in_industry = industries.codes[-1] == 1
    growth = np.where(in_industry, 1.004, 1) ** np.arange(330)[:, None]
    fields = {
        name: panel.fields[name] * growth.astype("f4") for name in ("open", "high", "low", "close")
    }
    scores = np.tile(in_industry.astype("f4"), (330, 1))
    inputs = replace(panel, fields=fields), scores, industries
    result = run_backtest(inputs, top=int(in_industry.sum()))
    assert result.attribution.set_index("source")["return"].idxmax() == "industries"
    assert result.industries["industry"].iloc[-1] == industries.names[1]


def test_figures_are_means_over_phases():
    result = run_backtest(top=10, phases=None)
    assert result.phases["phase"].tolist() == [0, 1, 2, 3, 4]
    assert result.metrics["excess"] == pytest.approx(result.phases["excess"].mean())
    assert result.phase_range["excess"]["min"] < result.metrics["excess"]
    assert result.phases["excess"][0] == run_backtest(top=10).metrics["excess"]


def test_later_rows_change_no_earlier_holding():
    table = get_table().copy()
    cutoff = table["date"].unique()[200]
    is_later = table["date"] > cutoff
    table["in_index"] = is_later | (table["symbol"] > "SIM0010")
    table = table[
        (table["symbol"] != "SIM0020") | ~table["date"].between("2015-08-01", "2016-01-01")
    ]
    symbols = table["symbol"].unique()
    weights = build_weights(table["date"].min(), dict(zip(symbols, range(50, 170), strict=True)))
    full, truncated = (
        run_backtest(load_inputs(rows, universe="in_index"), weights=weights, rebalance=2).ledger
        for rows in (table, table[table["date"] <= cutoff])
    )
    assert len(truncated) > 1000
    pd.testing.assert_frame_equal(full[full["date"] <= cutoff], truncated, rtol=1e-9)


def test_long_short_is_neutral_and_pays_for_borrowing():
    result = run_backtest(
        load_inputs(market="us"), long_short=True, max_leverage=0.5, expected_ic=0.3
    )
    weights, daily = result.holdings["weight"], result.daily
    assert result.benchmark == "cash"
    assert abs(weights.sum()) < 0.02
    assert weights.abs().sum() == pytest.approx(0.5, abs=0.02)
    rate = load_inputs(market="us")[0].rules.borrow_rate
    assert result.metrics["borrow"] == pytest.approx(0.25 * rate, rel=0.1)
    assert 1e7 + result.ledger["cash"].sum() == pytest.approx(daily["cash"].iloc[-1])
    with pytest.raises(SettingsError, match="forbids"):
        run_backtest(load_inputs(market="cn"), long_short=True)


def test_short_position_pays_dividends_and_follows_splits():
    factor = np.ones((100, 2))
    factor[90:, 1], factor[95:, 1] = 1.02, 2.04
    close = 10 / factor
    close[:70:2, 0] = 10.2
    panel = build_raw_panel(close, adj_factor=factor, market="us")
    scores = np.tile(np.float32([1, 0]), (100, 1))
    limits = {"max_weight": 0.5, "expected_ic": 1, "max_style_exposure": 10, "rebalance": 50}
    panel = replace(panel, trading={**panel.trading, "half_spread": np.zeros((100, 2), "f4")})
    result = run_backtest((panel, scores, None), long_short=True, commission=0, **limits)
    sale, dividend, split = result.ledger.query("symbol == '600001.SH'").itertuples()
    assert sale.shares == split.shares < 0
    assert dividend.cash == pytest.approx(sale.shares * (10 - 10 / 1.02), rel=1e-4)
    assert result.daily["return"].abs().max() < 1e-4


def test_stock_that_is_not_shortable_is_never_short():
    panel, scores, industries = get_inputs()
    is_shortable = np.tile(np.arange(120) % 2, (330, 1)).astype("f4")
    panel = replace(panel, trading={**panel.trading, "is_shortable": is_shortable})
    weights = run_rebalance(inputs=(panel, scores, industries), long_short=True)[1].weights
    assert weights[::2].min() == 0 > weights[1::2].min()


def test_benchmark_weights_drift_and_incomplete_dates_are_skipped():
    panel = build_raw_panel([[10, 10], [20, 10], [20, 10], [20, 10]])
    rows = [(0, "sh600000", 30), (0, "600001", 30), (0, "GONE", 40), (2, "600000", 5)]
    rows += [(3, "600000", 10), (3, "600001", 90)]
    table = pd.DataFrame(rows, columns=["date", "symbol", "Weight"])
    table["date"] = panel.times[table["date"]]
    benchmark = build_benchmark(panel, read_benchmark_weights(table), 0, long_short=False)
    assert benchmark.weights[:, 0] == pytest.approx([1 / 2, 2 / 3, 2 / 3, 0.1])
    assert ["70.0%" in benchmark.notes[0], "skipped" in benchmark.notes[1]] == [True, True]
    with pytest.raises(DataError, match="start on 2020-01-08"):
        build_benchmark(panel, read_benchmark_weights(table[3:]), 0, long_short=False)
    with pytest.raises(DataError, match="43% of the weight"):
        build_benchmark(panel, read_benchmark_weights(table[1:3]), 0, long_short=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,symbol,size\n2020-01-06,A,1\n", "numeric `weight`"),
        ("date,symbol,weight\n2020-01-06,A,1\n2020-01-06,B,-1\n", "B on 2020-01-06"),
        ("date,symbol,weight\n2020-01-06,A,1\n2020-01-06,A,2\n", "two weights"),
        ("date,symbol,weight\n2020-01-06,A,0\n", "Every weight"),
    ],
)
def test_invalid_benchmark_weights_are_rejected(text, message, tmp_path):
    (tmp_path / "weights.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_benchmark_weights(tmp_path / "weights.csv")


def test_dividends_are_no_excess_against_price_index():
    factor = 1.01 ** (np.arange(100)[:, None] // 10)
    panel = build_raw_panel(10 / factor, adj_factor=factor, half_spread=0 * factor, market="crypto")
    levels = pd.Series(10 / factor[:, 0], panel.times)
    inputs = panel, np.ones(panel.shape, "f4"), None
    price, total = (
        run_backtest(inputs, benchmark=Index("index", levels, flag), commission=0, rebalance=1)
        for flag in (False, True)
    )
    assert price.metrics["dividends"] == pytest.approx(0.01, abs=1e-3)
    assert price.metrics["excess"] == pytest.approx(0, abs=1e-5)
    assert total.metrics["excess"] == pytest.approx(0.01, abs=1e-3)


@pytest.mark.parametrize(("symbol_count", "frequency"), [(1, "B"), (4, "B"), (12, "h")])
def test_defaults_invest_small_universe_without_industries(symbol_count, frequency):
    rng = np.random.default_rng(0)
    shape = (300, symbol_count)
    close = 60_000 * np.exp(rng.normal(0, 0.01, shape).cumsum(axis=0))
    times = pd.date_range("2020-01-06", periods=300, freq=frequency)
    panel = build_raw_panel(close, times=times, market="crypto", intraday=frequency == "h")
    result = run_backtest((panel, rng.normal(size=shape).astype("f4"), None), capital=1e4)
    assert result.metrics["invested"] > 0.99
    assert result.metrics["tracking_error"] < 0.055
    assert not any("exceed" in note for note in result.notes)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(
    seed=st.integers(0, 100),
    market=st.sampled_from(["cn", "plain"]),
    long_short=st.booleans(),
    limits=sample_boundary_settings(
        BacktestSettings,
        *("tracking_error", "max_weight", "max_active_weight", "max_style_exposure"),
        *("max_turnover", "expected_ic", "capital", "commission"),
    ),
)
def test_accounts_balance_or_limits_are_rejected_at_setting_bounds(
    seed, market, long_short, limits
):
    panel, _, scores = simulate_irregular_market(seed, market)
    portfolio = BacktestSettings(**limits, long_short=long_short, phases=1, fund_sizes=(1e3,))
    with suppress(SettingsError):
        result = backtest_scores(panel, scores, ScoringSettings(), portfolio)
        json.dumps(result.summary(), allow_nan=False)
        metrics, capital = result.metrics, result.settings.capital
        cash = capital + result.ledger["cash"].cumsum()
        assert (cash > -1e-9 * capital).all()
        assert [capital, *cash][-1] == pytest.approx(
            result.daily["cash"].iloc[-1], abs=1e-9 * capital
        )
        costs = sum(metrics[name] for name in COST_COLUMNS)
        assert metrics["gross"] - costs == pytest.approx(metrics["net"], abs=1e-9)


def test_spare_cash_opens_no_position_of_negligible_weight():
    panel = build_raw_panel(np.tile([1500, 10, 10], (30, 1)), volume=1e9)
    scores = np.zeros(panel.shape, np.float32)
    quotes = Rebalancer(panel, scores, ScoringSettings(), PortfolioSettings(), 29).get_quotes(29)
    # One lot of the first stock exceeds the account, so its weight stays in cash.
    weights = np.array([0.5, 0.4999, 0.0001])
    allocation = Allocation(weights, np.zeros(3, bool), np.arange(3), np.full(3, np.inf))
    account = size_orders(allocation, Account(np.zeros(3), 1e5), quotes)
    assert account.shares.tolist() == [0, 5000, 0]
