from random import Random

import pytest

from goant.formula import variation
from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.formula.units import find_unit_error
from goant.formula.variation import cross_formulas, get_subtree, list_paths, replace_subtree
from tests.formula.samples import BOOK, DAILY

MUTATIONS = {
    "point": variation.point_mutation,
    "window": variation.mutate_window,
    "insertion": variation.insert_operator,
    "deletion": variation.delete_operator,
    "swap": variation.swap_subtrees,
    "subtree": variation.mutate_subtree,
    "hoist": variation.hoist_subtree,
}
PARENT = parse("-ts_corr(high, ts_mean(volume, 5), 10)")


def sample_children(operator, *parents, **options):
    rng, grammar = Random(0), Grammar(DAILY)
    children = (operator(*parents, grammar, rng, **options) for _ in range(200))
    return {child.text for child in children if child}


def test_paths_address_every_node():
    assert [get_subtree(PARENT, path) for path in list_paths(PARENT)] == list(PARENT.walk())
    assert replace_subtree(PARENT, (0, 1), parse("low")).text == "-ts_corr(high, low, 10)"


@pytest.mark.parametrize("vocabulary", [DAILY, BOOK])
@pytest.mark.parametrize("kind", [*MUTATIONS, "crossover"])
def test_children_are_valid_and_differ_from_parents(kind, vocabulary):
    rng, grammar = Random(1), Grammar(vocabulary)
    child_count = 0
    for _ in range(300):
        parents = [grammar.sample(rng, rng.randint(0, 5)) for _ in range(1 + (kind == "crossover"))]
        child = MUTATIONS.get(kind, cross_formulas)(parents[0].negated, *parents[1:], grammar, rng)
        if child:
            child_count += 1
            assert child not in parents
            assert grammar.accept_formula(child) == child
            assert find_unit_error(child, vocabulary.fields) is None
    assert child_count > (30 if kind == "swap" else 150)


def test_each_mutation_produces_expected_children():
    children = {kind: sample_children(mutation, PARENT) for kind, mutation in MUTATIONS.items()}
    assert children["deletion"] == {"ts_corr(high, volume, 10)"}
    assert children["swap"] == {"ts_corr(volume, ts_mean(high, 5), 10)"}
    assert len(children["window"]) == 10
    assert {
        "ts_corr(low, ts_mean(volume, 5), 10)",
        "ts_corr(high, ts_max(volume, 5), 10)",
    } <= children["point"]
    assert all({"high", "volume"} <= set(parse(text).fields) for text in children["insertion"])
    assert all(text.startswith("ts_corr(") for text in children["subtree"])
    assert children["hoist"] == set()
    assert sample_children(variation.hoist_subtree, parse("ts_max(ts_pct(low, 3), 5)")) == {
        "ts_pct(low, 3)"
    }


def test_same_depth_crossover_exchanges_subtrees_of_equal_depth():
    first, second = parse("ts_max(ts_pct(low, 3), 5)"), parse("ts_min(ts_rank(volume, 10), 20)")
    same_depth_children = {"ts_max(ts_rank(volume, 10), 5)", "ts_max(ts_pct(volume, 3), 5)"}
    assert sample_children(cross_formulas, first, second, same_depth=True) == same_depth_children
    assert sample_children(cross_formulas, first, second) > same_depth_children


@pytest.mark.parametrize("kind", MUTATIONS)
def test_invalid_parent_never_produces_invalid_child(kind):
    grammar = Grammar(DAILY)
    for text in "rank(close + pe) * 2", "3", "ts_max(" * 8 + "low" + ", 5)" * 8:
        for child in sample_children(MUTATIONS[kind], parse(text)):
            assert grammar.accept_formula(parse(child))
