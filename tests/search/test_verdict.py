from dataclasses import replace

import numpy as np
import pytest

from goant.evaluation.result import Metrics
from goant.search.verdict import adjust_holm, compute_p_value, format_holdout_verdict
from tests.search.trials import create_trial


def test_adjust_holm_matches_worked_example():
    assert adjust_holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert len(adjust_holm([])) == 0


def compute_newey_west_t(ics, horizon):
    centred = ics - ics.mean()
    variance = centred @ centred + 2 * sum(
        (1 - k / (2 * horizon)) * (centred[k:] @ centred[:-k]) for k in range(1, 2 * horizon)
    )
    return ics.mean() * len(ics) / np.sqrt(variance)


def test_p_value_is_calibrated_for_overlapping_labels():
    rng = np.random.default_rng(0)
    template = create_trial(1).evaluation
    p_values = []
    for _ in range(4000):
        ics = np.convolve(rng.normal(size=254), np.ones(5), "valid")
        metrics = Metrics(t_stat=compute_newey_west_t(ics, 5))
        p_values.append(compute_p_value(replace(template, metrics=metrics, daily_ic=ics), 5))
    assert 0.035 < np.mean(np.array(p_values) < 0.05) < 0.06
    assert np.mean(np.array(p_values) < 0.005) < 0.008


def test_verdict_starts_with_negative_result():
    assert format_holdout_verdict(12, 0, 0).startswith("Nothing real")
    assert format_holdout_verdict(0, 0, 0).startswith("Nothing real")
    assert format_holdout_verdict(12, 3, 1).startswith("3 of 12")
