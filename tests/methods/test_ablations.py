"""Each of the paper's ablations changes the search as its name specifies."""

from collections import Counter
from itertools import combinations

import pytest

from goant.archive.view import MapView
from goant.comparison.arms import PAPER_METHOD, PRESETS, parse_arm
from goant.errors import SettingsError
from goant.formula.parser import parse
from goant.methods.coordination import BordaVote
from goant.search.novelty import SeenFormulaSet
from goant.search.trial import Proposal
from tests.baselines.harness import create_strategy, iterate_rounds
from tests.markets import search_in_memory
from tests.search.trials import create_trial

ROLES = ("explorer", "exploiter", "connector")
ABLATIONS = sorted(
    {arm for arms in PRESETS.values() for arm in arms if arm.startswith(PAPER_METHOD)}
)


def run_paper_search(**options):
    return search_in_memory(
        method=PAPER_METHOD, budget=100, queen="round-robin", options=options
    ).list_trials()


def test_each_ablation_has_unique_digest_and_distinct_formulas():
    arm_by_digest = {}
    for arm in ABLATIONS:
        settings = parse_arm(arm, {"budget": 150}).build_settings(seed=1, cells=30)
        journal = search_in_memory(**settings.model_dump())
        assert len({parse(trial.formula).unsigned for trial in journal.list_trials()}) == 150, arm
        assert arm_by_digest.setdefault(journal.digest, arm) == arm


@pytest.mark.parametrize("roles", [s for size in (1, 2, 3) for s in combinations(ROLES, size)])
def test_roles_option_limits_trial_origins(roles):
    assert {trial.origin for trial in run_paper_search(roles=list(roles))} == set(roles)


def test_single_agent_edits_only_best_formula():
    strategy, settings = create_strategy(
        PAPER_METHOD, budget=100, options={"coordination": "single"}
    )
    previous_trials, breeding_round_count = [], 0
    for trials in iterate_rounds(strategy, settings):
        parents = {parent for trial in trials for parent in trial.proposal.parents}
        if parents:
            assert parents == {max(previous_trials, key=lambda trial: trial.score).number}
            breeding_round_count += 1
        previous_trials += trials
    assert breeding_round_count >= 8
    assert not strategy.list_cells()


@pytest.mark.parametrize(
    ("memory", "is_shared"), [("private", False), ("pool", True), ("map", True)]
)
def test_private_memory_prevents_parents_from_other_islands(memory, is_shared):
    trials = run_paper_search(memory=memory)
    pairs = [(t.origin, trials[n - 1].origin) for t in trials for n in t.parents]
    assert len(pairs) > 50
    assert any(child != parent for child, parent in pairs) == is_shared


@pytest.mark.parametrize(
    "options", [{}, {"growth": False, "cells": 20}, {"centres": "moving"}, {"centres": "redrawn"}]
)
def test_connector_uses_two_parents_in_every_geometry(options):
    parent_counts = Counter(
        len(set(t.parents)) for t in run_paper_search(**options) if t.origin == ROLES[2]
    )
    assert parent_counts[2] >= 5


class ConstantIsland:
    """An island that always drafts the same proposal."""

    def __init__(self, role, text, *parents):
        self._proposal = Proposal(parse(text), role, parents=parents)

    def draft_proposals(self, view, numbers, seen, count):
        return [[self._proposal] for _ in numbers]


def test_borda_vote_selects_highest_ranked_proposal():
    vote = BordaVote(
        {
            "explorer": ConstantIsland("explorer", "ts_mean(returns, 2)"),
            "exploiter": ConstantIsland("exploiter", "ts_corr(close, volume, 5)", 1),
            "connector": ConstantIsland("connector", "ts_std(returns, 5)"),
        }
    )
    vote.record_trials([create_trial(1)])
    winners = vote.select_proposals(MapView((), 1.0), range(2, 4), SeenFormulaSet())
    assert [proposal.origin for proposal in winners] == ["exploiter", "connector"]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("cells=10", "require each other"),
        ("memory=pool:centres=moving", "require a map"),
        ("coordination=vote:memory=private", "requires coordination='islands'"),
        ("coordination=single:queen=ema", "omit queen"),
        ("coordination=single:memory=pool", "got memory='pool'"),
        ("roles=drone", "roles"),
    ],
)
def test_parse_arm_rejects_inconsistent_options(arm, message):
    with pytest.raises(SettingsError, match=message):
        parse_arm(f"{PAPER_METHOD}:{arm}", {})
