from itertools import product
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from goant.api.rules import evolve_rule
from goant.engine.interpreter import Engine
from goant.errors import DataError, SettingsError
from goant.formula.parser import parse
from goant.formula.tree import make_number
from goant.formula.vocabulary import PRICE, Vocabulary
from goant.market.panel import Panel
from goant.rules.genome import FUNCTIONS, GenomeOperators, decode_genome
from goant.rules.indicators import add_indicators, list_available_indicators
from goant.rules.instrument import build_instrument_panel
from goant.rules.performance import compute_timing_p_value, measure_performance
from goant.rules.settings import RuleSettings
from goant.rules.study import count_warm_up_bars, find_rule, replay_rule
from goant.rules.trading import RuleSimulator
from tests.baselines.harness import simulate_stock
from tests.evaluation.bounds import sample_boundary_settings
from tests.markets import get_small_market

NAN = np.nan
SMALL_SEARCH = {"population": 60, "generations": 6, "holdout": True}


def build_test_panel(table, **attributes):
    fields = {name: table[[name]].to_numpy(np.float32) for name in table.select_dtypes("number")}
    times, members = table["date"].to_numpy("datetime64[ns]"), np.ones((len(table), 1), bool)
    panel = Panel(
        times, ("600000.SH",), fields, members, Vocabulary({"close": PRICE}), **attributes
    )
    return build_instrument_panel(panel, "600000.SH")


def create_simulator(opens, closes, times=None, **attributes):
    dates = pd.to_datetime(times) if times else pd.bdate_range("2024-01-01", periods=len(opens))
    return RuleSimulator(
        build_test_panel(
            pd.DataFrame({"date": dates, "open": opens, "close": closes}), **attributes
        )
    )


def list_holdings(values, simulator):
    return simulator.trade_values(np.array(values, np.float32), 1).held.astype(int).tolist()


def test_trade_fills_at_next_open_and_pays_fees_tax_and_spread():
    spread = {"half_spread": np.full((4, 1), 0.001, np.float32)}
    simulator = create_simulator(
        [10, 10.2, 10.6, 11], [10.1, 10.5, 10.9, 10.3], market="cn", trading=spread
    )
    account = simulator.trade_values(np.array([1, 1, 0, 1], np.float32), 1)
    assert account.held.tolist() == [True, True, False]
    assert np.exp(account.gross.sum()) == pytest.approx(11 / 10.2)
    assert account.costs[1] == 0
    assert account.costs[0] > 0.001
    assert account.costs[2] - account.costs[0] == pytest.approx(0.0005, abs=1e-5)


def test_intermediate_values_and_gaps_keep_position():
    simulator = create_simulator([10] * 8, [10] * 8)
    assert list_holdings([0.9, 1, 0.1, NAN, 0, NAN, 0.5, 1], simulator) == [0, 1, 1, 1, 0, 0, 0]


def test_order_is_deferred_while_open_is_at_limit():
    prices = [10, 11, 11.5, 10.35, 10.3]
    assert list_holdings([1, 1, 0, 0, 0], create_simulator(prices, prices, market="cn")) == [
        0,
        1,
        1,
        0,
    ]
    assert list_holdings([1, 1, 0, 0, 0], create_simulator(prices, prices)) == [1, 1, 0, 0]


def test_same_day_sale_is_deferred_only_for_a_shares():
    times = ["2024-01-02 10:00", "2024-01-02 11:00", "2024-01-02 14:00", "2024-01-03 10:00"]
    for name, expected in [("cn", [1, 1, 0]), ("plain", [1, 0, 0])]:
        simulator = create_simulator([10] * 4, [10] * 4, times, market=name, intraday=True)
        assert list_holdings([1, 0, 0, 0], simulator) == expected


def test_buy_and_hold_earns_price_change_minus_round_trip_cost():
    simulator = create_simulator([10, 10, 12, 9], [10, 12, 9, 15])
    result = measure_performance(
        simulator.trade_buy_and_hold(1), pd.bdate_range("2024-01-02", periods=3).to_numpy()
    )
    assert 1 + result.total_return == pytest.approx(1.5 * (1 - result.costs))
    assert 0 < result.costs < 0.005
    assert (result.trades, result.invested) == (1, 1)
    assert result.max_drawdown == pytest.approx(-0.25)


def test_timing_p_value_is_minimal_for_foresight_and_one_for_buy_and_hold():
    simulator = RuleSimulator(build_test_panel(simulate_stock()))
    foresight = np.roll(simulator.bar_returns > 0, -1).astype(np.float32)
    assert compute_timing_p_value(simulator.trade_values(foresight, 1), simulator) == pytest.approx(
        1 / 899
    )
    assert compute_timing_p_value(simulator.trade_buy_and_hold(1), simulator) == 1


def test_indicators_match_pandas():
    table = simulate_stock()
    panel = build_test_panel(table)
    fields = add_indicators(panel, list_available_indicators(panel)).fields
    close, change = table["close"], table["close"].diff()

    def compute_ema(series, w):
        weights = (1 - 2 / (w + 1)) ** np.arange(w)[::-1]
        return series.rolling(w).apply(lambda x: x @ weights / weights.sum(), raw=True)

    expected = {
        "sma20": close / close.rolling(20).mean() - 1,
        "macd": (compute_ema(close, 12) - compute_ema(close, 26)) / close,
        "rsi14": 100 * change.clip(lower=0).rolling(14).sum() / change.abs().rolling(14).sum(),
        "clv": (2 * close - table["low"] - table["high"]) / (table["high"] - table["low"]),
        "volume_oscillator": compute_ema(table["volume"], 12) / compute_ema(table["volume"], 26)
        - 1,
        "day_of_week": table["date"].dt.isocalendar().day.astype(float),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(fields[name][:, 0], values, rtol=1e-3, atol=1e-4, err_msg=name)


def test_indicators_skip_suspended_bars():
    table = simulate_stock()
    table.loc[300:305, "close"] = NAN
    sma = add_indicators(build_test_panel(table), ["sma20"]).fields["sma20"]
    assert (len(sma), np.isnan(sma).sum()) == (894, 19)


def test_boolean_functions_match_truth_tables():
    truth_tables = {
        "and": lambda a, b: a and b,
        "or": lambda a, b: a or b,
        "not": lambda a: not a,
        "xor": lambda a, b: a != b,
        "iff": lambda a, b: a == b,
        "if": lambda a, b, c: b if a else c,
        "majority": lambda *votes: sum(votes) > 1,
    }
    engine = Engine(build_test_panel(simulate_stock(days=3)))
    for name, function in FUNCTIONS["boolean"].items():
        for inputs in product((0, 1), repeat=function.arity):
            formula = decode_genome((function, *map(make_number, inputs)))
            assert engine.values(formula)[0, 0] == truth_tables[name](*inputs), (name, inputs)


@pytest.mark.parametrize("style", ["boolean", "arithmetic"])
def test_variation_operators_produce_valid_rules(style):
    series = {"sma5": np.linspace(-1, 1, 50), "sma20": np.linspace(0, 2, 50)}
    operators, rng = GenomeOperators(style, series), Random(0)
    names = ("mutate_point", "insert_function", "hoist_subtree", "swap_subtrees", "cross_genomes")
    size_changes = {name: set() for name in names}
    for _ in range(100):
        parent, donor = operators.grow_tree(2, False, rng), operators.grow_tree(2, True, rng)
        for name, changes in size_changes.items():
            child = getattr(operators, name)(parent, *[donor] * (name == "cross_genomes"), rng)
            assert sum(getattr(gene, "arity", 0) for gene in child) == len(child) - 1
            assert parse(decode_genome(child).text) == decode_genome(child)
            if child != parent:
                changes.add(np.sign(len(child) - len(parent)))
    assert list(size_changes.values()) == [{0}, {1}, {-1}, {0}, {-1, 0, 1}]


@pytest.mark.parametrize(
    ("style", "selection"),
    [("boolean", "tournament"), ("boolean", "roulette"), ("arithmetic", "rank")],
)
def test_evolved_rule_exploits_planted_weekly_pattern_on_holdout(style, selection):
    rule = evolve_rule(simulate_stock(0.03), style=style, selection=selection, **SMALL_SEARCH)
    assert rule.holdout.rule.total_return > rule.holdout.buy_and_hold.total_return + 0.3
    assert list(rule.evolved.best_fitness) == sorted(rule.evolved.best_fitness)
    assert "beat buy-and-hold" in rule.verdict


def test_default_evolution_finds_planted_weekday():
    bars = evolve_rule(simulate_stock(0.03), holdout=True).holdout.bars
    assert (bars["held"] == (bars["date"].dt.day_of_week == 2)).all()


def test_evolution_improves_fitness_and_noise_is_not_significant():
    rule = evolve_rule(simulate_stock(), **SMALL_SEARCH)
    assert rule.evolved.best_fitness[-1] > rule.evolved.best_fitness[0]
    assert "indistinguishable from luck" in rule.verdict


def test_evolved_rule_is_independent_of_holdout():
    table, other = simulate_stock(), simulate_stock()
    prices = ["open", "high", "low", "close"]
    other.loc[700:, prices] = table.loc[700:, prices].mul(np.linspace(1, 0.5, 200), axis=0)
    first, second = (
        evolve_rule(t, holdout_from=t["date"][700], **SMALL_SEARCH) for t in (table, other)
    )
    assert first.evolved == second.evolved
    assert first.development.rule == second.development.rule
    assert first.holdout.buy_and_hold != second.holdout.buy_and_hold


def test_evolve_rule_matches_symbol_case_insensitively():
    rule = evolve_rule(get_small_market(), "sim0007", population=10, generations=2, holdout=True)
    assert rule.symbol == "SIM0007"
    assert len(rule.table) == 4


@pytest.mark.parametrize(
    ("data", "arguments", "error", "message"),
    [
        (get_small_market, {}, DataError, "--symbol"),
        (get_small_market, {"symbol": "SIM007"}, DataError, "Did you mean"),
        (lambda: simulate_stock(days=200), {}, DataError, "needs 250 bars"),
        (simulate_stock, {"holdout_from": "2030-01-01", "holdout": True}, DataError, "no holdout"),
        (simulate_stock, {"style": "fuzzy"}, SettingsError, "style"),
    ],
)
def test_evolve_rule_rejects_invalid_input(data, arguments, error, message):
    with pytest.raises(error, match=message):
        evolve_rule(data(), **arguments)


def test_rule_sharpe_uses_sample_deviation_and_observed_days_per_year():
    panel = build_test_panel(simulate_stock())
    account, times = RuleSimulator(panel).trade_buy_and_hold(1), panel.times[1:]
    returns = pd.Series(np.expm1(account.net), times)
    days_per_year = 365.25 * (len(times) - 1) / (returns.index[-1] - returns.index[0]).days
    expected = returns.mean() / returns.std() * days_per_year**0.5
    assert measure_performance(account, times).sharpe == pytest.approx(expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    sample_boundary_settings(
        RuleSettings,
        *("style", "selection", "tournament_size", "crossover", "mutation"),
        *("max_genes", "parsimony"),
    )
)
def test_fitness_and_performance_are_finite_at_setting_bounds(settings):
    panel = build_test_panel(simulate_stock(days=300))
    result = find_rule(panel, RuleSettings(population=6, generations=3, **settings))
    performance = replay_rule(result.rule, panel, count_warm_up_bars(panel)).rule
    assert np.isfinite([*result.best_fitness, *performance.model_dump().values()]).all()
