import pytest

from goant.formula.grammar import Grammar
from goant.formula.vocabulary import NONE, Vocabulary
from tests.baselines.harness import BOOK_VOCABULARY, create_fake_evaluation, run_search

FAST_OPTIONS = {
    "gp": {},
    "autoalpha": {},
    "alphacfg": {"simulations": 2, "embedding": 8, "steps": 0.1},
}
parametrize_methods = pytest.mark.parametrize("method", FAST_OPTIONS)


@parametrize_methods
@pytest.mark.parametrize(("budget", "width"), [(1, 10), (2, 1), (30, 1), (61, 7), (60, 60)])
def test_strategy_proposes_distinct_valid_formulas_for_any_budget_and_width(method, budget, width):
    settings = {"budget": budget, "round_width": width, "options": FAST_OPTIONS[method]}
    trials = run_search(method, create_fake_evaluation, vocabulary=BOOK_VOCABULARY, **settings)
    assert len({trial.formula for trial in trials}) == budget
    assert all(
        Grammar(BOOK_VOCABULARY).accept_formula(trial.formula) == trial.formula for trial in trials
    )
    assert all(parent < trial.number for trial in trials for parent in trial.proposal.parents)


@parametrize_methods
def test_strategy_spends_budget_with_one_field_and_zero_scores(method):
    settings = {"vocabulary": Vocabulary({"returns": NONE}), "options": FAST_OPTIONS[method]}
    trials = run_search(
        method, lambda formula: create_fake_evaluation(formula, 0), budget=60, **settings
    )
    assert len({trial.formula for trial in trials}) == 60


@parametrize_methods
def test_proposals_depend_only_on_seed(method):
    def list_formulas(seed):
        trials = run_search(
            method,
            create_fake_evaluation,
            vocabulary=BOOK_VOCABULARY,
            budget=40,
            seed=seed,
            options=FAST_OPTIONS[method],
        )
        return [trial.formula for trial in trials]

    assert list_formulas(1) == list_formulas(1) != list_formulas(2)
