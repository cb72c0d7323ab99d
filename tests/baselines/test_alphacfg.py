import subprocess
import sys
from random import Random

import numpy as np
import pytest
import torch

from goant.baselines.alphacfg.language import Language, Rule, compute_length
from goant.baselines.alphacfg.masking import MASKS, FormulaLimits, mask_formula
from goant.baselines.alphacfg.mcts import PolicyValue, TreeSearch, compute_puct, run_coroutines
from goant.baselines.alphacfg.network import PolicyValueNetwork, TrainingExample
from goant.baselines.alphacfg.objectives import DiscoveryObjective
from goant.baselines.alphacfg.options import PUBLISHED, AlphaCfgOptions
from goant.baselines.alphacfg.pool import LinearPool, compute_similarity
from goant.formula.grammar import MAX_DEPTH, Grammar
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.formula.units import find_unit_error
from goant.formula.variation import replace_subtree
from goant.market.simulator import PLANTED_FORMULAS
from goant.search.settings import RunSettings
from goant.search.strategy import SearchContext
from tests.baselines.harness import (
    BOOK_VOCABULARY,
    CALIBRATION,
    compute_mean_score,
    create_fake_evaluation,
    create_trial,
    run_search,
)
from tests.markets import get_small_context

GRAMMAR = Grammar(BOOK_VOCABULARY)
LANGUAGE = Language(GRAMMAR, "length", 10)
FAST_OPTIONS = {"simulations": 3, "embedding": 16, "batch": 32}


def derive_formula(language, derivation, rng):
    """Apply uniformly random rules. Return None if the result is degenerate or too large."""
    while derivation and (rules := language.list_legal_rules(derivation)):
        derivation = language.apply_rule(derivation, rng.choice(rules))
    assert derivation is None or isinstance(derivation.subtree, Formula), (
        "an incomplete derivation has no legal rule"
    )
    return (
        derivation
        and derivation.full_tree
        and replace_subtree(derivation.target.host, derivation.target.path, derivation.subtree)
    )


def sample_formulas(level, max_length=10):
    language, rng = Language(GRAMMAR, level, max_length), Random(0)
    return [f for _ in range(400) if (f := derive_formula(language, language.start_symbol, rng))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("close", 1),
        ("abs(returns)", 2),
        ("close / open", 3),
        ("ts_mean(returns, 5)", 3),
        ("ts_corr(rank(returns), close - open, 5)", 7),
    ],
)
def test_compute_length_matches_published_rule_costs(text, expected):
    assert compute_length(parse(text)) == expected


@pytest.mark.parametrize("max_length", [4, 7, 10])
def test_derived_formulas_satisfy_units_depth_and_length(max_length):
    formulas = sample_formulas("length", max_length)
    assert len(formulas) > 200
    assert max(map(compute_length, formulas)) == max_length
    assert all(find_unit_error(formula, BOOK_VOCABULARY.fields) is None for formula in formulas)
    assert max(formula.unsigned.depth for formula in formulas) <= MAX_DEPTH


def test_semantics_level_ignores_length_and_syntax_level_ignores_units():
    semantic = sample_formulas("semantics")
    assert max(map(compute_length, semantic)) > 10
    assert all(find_unit_error(formula, BOOK_VOCABULARY.fields) is None for formula in semantic)
    assert any(
        find_unit_error(formula, BOOK_VOCABULARY.fields) for formula in sample_formulas("syntax")
    )


def test_leftmost_operand_unit_constrains_next_operand():
    derivation = LANGUAGE.start_symbol
    for rule in [("operator", "div"), ("field", "bid_depth")]:
        derivation = LANGUAGE.apply_rule(derivation, LANGUAGE.rules.index(Rule(*rule)))
    rules = [LANGUAGE.rules[number] for number in LANGUAGE.list_legal_rules(derivation)]
    assert derivation.subtree.args[0].text == "bid_depth"
    assert {rule.value for rule in rules if rule.kind == "field"} == {"bid_depth", "ask_depth"}


@pytest.mark.parametrize("level", ["syntax", "semantics", "length"])
def test_only_valid_formulas_are_evaluated(level):
    options = FAST_OPTIONS | {"grammar": level, "max_length": 6, "masked_share": 0.5}
    formulas = [
        t.formula
        for t in run_search(
            "alphacfg",
            create_fake_evaluation,
            vocabulary=BOOK_VOCABULARY,
            budget=40,
            options=options,
        )
    ]
    assert all(GRAMMAR.accept_formula(formula) == formula for formula in formulas)
    assert (max(map(compute_length, formulas)) <= 6) == (level == "length")


def test_mask_formula_replaces_one_subtree():
    host, rng, mask_names = parse("ts_mean(bid_depth, 5) / ts_max(ask_depth, 20)"), Random(0), set()
    for _ in range(200):
        mask_name, derivation = mask_formula(host, LANGUAGE, FormulaLimits(10), rng)
        mask_names.add(mask_name)
        if formula := derive_formula(LANGUAGE, derivation, rng):
            assert find_unit_error(formula, BOOK_VOCABULARY.fields) is None
            assert compute_length(formula) <= 10
            assert set(host.args) & set(formula.walk())
    assert mask_names == set(MASKS)


def test_puct_exploration_increases_with_legal_rule_count():
    def compute_bonus(rule_count):
        visits = np.r_[3, np.zeros(rule_count - 1)]
        return (
            compute_puct(np.full(rule_count, 0.1), np.full(rule_count, 0.5), visits, 1.0)[0] - 0.1
        )

    assert compute_bonus(40) == pytest.approx(0.5 * 2 / 4)
    assert compute_bonus(10) == pytest.approx(compute_bonus(40) / 2)


def run_episodes(predict_tree, simulations, episode_count=20):
    search = TreeSearch(Language(GRAMMAR, "length", 4), lambda d: d.subtree, simulations, 1.0)
    start, batch_sizes = search.language.start_symbol, []

    def predict_batch(trees):
        batch_sizes.append(len(trees))
        return list(map(predict_tree, trees))

    episodes = run_coroutines(
        [search.run_episode(start, np.random.default_rng(n)) for n in range(episode_count)],
        predict_batch,
    )
    return [episode.formula for episode in episodes if episode.formula], batch_sizes


def test_tree_search_follows_value():
    def predict_tree(tree):
        return PolicyValue(np.zeros(len(LANGUAGE.rules)), float("imbalance" in repr(tree)))

    def measure_hit_rate(simulations):
        return np.mean(
            ["imbalance" in f.fields for f in run_episodes(predict_tree, simulations)[0]]
        )

    assert measure_hit_rate(32) > measure_hit_rate(1) + 0.25


def test_tree_search_follows_policy_and_batches_predictions():
    logits = np.array([10.0 * (rule.value in ("ts_skew", 40)) for rule in LANGUAGE.rules])
    formulas, batch_sizes = run_episodes(lambda tree: PolicyValue(logits, 0), 4)
    assert {(formula.op, formula.window) for formula in formulas} == {("ts_skew", 40)}
    assert np.mean(batch_sizes) > 10


def test_network_reduces_loss_and_distinguishes_operand_order():
    network, start = PolicyValueNetwork(LANGUAGE, 16, 1e-2, seed=0), LANGUAGE.start_symbol
    rules = LANGUAGE.list_legal_rules(start)
    rewarded, unrewarded = parse("bid_depth / ask_depth"), parse("ask_depth / bid_depth")
    examples = [
        TrainingExample(start.full_tree, rules, np.eye(len(rules))[7], 0.5),
        TrainingExample(rewarded, (), np.empty(0), 1),
        TrainingExample(unrewarded, (), np.empty(0), 0),
    ]
    losses = [network.train_batch(examples) for _ in range(60)]
    predictions = network.predict([start.full_tree, rewarded, unrewarded])
    assert losses[-1] < losses[0] / 20
    assert predictions[0].logits.take(rules).argmax() == 7
    assert [j.value for j in predictions] == pytest.approx([0.5, 1, 0], abs=0.15)
    assert network.predict([unrewarded])[0].value == pytest.approx(predictions[2].value, abs=1e-5)


def test_training_improves_scores_without_masking():
    def compute_final_score(steps):
        options = FAST_OPTIONS | {"masked_share": 0, "steps": steps}
        return compute_mean_score(
            run_search(
                "alphacfg",
                lambda formula: create_fake_evaluation(
                    formula, 0.01 + ("ask_depth" in formula.fields)
                ),
                vocabulary=BOOK_VOCABULARY,
                budget=120,
                options=options,
            )[-50:]
        )

    assert compute_final_score(1) > compute_final_score(0) + 0.25


def test_similarity_is_relative_size_of_largest_common_subtree():
    first, second = parse("ts_std(close / open, 5)"), parse("-ts_corr(close / open, rank(low), 5)")
    assert compute_similarity(first, second) == 3 / 6
    assert compute_similarity(first, first.negated) == 1
    assert compute_similarity(first, parse("abs(returns)")) == 0


def test_pool_ic_matches_combined_signal_and_rejects_duplicate():
    pool, trials = LinearPool(2), [create_trial(text) for text in PLANTED_FORMULAS.values()]
    for trial in trials:
        pool.try_add_trial(trial)
    evaluator = get_small_context().development
    blend = parse(" + ".join(f"rank({member.formula})" for member in pool.members))
    assert len(pool.members) == 2
    assert pool.ic > max(trial.evaluation.metrics.rank_ic for trial in trials)
    assert pool.ic == pytest.approx(evaluator.evaluate(blend).metrics.rank_ic, abs=0.01)
    assert not pool.try_add_trial(pool.members[0])


def test_published_reward_is_novelty_times_pool_ic():
    context = SearchContext(RunSettings(), GRAMMAR, CALIBRATION)
    objective = DiscoveryObjective(context, AlphaCfgOptions(**PUBLISHED))
    first, second = create_trial("ts_std(returns, 20)"), create_trial("ts_sum(returns, 5)")
    assert objective.record_trial(first) == pytest.approx(first.evaluation.metrics.rank_ic)
    assert objective.record_trial(second) == pytest.approx(objective.pool.ic / 2)
    assert objective.record_trial(second) == 0


def test_search_ignores_and_preserves_torch_global_state():
    def list_formulas(threads):
        torch.set_num_threads(threads)
        torch.manual_seed(threads)
        state = torch.get_rng_state()
        trials = run_search(
            "alphacfg",
            create_fake_evaluation,
            vocabulary=BOOK_VOCABULARY,
            budget=30,
            options={"simulations": 3},
        )
        assert torch.get_num_threads() == threads
        assert torch.equal(torch.get_rng_state(), state)
        return [trial.formula for trial in trials]

    thread_count = torch.get_num_threads()
    try:
        assert list_formulas(1) == list_formulas(3)
    finally:
        torch.set_num_threads(thread_count)


def test_missing_torch_error_names_extra(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from goant.cli.main import main; main()"
    arguments = ["mine", "any.csv", "--out", tmp_path / "run", "--method", "alphacfg"]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "goant[alphacfg]" in result.stderr
