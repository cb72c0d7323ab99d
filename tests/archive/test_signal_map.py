from dataclasses import replace
from functools import cache

import pytest

from goant.archive.mental_map import NICHE_RADIUS
from goant.archive.signal_map import BlendSettings, SignalMap
from goant.archive.view import Outcome
from goant.evaluation.sketch import estimate_correlation
from goant.formula.parser import parse
from goant.market.simulator import PLANTED_FORMULAS
from goant.search.trial import BLEND, Proposal, Trial
from tests.markets import get_small_context, search_in_memory


@cache
def evaluate_text(text):
    return get_small_context().development.evaluate(parse(text), orient=True)


def create_trial(number, text, score=None, edit="gene"):
    evaluation = evaluate_text(text)
    if score is not None:
        evaluation = replace(evaluation, metrics=replace(evaluation.metrics, score=score))
    return Trial(number, Proposal(evaluation.formula, "explorer", edit), evaluation)


def create_map(start_trial=10**6, max_reuse=6):
    blending = BlendSettings(start_trial, max_pairs=10, max_reuse=max_reuse, practical=False)
    return SignalMap(get_small_context().get_data_record().calibration, NICHE_RADIUS, blending)


@cache
def run_yield_search():
    return search_in_memory(budget=200, objective="yield")


def get_parent_numbers(signal_map):
    view = signal_map.get_view()
    return {view.cells[index].elite.number for index in view.parent_cells}


def test_correlated_signals_occupy_one_parent_cell():
    signal_map = create_map()
    placements = signal_map.admit_trials(
        [
            create_trial(1, "ts_std(returns, 20)", 5.0),
            create_trial(2, "rank(ts_mad(returns, 20))", 4.0),
            create_trial(3, "ts_pct(close, 10)", 3.0),
            create_trial(4, "signed_power(ts_var(returns, 20), 2)", 6.0),
        ]
    )
    assert placements[1].outcome is Outcome.REFUSED
    assert get_parent_numbers(signal_map) == {3, 4}
    assert sum(placement.coverage for placement in placements) == signal_map.get_view().coverage


def test_uncorrelated_signals_with_equal_descriptors_are_both_retained():
    first, second = (
        create_trial(1, "ts_std(returns, 20)", 9.0),
        create_trial(2, "ts_pct(close, 10)", 8.0),
    )
    same_niche = replace(second.evaluation, descriptor=first.evaluation.descriptor)
    signal_map = create_map()
    signal_map.admit_trials([first, replace(second, evaluation=same_niche)])
    assert get_parent_numbers(signal_map) == {1, 2}


def test_blend_is_not_a_parent_and_does_not_displace_components():
    signal_map = create_map()
    blend = "rank(ts_std(returns, 20)) + rank(ts_mad(returns, 20))"
    signal_map.admit_trials(
        [create_trial(1, "ts_std(returns, 20)", 5.0), create_trial(2, blend, 9.0, BLEND)]
    )
    assert get_parent_numbers(signal_map) == {1}


def test_admit_trials_never_moves_centres_or_lowers_scores():
    journal, signal_map = run_yield_search(), create_map()
    before = signal_map.get_view()
    for record in journal.list_trials():
        evaluation = journal.get_evaluation(record.number)
        proposal = Proposal(evaluation.formula, record.origin, record.edit, record.parents)
        signal_map.admit_trials([Trial(record.number, proposal, evaluation)])
        after = signal_map.get_view()
        for old, new in zip(before.cells, after.cells, strict=False):
            assert new.centre == old.centre
            assert new.elite.score >= old.elite.score
        before = after
    sketches = [journal.get_sketch(number) for number in get_parent_numbers(signal_map)]
    assert (
        max(abs(estimate_correlation(a, b)) for i, a in enumerate(sketches) for b in sketches[:i])
        < 0.7
    )


@pytest.mark.parametrize(
    ("start_trial", "max_reuse", "max_pairs"), [(6, 6, 0), (5, 1, 2), (5, 6, 10)]
)
def test_view_lists_pairs_from_start_trial_within_reuse_limit(start_trial, max_reuse, max_pairs):
    signal_map = create_map(start_trial, max_reuse)
    signal_map.admit_trials(
        [create_trial(n, text) for n, text in enumerate(PLANTED_FORMULAS.values(), 1)]
    )
    assert max_pairs / 2 <= len(signal_map.get_view().pairs) <= max_pairs


def test_selected_blends_outscore_their_components():
    journal = run_yield_search()
    blends = [record for record in journal.list_trials() if record.edit == BLEND]
    gains = [b.score - max(journal.get_trial(part).score for part in b.parents) for b in blends]
    assert len(blends) > 20
    assert sum(gain > 0 for gain in gains) > 0.6 * len(gains)
