from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.baselines.autoalpha import (
    AutoAlphaOptions,
    Individual,
    compute_first_component,
    replace_parents,
    schedule_populations,
)
from goant.evaluation.sketch import estimate_correlations
from goant.formula.tree import make_field
from tests.baselines.harness import (
    compute_mean_score,
    create_fake_evaluation,
    create_strategy,
    iterate_rounds,
    run_search,
)


def compute_pairwise_similarities(sketches):
    stacked = np.stack(sketches)
    matrix = np.abs([estimate_correlations(row, stacked) for row in stacked])
    return matrix[np.triu_indices(len(stacked), 1)]


def test_pca_similarity_approximates_sketch_similarity():
    sketches = [t.evaluation.sketch for t in run_search("gp", budget=200) if t.evaluation.admitted]
    exact, estimated = (
        compute_pairwise_similarities(sketches),
        compute_pairwise_similarities(list(map(compute_first_component, sketches))),
    )
    assert np.corrcoef(exact, estimated)[0, 1] > 0.6
    assert (estimated > 0.9).sum() > 10
    assert np.abs(exact - estimated)[estimated > 0.9].mean() < 0.1
    assert estimated[exact > 0.95].mean() > 0.85


@given(st.integers(1, 100_000), st.integers(2, 5), st.integers(0, 5))
def test_schedule_spends_budget_in_order_of_depth(budget, max_depth, generations):
    options = AutoAlphaOptions(max_depth=max_depth, generations=generations)
    populations = schedule_populations(budget, 10, options)
    assert populations[0].last_trial <= max(1, options.gene_share * budget + 0.5)
    assert populations[-1].last_trial == budget
    assert {population.depth for population in populations} == set(range(1, max_depth + 1))
    assert all(
        a.depth <= b.depth and a.last_trial <= b.last_warm_start_trial <= b.last_trial
        for a, b in pairwise(populations)
    )


def test_formula_depth_is_bounded_by_population_depth():
    trials, start = run_search("autoalpha", budget=200, unit_invariant=False), 0
    for population in schedule_populations(200, 10, AutoAlphaOptions()):
        assert (
            max(t.proposal.formula.depth for t in trials[start : population.last_trial])
            == population.depth
        )
        start = population.last_trial


def test_warm_start_uses_fittest_genes():
    options = {"gene_share": 0.25, "gene_pool": 4, "max_depth": 2, "max_similarity": 1}
    trials = run_search("autoalpha", create_fake_evaluation, budget=200, options=options)
    best_genes = {trial.number for trial in sorted(trials[:50], key=lambda t: -t.score)[:4]}
    warm_starts = [trial for trial in trials if trial.proposal.edit == "warm start"]
    assert {parent for trial in warm_starts for parent in trial.proposal.parents} == best_genes
    has_gene_operand = [
        trials[t.proposal.parents[0] - 1].formula in t.formula.args for t in warm_starts
    ]
    assert np.mean(has_gene_operand) > 0.8


def test_warm_start_retains_fittest_samples():
    options = {"population": 5, "warm_start": 4}
    strategy, settings = create_strategy("autoalpha", budget=200, round_width=1, options=options)
    genes, first, *_ = schedule_populations(200, 1, AutoAlphaOptions(**options))
    rounds = iterate_rounds(strategy, settings, create_fake_evaluation)
    samples = [next(rounds)[0] for _ in range(first.last_warm_start_trial)][genes.last_trial :]
    best = sorted(samples, key=lambda trial: -trial.score)[:5]
    assert len(samples) > 10
    assert [member.trial_number for member in strategy.population.members] == [
        t.number for t in best
    ]


@pytest.mark.parametrize(
    ("children", "expected"), [((6, 0.5), [1, 0.5, 6, 9]), ((4, 4.5), [1, 2, 5, 9])]
)
def test_replace_parents_compares_children_with_own_parents_only(children, expected):
    def create_individual(fitness):
        return Individual(0, make_field("returns"), fitness, np.empty(0, np.int8))

    members = list(map(create_individual, (1, 2, 5, 9)))
    replace_parents(
        members, list(zip(map(create_individual, children), [(2, 1), (1, 2)], strict=True))
    )
    assert [member.fitness for member in members] == expected


def test_surviving_children_become_parents():
    trials = run_search("autoalpha", create_fake_evaluation, budget=300, options={"generations": 6})
    children = {t.number: t.proposal.parents for t in trials if t.proposal.edit == "crossover"}
    assert any(set(parents) & set(children) for parents in children.values())
    assert any(children.get(number + 1) == parents[::-1] for number, parents in children.items())


@pytest.mark.parametrize("similarity", ["pca", "sketch"])
def test_formula_similar_to_archive_is_not_a_parent(similarity):
    sketch = create_fake_evaluation(make_field("returns")).sketch

    def collect_parents(max_similarity):
        options = {"similarity": similarity, "max_similarity": max_similarity}
        strategy, settings = create_strategy("autoalpha", budget=200, options=options)
        rounds = iterate_rounds(
            strategy, settings, lambda f: replace(create_fake_evaluation(f), sketch=sketch)
        )
        warm_starts = [t for trials in rounds for t in trials if t.proposal.edit == "warm start"]
        return {parent for trial in warm_starts for parent in trial.proposal.parents}

    assert len(collect_parents(0.9)) == 1
    assert len(collect_parents(1)) > 10


def test_deeper_populations_score_higher_than_genes():
    trials = run_search("autoalpha", budget=200, unit_invariant=False)
    genes = [trial for trial in trials if trial.proposal.edit == "gene"]
    assert compute_mean_score(trials[-60:]) > 1.5 * compute_mean_score(genes)
