from collections import Counter
from random import Random

import pytest

from goant.baselines.selection import create_selector
from tests.baselines.harness import (
    compute_mean_score,
    create_fake_evaluation,
    create_strategy,
    iterate_rounds,
    run_search,
)


@pytest.mark.parametrize(
    ("scheme", "fitness", "shares"),
    [
        ("rank", [100, 1, 2], [3 / 6, 1 / 6, 2 / 6]),
        ("roulette", [6, 1, 3], [0.6, 0.1, 0.3]),
        ("roulette", [-1, -4, -3], [0.75, 0, 0.25]),
        ("roulette", [0, 0, 0], [1 / 3] * 3),
        ("tournament", [100, 1, 2], [5 / 9, 1 / 9, 3 / 9]),
    ],
)
def test_selector_samples_in_expected_proportions(scheme, fitness, shares):
    selector, rng = create_selector(scheme, fitness, 2), Random(0)
    counts = Counter(selector(rng) for _ in range(10_000))
    assert [counts[index] / 10_000 for index in range(3)] == pytest.approx(shares, abs=0.02)


def test_initial_trees_cycle_through_depths():
    trials = run_search("gp", create_fake_evaluation, budget=100, options={"ramp_share": 0.2})
    assert [trial.formula.depth for trial in trials[:20]] == [1, 2, 3, 4] * 5


@pytest.mark.parametrize("selection", ["rank", "roulette", "tournament"])
def test_children_score_higher_than_random_trees(selection):
    trials = run_search("gp", budget=200, options={"selection": selection, "ramp_share": 0.3})
    assert compute_mean_score(trials[-60:]) > 2 * compute_mean_score(trials[:60])


@pytest.mark.parametrize("name", ["point", "insertion", "deletion", "swap", "window", "subtree"])
def test_only_configured_mutations_are_applied(name):
    trials = run_search(
        "gp", create_fake_evaluation, budget=60, options={"mutations": [name], "crossover": 0}
    )
    assert {trial.proposal.edit for trial in trials} - {"ramp", "fresh"} == {name}


def test_crossover_records_two_parents():
    trials = run_search(
        "gp", create_fake_evaluation, budget=100, options={"crossover": 1, "mutation": 0}
    )
    child_edits = {(t.proposal.edit, len(t.proposal.parents)) for t in trials if t.proposal.parents}
    assert child_edits == {("crossover", 2)}


def test_population_retains_fittest_distinct_scores():
    strategy, settings = create_strategy("gp", budget=100, options={"population_share": 0.03})
    rounds = iterate_rounds(
        strategy, settings, lambda formula: create_fake_evaluation(formula, formula.size)
    )
    scores = {trial.score for trials in rounds for trial in trials}
    assert [trial.score for trial in strategy.population] == sorted(scores, reverse=True)[:3]
