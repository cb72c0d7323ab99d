from random import Random

import numpy as np
import pytest

from goant.engine.interpreter import Engine
from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.formula.units import find_unit_error, infer_unit
from goant.formula.vocabulary import MONEY, NONE, PRICE, Unit
from tests.formula.samples import DAILY, FIELDS, build_daily_panel, measure_agreement, sample_tree

# Powers of four rescale a float, and its root, exactly, so no tie is broken by rounding.
LEVELS = 4.0 ** (np.arange(12) % 3 - 1)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("close * volume", MONEY),
        ("max(ts_delta(close, 1), 0)", PRICE),
        ("sqrt(high * low) - vwap", PRICE),
        ("ts_beta(close, volume, 5)", Unit(1, -1)),
        ("ts_product(close, 3)", Unit(3, 0)),
        ("unknown + returns", NONE),
        ("close + volume", None),
        ("log(close)", None),
    ],
)
def test_infer_unit_returns_expected_unit(text, unit):
    assert infer_unit(parse(text), FIELDS) == unit


@pytest.mark.parametrize(
    "text",
    [
        "rank(amount) + log(amount)",
        "where(close - open, sign(ts_delta(volume, 1)), ts_delta(close, 1) > 0)",
        "(close - open) / (high - low + 1e-12)",
        "log(close) - ts_mean(log(open), 5)",
        "ts_corr(close, log(volume), 5)",
        "log(close) + log(volume)",
    ],
)
def test_valid_formula_is_scale_invariant(text):
    formula = parse(text)
    assert find_unit_error(formula, FIELDS) is None
    rescaled = Engine(build_daily_panel(levels=LEVELS)).values(formula)
    assert measure_agreement(rescaled, Engine(build_daily_panel()).values(formula)) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "rank(close + volume)",
            "close + volume adds incompatible units: a price and a number of shares",
        ),
        ("close > 10", "compares incompatible units"),
        ("amount + returns", "money and a dimensionless number"),
        ("where(returns, close, 1)", "chooses between incompatible units"),
        ("ts_mean(close, 5)", "its value is a price"),
        ("rank(volume)", "across stocks"),
        ("log(close)", "logarithm"),
        ("sign(log(close))", "logarithm"),
        ("max(log(close), 0)", "incompatible units"),
        ("power(close, returns)", "dimensionless base"),
    ],
)
def test_find_unit_error_describes_violation(text, message):
    assert message in find_unit_error(parse(text), FIELDS)


def test_random_valid_formulas_are_scale_invariant():
    original, rescaled = (
        Engine(build_daily_panel(160)),
        Engine(build_daily_panel(160, levels=LEVELS)),
    )
    rng, grammar = Random(0), Grammar(DAILY)
    trees = [sample_tree(rng, rng.randint(1, 3)) for _ in range(1500)]
    trees += [grammar.sample(rng) for _ in range(300)]
    valid_trees = [tree for tree in trees if find_unit_error(tree, FIELDS) is None]
    assert len(valid_trees) > 800
    for tree in valid_trees:
        # A logarithm rounds differently at each level.
        min_agreement = 0.9 if "log" in tree.text else 1
        assert (
            measure_agreement(rescaled.values(tree), original.values(tree), 1e-3) >= min_agreement
        ), tree
