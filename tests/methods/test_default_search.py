"""`goant` under the objective `yield`."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

from goant import api
from goant.errors import SettingsError
from goant.formula.grammar import Grammar
from goant.formula.parser import parse
from goant.methods.registry import create_strategy
from goant.methods.surrogate.syntax import compute_cosines, encode_formulas
from goant.runs.preparation import create_run, resolve_settings
from goant.search.journal import Journal
from goant.search.loop import run_search
from goant.search.runtime import LocalRuntime
from goant.search.selection import select_factors
from goant.search.strategy import SearchContext
from goant.search.trial import BLEND
from tests.markets import get_small_context, search_in_memory

BUDGET = 200


@cache
def run_cached_search(method="goant", seed=1, **options):
    settings = {"method": method, "objective": "yield", "seed": seed, "options": options}
    return search_in_memory(budget=BUDGET, **settings)


def compute_yield(journal):
    floor = get_small_context().get_data_record().calibration.quality_floor
    return select_factors(journal, floor, spent=BUDGET).total_yield


def test_search_opens_with_genes_and_blends_only_in_final_share():
    trials = run_cached_search(opening_share=0.2, blend_share=0.3, reuse=3).list_trials()
    blends = [trial for trial in trials if trial.edit == BLEND]
    assert [trial.edit for trial in trials[:40]] == ["gene"] * 24 + ["staple"] * 16
    assert min(blend.number for blend in blends) > 140
    assert max(Counter(part for blend in blends for part in blend.parents).values()) <= 3
    assert not {b.number for b in blends} & {part for trial in trials for part in trial.parents}
    assert len({trial.formula.lstrip("-") for trial in trials}) == BUDGET


def list_island_pulls(**overrides):
    """Return the pulls by island after each round. Blending starts after the last one."""
    options = {"budget": 400, "round_width": 50, "options": {"blend_share": 0.1}}
    settings = resolve_settings(options | overrides)
    context, journal = get_small_context(), Journal(None)
    grammar, calibration = Grammar(context.panel.vocabulary), context.get_data_record().calibration
    colony = create_strategy(SearchContext(settings, grammar, calibration))
    evaluate = LocalRuntime(context.development, 1).evaluate
    return [
        {island.role: island.pulls for island in colony.build_summary(1).islands}
        for _ in run_search(colony, settings, evaluate, journal)
    ]


def test_colony_discounts_pulls_when_blending_starts():
    pulls = [sum(row.values()) for row in list_island_pulls(unit_invariant=False)]
    assert pulls[-2] == 250
    assert 197 < pulls[-1] <= 200


def test_connector_is_a_new_arm_when_blending_starts():
    *_, before, after = list_island_pulls()
    assert after["connector"] == 0 < before["connector"]
    assert after["explorer"] + after["exploiter"] > 0


@pytest.mark.parametrize("options", [{"blend_share": 0}, {"competition": False}])
def test_options_disable_blends(options):
    assert BLEND not in {trial.edit for trial in run_cached_search(**options).list_trials()}


def test_surrogate_selects_higher_scoring_genes_than_random_selection():
    def compute_late_mean_score(drafts):
        journals = [
            run_cached_search(seed=seed, opening_share=1, staples=False, drafts=drafts)
            for seed in (1, 2)
        ]
        return np.mean([t.score for journal in journals for t in journal.list_trials(after=60)])

    assert compute_late_mean_score(16) > 1.2 * compute_late_mean_score(1)


def test_yield_exceeds_paper_method_and_random_genes():
    assert compute_yield(run_cached_search()) > 2 * compute_yield(run_cached_search("goant-paper"))
    assert compute_yield(run_cached_search()) > 2 * compute_yield(run_cached_search("random-genes"))


def test_encode_formulas_gives_similar_formulas_higher_cosine():
    texts = ("ts_std(returns, 20)", "ts_std(returns, 10)", "ts_corr(high, volume, 5)")
    for vectors in encode_formulas([parse(text) for text in texts]):
        cosines = compute_cosines(vectors, vectors)
        assert cosines[0, 0] == pytest.approx(1, abs=0.01)
        assert cosines[0, 1] > cosines[0, 2] + 0.2


def test_resume_accepts_stored_option_outside_current_bounds(market_file, tmp_path):
    settings = resolve_settings({"budget": 30, "options": {"radius": 1e9}})
    stored = settings.model_copy(update={"options": settings.options | {"radius": 1e12}})
    create_run(market_file, tmp_path / "stored", stored)
    expected = api.mine(market_file, tmp_path / "new", threads=1, **settings.model_dump())
    assert api.resume(tmp_path / "stored", threads=1).digest == expected.digest
    with pytest.raises(SettingsError, match="radius"):
        api.mine(market_file, tmp_path / "invalid", **stored.model_dump())
