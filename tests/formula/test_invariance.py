"""The static analysis of unit invariance, against the engine on rescaled fields."""

from random import Random

import numpy as np
import pytest
from scipy.stats import rankdata

from goant.engine.interpreter import Engine
from goant.formula.grammar import Grammar
from goant.formula.invariance import describe_unit_dependence, is_unit_invariant
from goant.formula.operators import DAILY_OPERATORS
from goant.formula.parser import parse
from goant.formula.vocabulary import PRICE
from tests.engine.panels import build_test_panel
from tests.formula.samples import DAILY, FIELDS, build_daily_panel, sample_tree

PANEL = build_daily_panel(row_count=200, gap_fraction=0.001)
# Powers of 16 change no mantissa, even under two square roots.
UNIT_CHANGES = [
    {"price": 16, "volume": 1, "amount": 1 / 256, "turnover": 1 / 16},
    {"price": 1 / 256, "volume": 1 / 16, "amount": 1 / 4096, "turnover": 16},
    {"price": 1 / 16, "volume": 16, "amount": 16, "turnover": 1 / 256},
]


def build_rescaled_engine(factors):
    fields = {
        name: grid * factors.get("price" if FIELDS[name] == PRICE else name, 1)
        for name, grid in PANEL.fields.items()
    }
    return Engine(build_test_panel(fields, groups=PANEL.groups))


ENGINES = [build_rescaled_engine(factors) for factors in ({}, *UNIT_CHANGES)]


def compute_ranks(engine, formula):
    """Return each date's ranks, with 0 for NaN."""
    values = engine.values(formula)
    return rankdata(np.nan_to_num(values, nan=np.inf), axis=1) * ~np.isnan(values)


def measure_rank_change(formula):
    """Return the largest fraction of cells whose rank changes under one of `UNIT_CHANGES`."""
    original, *rescaled = (compute_ranks(engine, formula) for engine in ENGINES)
    return max((ranks != original).mean() for ranks in rescaled)


@pytest.mark.parametrize(
    "text",
    [
        "ts_corr(close, volume, 10)",
        "log(amount)",
        "ts_std(log(close) - 2 * log(volume), 5) + returns",
        "max(log(high) - log(low), returns)",
        "ts_mean(abs(returns) / amount, 20) * turnover",
        "turnover > ts_mean(turnover, 5)",
        "ts_zscore(turnover + 1, 5) + rank(log(turnover + 1))",
        "where(ts_delta(volume, 1), amount, 0)",
        "sqrt(ts_var(turnover, 5)) - turnover",
        "ts_product(volume / ts_delay(volume, 1), 20)",
        "ts_mean_if(turnover, close - open, 20) - group_mean(turnover, industry)",
        "ts_max(signed_power(log(amount), 2), 5)",
        "(close - low) / (high - low + 1e-12) + returns",
    ],
)
def test_invariant_formula_is_accepted(text):
    assert is_unit_invariant(parse(text))
    assert measure_rank_change(parse(text)) < 0.002


@pytest.mark.parametrize(
    ("text", "subtree"),
    [
        ("ts_std(max(turnover, rank(low / vwap)), 5)", "max(turnover, rank(low / vwap))"),
        ("turnover + returns", None),
        ("turnover > 0.7", None),
        ("close * volume - amount", None),
        ("where(returns, turnover, abs(returns))", None),
        ("where(log(turnover), returns, -returns)", None),
        ("ts_mean_if(returns, turnover - 0.7, 5)", None),
        ("rank(log(amount) * returns)", "log(amount) * returns"),
        ("abs(log(turnover))", None),
        ("ts_pct(log(amount), 5)", None),
        ("ts_mean(log(turnover + 1), 5)", None),
        ("signed_power(turnover, 2) - turnover", None),
        ("power(turnover, returns)", None),
        ("ts_product(turnover, 60)", None),
    ],
)
def test_dependent_formula_is_rejected(text, subtree):
    assert not is_unit_invariant(parse(text))
    assert describe_unit_dependence(parse(text)).startswith(f"{subtree or text} depends on")
    assert measure_rank_change(parse(text)) > 0.01


def test_fields_other_than_bar_prices_have_independent_units():
    assert is_unit_invariant(parse("eps / close * imbalance"))
    assert is_unit_invariant(parse("microprice / close - 1 + returns"))
    for text in "eps - close", "bid_depth - ask_depth", "imbalance + flow_imbalance":
        assert not is_unit_invariant(parse(text))


def test_intraday_quantities_have_other_units_than_daily_ones():
    assert is_unit_invariant(parse("day_max(volume / day_mean(volume)) + returns"))
    assert is_unit_invariant(parse("day_sum(volume) / volume * (day_mean(close) - close)"))
    assert not is_unit_invariant(parse("day_sum(volume) - volume"))


def test_accepted_random_trees_keep_their_ranks_on_engine():
    rng = Random(0)
    arithmetic = ("add", "sub", "mul", "div", "log", "max", "where")
    operators = (*DAILY_OPERATORS, *arithmetic * 3)
    trees = [sample_tree(rng, rng.randint(1, 4), operators) for _ in range(1000)]
    accepted = [tree for tree in trees if is_unit_invariant(tree)]
    assert len(accepted) > 300
    changed = [tree for tree in accepted if measure_rank_change(tree) > 0.02]
    # A logarithm's rounding depends on the unit, which can break or create exact ties.
    assert all("log(" in tree.text for tree in changed), changed
    assert len(changed) < 0.01 * len(accepted), changed


def test_rejected_formulas_of_plain_grammar_change_their_ranks_on_engine():
    grammar, rng = Grammar(DAILY, unit_invariant=False), Random(0)
    formulas = [grammar.sample(rng) for _ in range(800)]
    rejected = [formula for formula in formulas if not is_unit_invariant(formula)]
    assert len(rejected) > 40
    # The rest need a larger change of unit, as in `ts_median(returns, 5) < turnover`.
    assert np.mean([measure_rank_change(formula) > 0 for formula in rejected]) > 0.8


def test_grammar_accepts_only_invariant_formulas_by_default():
    formula = parse("ts_std(max(turnover, rank(low / vwap)), 5)")
    assert Grammar(DAILY).accept_formula(formula) is None
    assert Grammar(DAILY, unit_invariant=False).accept_formula(formula)
