"""Allocation across islands and formula families."""

from collections import Counter
from copy import replace
from itertools import count
from pkgutil import resolve_name
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.api import mine, resume
from goant.api.queen import collect
from goant.archive.model_map import ModelMap
from goant.archive.sparsity import measure_dense_advantage
from goant.archive.view import MapAnalysis
from goant.errors import GoAntError
from goant.formula.parser import parse
from goant.methods.validation import ValidationSplit
from goant.queen.allocators import Ucb
from goant.queen.distil.corpus import Example, read_corpus, split_by_run
from goant.queen.distil.labels import Labeller, select_training_examples
from goant.queen.factory import validate_allocator
from goant.queen.model.allocator import PlanAllocator
from goant.queen.model.plans import ISLANDS, PLANS, compute_plan_shares
from goant.queen.model.question import compute_question_version, format_summary
from goant.queen.summary import FamilySummary, IslandRecord
from goant.search.settings import MODEL_FREE_ALLOCATORS, RunSettings
from goant.search.trial import Proposal, Trial
from goant.workers.families import VariantExploiter
from goant.workers.prior import BroadPrior
from goant.workers.prior_rules import FAMILY_WEIGHTS
from tests.markets import get_small_context, search_in_memory
from tests.queen.servers import build_plan_response, serve_model
from tests.queen.states import build_summary, generate_examples, vote_for_leader
from tests.queen.test_collecting import start_rollout
from tests.queen.test_served import cancel_after

ARMS = (*ISLANDS, "variant", *FAMILY_WEIGHTS)
ALLOCATE = ("islands", "families")


def build_family_summary(qualities=None, objective="model", breadth=0.3, slots=10):
    arms = [IslandRecord(arm, 5, 0.1, 0.1, (qualities or {}).get(arm, 0)) for arm in ARMS]
    families = FamilySummary(objective, FAMILY_WEIGHTS, breadth, has_blends=False)
    return replace(build_summary(arms, slots=slots), families=families)


def serve_adapter(plan, *, has_families):
    models = ("queen", f"queen@{compute_question_version(has_families)}")
    return serve_model(lambda *_: build_plan_response(plan), models)


@given(st.dictionaries(st.sampled_from(ARMS), st.floats(0, 1)), st.integers(1, 50))
def test_allocate_slots_sums_to_round_size(qualities, slots):
    summary = build_family_summary(qualities, slots=slots)
    allocators = [resolve_name(path)() for path in MODEL_FREE_ALLOCATORS.values()]
    for allocator in [*allocators, *map(PlanAllocator, PLANS)]:
        slot_counts = allocator.allocate_slots(summary)
        assert (len(slot_counts), sum(slot_counts)) == (len(ARMS), slots)
        assert min(slot_counts) >= 0


def test_compute_plan_shares_follows_prior_weights_or_bandit():
    summary = build_family_summary(slots=12)
    arms = [replace(a, value=0.9) if a.role == "trend" else a for a in summary.islands]

    def get_nonzero_shares(plan):
        shares = compute_plan_shares(plan, replace(summary, islands=tuple(arms)))
        return {arm: share for arm, share in zip(ARMS, shares, strict=True) if share}

    assert get_nonzero_shares("A") == pytest.approx({f: w / 100 for f, w in FAMILY_WEIGHTS.items()})
    assert get_nonzero_shares("D") == {"trend": 1}
    assert get_nonzero_shares("E") == {"variant": 1}
    assert get_nonzero_shares("F") == {"explorer": 0.5, "connector": 0.5}
    assert get_nonzero_shares("G") == pytest.approx(dict.fromkeys(ISLANDS, 1 / 3))


def test_format_summary_lists_leading_arms():
    summary = build_family_summary({"trend": 0.03, "market": 0.2, "level": 0.1, "exploiter": 0.06})
    assert format_summary(summary).splitlines() == [
        "added most: market, level, exploiter",
        "objective model, early, many signals",
    ]
    summary = replace(build_family_summary(objective="yield"), spent=499)
    assert format_summary(summary).endswith("objective yield, late, searching")
    summary = replace(summary, families=replace(summary.families, has_blends=True))
    assert format_summary(summary).endswith("late, blending, few pairs")


def test_islands_plan_reproduces_default_yield_search():
    default, planned = (start_rollout(budget=100, objective="yield", allocate=a) for a in ALLOCATE)
    default.run_to_end(Ucb())
    planned.run_to_end(PlanAllocator("G"))
    assert planned.compute_yield() == default.compute_yield() > 0
    # With fewer trials left to fill, the last forecast pair has a larger share of their value.
    assert planned.summaries[2].families.breadth == 0 < planned.summaries[-1].families.breadth


@pytest.mark.parametrize(("signal_count", "is_sparse_expected"), [(3, True), (60, False)])
def test_measure_dense_advantage_detects_sparse_signal(signal_count, is_sparse_expected):
    fold_ics = np.random.default_rng(0).normal(0, 0.01, (60, 6))
    fold_ics[:signal_count] += 0.04
    assert (measure_dense_advantage(np.eye(60), fold_ics) < 0.1) == is_sparse_expected
    assert measure_dense_advantage(np.eye(60), 0 * fold_ics) == 1


def test_variants_descend_from_leaders_of_model_map():
    search = start_rollout(budget=10).context
    prior = BroadPrior(search.grammar, search.panel)
    formulas = prior.sample_staples(Random(0), 160)
    evaluations = get_small_context().development.evaluate_many(formulas, orient=True)
    proposals = [Proposal(formula, "explorer", "staple") for formula in formulas]
    archive = ModelMap(search.calibration, 0.65)
    assert archive.analyze_signals(10, 10) == MapAnalysis(breadth=1)
    archive.admit_trials(list(map(Trial, count(1), proposals, evaluations)))
    island = VariantExploiter(prior, 0, "variant")
    island.leaders = archive.analyze_signals(10, 50).leaders
    drafts = island.draft_proposals(archive.get_view(), range(41, 61), set(), 1)
    parents = {parent for [draft] in drafts for parent in draft.parents}
    assert 1 < len(parents) <= len(island.leaders) <= 8
    assert parents <= {leader.number for leader in island.leaders}


@pytest.mark.parametrize("objective", ["model", "yield"])
def test_family_plan_determines_edits_of_trials(objective):
    settings = {"objective": objective, "options": {"opening_share": 0.2}, "budget": 100}
    with serve_adapter("A", has_families=True) as server:
        trials = search_in_memory(queen=server.url, allocate="families", **settings).list_trials()
    expected = {family: 0.8 * weight for family, weight in FAMILY_WEIGHTS.items()}
    assert Counter(trial.edit for trial in trials[20:]) == pytest.approx(expected, abs=3)
    assert len({trial.formula for trial in trials}) == len(trials)


def test_family_adapter_selects_families_and_resumes(market_file, tmp_path):
    with serve_adapter("E", has_families=True) as server:
        options = {"queen": server.url, "budget": 50, "objective": "yield", "threads": 1}
        complete = mine(market_file, tmp_path / "complete", **options)
        cancelled = mine(market_file, tmp_path / "part", on_progress=cancel_after(30), **options)
        assert resume(cancelled.path).digest == complete.digest
    assert complete.directory.settings.allocate == "families"
    with complete.directory.open_journal() as journal:
        trials = journal.list_trials()
    children = [trial for trial in trials if trial.parents]
    assert {trial.edit for trial in children} == {"variant"}
    for child in children:
        formulas = (parse(t.formula).unsigned for t in (child, trials[child.parents[0] - 1]))
        child_operators, parent_operators = (Counter(n.op for n in f.walk()) for f in formulas)
        assert child_operators <= parent_operators


def test_validate_allocator_asks_each_adapter_its_own_question():
    with serve_adapter("A", has_families=False) as server:
        assert validate_allocator(RunSettings(queen=server.url)).allocate is None
        with pytest.raises(GoAntError, match="trained to allocate islands"):
            validate_allocator(RunSettings(queen=server.url, allocate="families"))
    with (
        serve_adapter("A", has_families=True) as server,
        pytest.raises(GoAntError, match="trained to allocate families"),
    ):
        validate_allocator(RunSettings(queen=server.url, method="goant-paper"))


def test_validation_split_hides_reserved_days_from_search():
    evaluator = get_small_context().development
    evaluation = evaluator.evaluate(parse("ts_pct(close, 10)"), orient=True)
    day_count = len(evaluator.days)
    split, is_reserved = ValidationSplit(day_count, 5), np.arange(day_count) >= int(0.6 * day_count)
    negated = replace(evaluation, daily_ic=evaluation.daily_ic * np.where(is_reserved, -1, 1))
    first, second = map(split.truncate_evaluation, (evaluation, negated))
    assert first.metrics == second.metrics != evaluation.metrics
    np.testing.assert_array_equal(first.daily_ic, second.daily_ic)
    first_ics, second_ics = (split.compute_daily_ics([e]) for e in (evaluation, negated))
    assert first_ics.mean() == pytest.approx(-second_ics.mean())
    assert abs(first_ics.mean()) == pytest.approx(
        abs(np.nanmean(evaluation.daily_ic[is_reserved][5:])), rel=0.1
    )


def test_collect_stores_every_state_and_adds_rollouts_later(market_file, tmp_path):
    path, gains = tmp_path / "corpus.jsonl", []
    for rollout_count in (1, 2):
        collect(market_file, path, runs=1, rollouts=rollout_count, budget=40, threads=1)
        examples = read_corpus(path)
        gains.append([example.gains for example in examples if example.gains])
        assert (len(examples), len(gains[-1])) == (3, rollout_count)
    assert gains[0][0] == gains[1][0]
    assert all(example.summary.families.objective == "model" for example in examples)
    assert select_training_examples([*generate_examples(1, vote_for_leader), *examples]) == examples


def test_labeller_pools_each_objective_and_labels_states_without_rollouts():
    rng = Random(0)

    def build_example(run, objective, breadth, best_plan=None):
        summary = build_family_summary(objective=objective, breadth=breadth)
        gains = best_plan and {plan: 5 + (plan == best_plan) + rng.gauss(0, 0.3) for plan in PLANS}
        return Example(
            run=f"{objective} {run}", data="synthetic", method="goant", round=1, summary=summary,
            votes={}, gains=gains, objective=objective,
        )  # fmt: skip

    cases = [("model", 0.0, "E"), ("model", 0.7, "A"), ("yield", 0.1, "B")]
    labeller = Labeller([build_example(run, *case) for run in range(10) for case in cases])
    labels = labeller.compute_labels([build_example(0, *case[:2]) for case in cases])
    assert [list(PLANS)[index] for index in labels.argmax(1)] == ["E", "A", "B"]


def test_labeller_keeps_reference_plan_when_gains_are_noise():
    summary = build_family_summary(objective="yield")
    examples = [
        Example(
            run=str(run), data="synthetic", method="goant", round=1, summary=summary, votes={},
            gains={plan: 5 + 0.05 * (plan == "B") + (plan != "G") * sign for plan in PLANS},
            objective="yield",
        )
        for run, sign in enumerate([1, -1] * 5)
    ]  # fmt: skip
    assert list(PLANS)[Labeller(examples).compute_labels(examples[:1]).argmax()] == "G"


def test_split_by_run_holds_out_runs_without_rollouts_first():
    gains = dict.fromkeys(PLANS, 1.0)
    examples = [
        example if example.run in ("3", "7") else example.model_copy(update={"gains": gains})
        for example in generate_examples(13, vote_for_leader)
    ]
    assert {example.run for example in split_by_run(examples)[1]} == {"3", "7"}


def test_island_example_keeps_released_keys():
    [example, *_] = generate_examples(1, vote_for_leader)
    assert "objective" not in example.model_dump_json()
    assert "families" not in example.model_dump_json()
