import numpy as np
import pytest

from goant.evaluation.sketch import estimate_correlation
from goant.report.history import build_progress_curve
from goant.search.journal import Journal
from goant.search.selection import DistinctSignalSet, iter_selections, select_factors
from goant.search.sketch_index import MAX_CORRELATION
from goant.search.thinning import subsample_sketch
from tests.search.trials import compute_sketch, create_trial


def create_journal(*sketches_and_scores):
    journal = Journal(None)
    journal.record_trials(
        [
            create_trial(number, score, sketch=sketch)
            for number, (sketch, score) in enumerate(sketches_and_scores, 1)
        ]
    )
    return journal


@pytest.fixture
def sparse_sketch():
    sketch = np.zeros(32_768, np.int8)
    sketch[1:200:9] = 127
    assert not subsample_sketch(sketch).any()
    return sketch


def test_select_factors_keeps_best_trial_of_each_signal_and_sums_excess_score():
    journal = create_journal(
        (compute_sketch("ts_mean(returns, 20)"), 2.0),
        (compute_sketch("-ts_mean(returns, 19)"), 3.0),
        (compute_sketch("ts_std(returns, 20)"), 1.5),
        (compute_sketch("ts_corr(close, volume, 10)"), 0.9),
    )
    snapshot = select_factors(journal, 1.0, spent=4)
    assert snapshot.factors == (2, 3)
    assert snapshot.total_yield == pytest.approx(2.5)
    assert select_factors(journal, 1.0, spent=1).factors == (1,)


def test_select_factors_breaks_tie_by_trial_number():
    journal = create_journal(
        (compute_sketch("ts_mean(returns, 20)"), 2.0), (compute_sketch("ts_sum(returns, 20)"), 2.0)
    )
    assert select_factors(journal, 1.0, spent=2).factors == (1,)


def test_select_factors_excludes_rejected_trial():
    journal = Journal(None)
    journal.record_trials(
        [create_trial(1, 9.0, sketch=compute_sketch("returns"), rejected_by="coverage")]
    )
    assert select_factors(journal, 0.0, spent=1).factors == ()


def test_add_rejects_correlated_sparse_sketch_when_subsample_is_zero(sparse_sketch):
    signals = DistinctSignalSet()
    assert signals.add(sparse_sketch)
    assert not signals.add(-sparse_sketch)


def test_progress_curve_counts_correlated_sparse_signals_once(sparse_sketch):
    journal = create_journal((sparse_sketch, 2.0), (-sparse_sketch, 3.0), (sparse_sketch, 2.5))
    curve = [(row["factors"], row["yield"]) for row in build_progress_curve(journal, 1.0, spent=3)]
    assert curve == [(1, 1.0), (1, 2.0), (1, 2.0)]
    assert select_factors(journal, 1.0, spent=3).total_yield == 2.0


def test_iter_selections_matches_greedy_selection_at_every_checkpoint():
    """Mixtures of six signals: later trials displace factors, which readmits excluded trials."""
    rng = np.random.default_rng(0)
    mixtures = rng.normal(size=(120, 6)) @ rng.normal(size=(6, 2000))
    sketches, scores = (10 * mixtures).clip(-127, 127).astype(np.int8), rng.uniform(0, 3, 120)
    journal = create_journal(*zip(sketches, scores, strict=True))
    for snapshot in iter_selections(journal, 1.0, range(0, 121, 5)):
        expected = []
        for index in np.argsort(-scores[: snapshot.spent]):
            correlations = [estimate_correlation(sketches[index], sketches[i]) for i in expected]
            if scores[index] >= 1 and (np.abs(correlations) < MAX_CORRELATION).all():
                expected.append(index)
        assert snapshot.factors == tuple(index + 1 for index in expected)
