import os
import subprocess
import sys
from collections import Counter
from random import Random

import pytest

from goant.errors import SettingsError
from goant.formula import memo
from goant.formula.grammar import MAX_DEPTH, MAX_NODES, WINDOWS, Grammar
from goant.formula.operators import OPERATORS
from goant.formula.parser import parse
from goant.formula.simplify import canonical
from goant.formula.tree import make_call, make_field
from goant.formula.units import find_unit_error, infer_unit
from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, UNITS, Unit, Vocabulary
from tests.formula.samples import BOOK, DAILY, FIELDS


def sample_formulas(grammar, count=200):
    rng = Random(0)
    return [grammar.sample(rng) for _ in range(count)]


@pytest.mark.parametrize(
    "vocabulary", [DAILY, BOOK, *(Vocabulary({"a b": unit}) for unit in UNITS.values())]
)
def test_sample_returns_valid_canonical_formulas(vocabulary):
    grammar = Grammar(vocabulary)
    for formula in sample_formulas(grammar):
        assert 2 <= formula.depth <= 4
        assert formula.size <= MAX_NODES
        assert find_unit_error(formula, vocabulary.fields) is None
        assert set(formula.fields) <= set(vocabulary.fields)
        assert set(formula.groups) <= set(vocabulary.groups)
        assert canonical(formula) == formula == grammar.accept_formula(parse(formula.text))


def test_sample_covers_depths_operators_fields_and_windows():
    formulas = sample_formulas(Grammar(DAILY), 4000)
    nodes = [node for formula in formulas for node in formula.walk()]
    mined = {name for name, operator in OPERATORS.items() if operator.mined}
    assert {node.op for node in nodes if node.args} == mined - {"gt", "ge"}
    depths = Counter(formula.depth for formula in formulas)
    fields = Counter(node.text for node in nodes if not node.args)
    windows = Counter(n.window for n in nodes if n.args and OPERATORS[n.op].windowed)
    for counts, expected_keys, max_ratio in (
        (depths, (2, 3, 4), 1.2),
        (fields, FIELDS, 3),
        (windows, WINDOWS, 1.2),
    ):
        assert set(counts) == set(expected_keys)
        assert max(counts.values()) < max_ratio * min(counts.values())


@pytest.mark.parametrize("depth", range(MAX_DEPTH + 1))
def test_sample_returns_requested_depth(depth):
    rng, grammar = Random(depth), Grammar(DAILY)
    assert {grammar.sample(rng, depth).depth for _ in range(50)} == {depth}


@pytest.mark.parametrize("unit", [NONE, PRICE, SHARES, MONEY, Unit(1, -1)])
def test_sample_subtree_returns_requested_unit(unit):
    rng, grammar = Random(0), Grammar(DAILY)
    subtrees = [tree for _ in range(100) if (tree := grammar.sample_subtree(rng, unit, 2))]
    assert len(subtrees) > 90
    assert all(infer_unit(tree, FIELDS) == unit and tree.depth <= 2 for tree in subtrees)


def test_sample_subtree_returns_none_for_unreachable_unit():
    assert Grammar(BOOK).sample_subtree(Random(0), SHARES, 3) is None


def test_grammar_uses_only_allowed_operators():
    allowed = {"div", "sub", "ts_mean"}
    grammar = Grammar(DAILY, sorted(allowed))
    assert {node.op for f in sample_formulas(grammar) for node in f.walk() if node.args} == allowed
    assert grammar.accept_formula(parse("ts_rank(close, 5)")) is None


def test_grammar_rejects_unknown_or_insufficient_operators():
    with pytest.raises(SettingsError, match="Did you mean 'ts_mean'"):
        Grammar(DAILY, ["mean"])
    with pytest.raises(SettingsError, match="No valid formula"):
        Grammar(Vocabulary({"close": PRICE}), ["ts_mean"]).sample(Random(0))


@pytest.mark.parametrize(
    "text",
    [
        *("close", "rank(close)", "close + volume", "pe", "group_rank(returns, sector)", "-3"),
        *("returns - returns", "close / close", "ts_corr(close, close, 5)", "sign(volume)"),
        *("low <= high", "close > 0", "ts_min(low, 5) < close", "max(high, close) / low"),
        *("where(volume, returns, turnover)", "where(returns, amount, amount)", "log(returns)"),
        *("ts_rank(close, 1)", "returns * 0", "returns + ts_mean(2, 5)", "ts_product(amount, 5)"),
        *("amount * returns / amount", "returns + turnover - returns", "1 / (returns > 0)"),
        "ts_max(" * 6 + "returns" + ", 5)" * 6,
    ],
)
def test_accept_formula_rejects_invalid_formula(text):
    assert Grammar(DAILY).accept_formula(parse(text)) is None


def test_accept_formula_rejects_window_below_minimum():
    assert (
        Grammar(DAILY).accept_formula(make_call("ts_kurt", make_field("returns"), params=(3,)))
        is None
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-rank(ts_sum(returns, 7))", "ts_mean(returns, 7)"),
        ("ts_mean(close > open, 5)", "ts_mean(open < close, 5)"),
        ("ts_std(log(volume), 20)", "ts_std(log(volume), 20)"),
        ("where(returns > 0, amount, 0)", "where(0 < returns, amount, 0)"),
        ("-" + "ts_max(" * 5 + "returns" + ", 5)" * 5, "ts_max(" * 5 + "returns" + ", 5)" * 5),
    ],
)
def test_accept_formula_returns_canonical_form(text, expected):
    assert Grammar(DAILY).accept_formula(parse(text)).text == expected


def test_sample_depends_only_on_seed(monkeypatch):
    expected = sample_formulas(Grammar(DAILY))
    monkeypatch.setattr(memo, "MAX_MEMO_ENTRIES", 3)
    reordered = Vocabulary(dict(reversed(FIELDS.items())), DAILY.groups)
    assert sample_formulas(Grammar(reordered)) == expected

    script = (
        "from random import Random; from goant.formula.grammar import Grammar;"
        "from goant.formula.vocabulary import *;"
        f"grammar, rng = Grammar({DAILY!r}), Random(0);"
        "print([grammar.sample(rng) for _ in range(200)])"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == repr(expected)
