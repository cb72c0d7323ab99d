from random import Random

import numpy as np
import pytest

from goant.engine.interpreter import Engine
from goant.formula.operators import DAILY_OPERATORS
from goant.formula.parser import parse
from goant.formula.signs import infer_signs
from goant.formula.simplify import canonical, simplify_formula
from tests.formula.samples import build_daily_panel, measure_agreement, sample_tree

# Weighted towards the operators that most rewrites concern.
WEIGHTED_OPERATORS = (
    *DAILY_OPERATORS,
    *("neg", "sub") * 8,
    *("rank", "abs", "add", "mul", "div", "max") * 3,
)


def sample_trees(count, depth):
    rng = Random(depth)
    names = ("close", "low", "high", "returns", "volume")
    return [sample_tree(rng, depth, WEIGHTED_OPERATORS, names) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * (volume * close)", "close * volume * 2"),
        ("rank(rank(x))", "rank(x)"),
        ("max(x, max(y, x))", "max(x, y)"),
        ("--abs(abs(-x))", "abs(x)"),
        ("a > b", "b < a"),
        ("-a * ts_mean(-b, 5)", "a * ts_mean(b, 5)"),
        ("-(a - b) + -c", "b - a - c"),
        ("ts_max(-x, 5)", "-ts_min(x, 5)"),
        ("ts_std(b - a, 5)", "ts_std(a - b, 5)"),
        ("x - ts_delay(x, 5)", "ts_delta(x, 5)"),
        ("ts_rank(log(close) * 2 + 1, 5)", "ts_rank(close, 5)"),
        ("abs(low - high)", "high - low"),
        ("ts_mean(x, 1) * 1 + 0", "x"),
        ("rank(log(x))", "rank(log(x))"),
    ],
)
def test_simplify_formula_returns_expected_text(text, expected):
    assert simplify_formula(parse(text)).text == expected


@pytest.mark.parametrize(
    "texts",
    [
        ("x", "-rank(x)", "zscore(2 - 3 * x)", "scale(demean(signed_power(x, 3))) / -2"),
        ("ts_std(x, 5)", "sqrt(ts_var(x, 5))", "log(ts_var(-x, 5))"),
        ("ts_mean((close - open) / low, 5)", "ts_sum((open - close) / low, 5)"),
        ("close / open", "open / close - 1", "log(open / close)"),
        ("ts_pct(close, 5)", "ts_delay(close, 5) / close"),
        ("a < b", "b > a", "a >= b"),
        ("amount * close", "rank(close * amount)"),
        ("ts_rank(x, 5)", "1 / ts_rank(x, 5)"),
    ],
)
def test_rank_equivalent_formulas_share_canonical_form(texts):
    assert len({canonical(parse(text)) for text in texts}) == 1


@pytest.mark.parametrize("text", ["abs(x)", "log(x)", "group_rank(x, g)", "1 / x", "x * 0"])
def test_canonical_retains_order_changing_root(text):
    assert canonical(parse(text)).text == text


def test_rewrites_are_idempotent_and_never_increase_size():
    for tree in sample_trees(1500, 3) + sample_trees(1500, 6):
        for rewrite in simplify_formula, canonical:
            rewritten = rewrite(tree)
            assert rewrite(rewritten) == rewritten
            assert rewritten.size <= tree.size


def test_simplified_values_and_inferred_signs_match_original():
    engine = Engine(build_daily_panel())
    for tree in sample_trees(1500, 2) + sample_trees(1500, 3):
        values = engine.values(tree)
        # Rounding may break or make a tie in a few cells.
        assert measure_agreement(engine.values(simplify_formula(tree)), values) > 0.97, tree
        signs = infer_signs(tree)
        assert signs.negative or not (values < -1e-4).any(), tree
        assert signs.positive or not (values > 1e-4).any(), tree


def test_canonical_preserves_or_reverses_cross_sectional_order():
    engine = Engine(build_daily_panel())
    for tree in sample_trees(1000, 2) + sample_trees(1000, 3):
        differences = [
            compute_adjacent_differences(engine.values(f)) for f in (tree, canonical(tree))
        ]
        products = differences[0] * differences[1]
        assert min((products > 0).mean(), (products < 0).mean()) < 0.002, tree


def compute_adjacent_differences(values):
    first, second = values[:, 1:].astype(float), values[:, :-1].astype(float)
    return np.where(np.isclose(first, second, atol=1e-6), 0, first - second)
