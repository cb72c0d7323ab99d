import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goant.runs.factor_library.decay import (
    compute_log_evidence,
    compute_selection_bias,
    estimate_ic_distribution,
)


def sample_ics(rng, days, mean, overlap=5):
    shocks = rng.normal(0, 0.1, days + overlap - 1)
    return mean + np.convolve(shocks, np.ones(overlap) / np.sqrt(overlap), "valid")


def measure_alarm_rate(past_mean, live_mean, overlap=5, bias=0.0, level=0.1):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(100):
        reference = estimate_ic_distribution(
            sample_ics(rng, 600, past_mean, overlap), overlap, bias
        )
        evidence = compute_log_evidence(sample_ics(rng, 500, live_mean, overlap), reference)
        alarms.append(evidence.max() >= -np.log(level))
    return np.mean(alarms)


@pytest.mark.parametrize("overlap", [1, 5, 20])
def test_daily_inspection_keeps_false_alarm_rate(overlap):
    assert measure_alarm_rate(0.05, 0.05, overlap) <= 0.1


def test_collapse_is_detected():
    assert measure_alarm_rate(0.1, 0.0) >= 0.95


def test_selection_correction_removes_false_alarms():
    bias = compute_selection_bias(1, 500)
    assert bias == pytest.approx(
        np.random.default_rng(0).normal(size=(999, 500)).max(1).mean(), abs=0.2
    )
    inflated_mean = 0.03 + 3 * 0.1 * np.sqrt(5 / 600)
    assert measure_alarm_rate(inflated_mean, 0.03) > 0.2
    assert measure_alarm_rate(inflated_mean, 0.03, bias=bias) <= 0.1


@given(st.integers(0, 2**32), st.integers(0, 120), st.floats(-0.2, 0.2))
def test_later_days_never_change_evidence(seed, day_count, mean):
    rng = np.random.default_rng(seed)
    reference, ics = (
        estimate_ic_distribution(sample_ics(rng, 99, 0.05), 5),
        sample_ics(rng, 120, mean),
    )
    expected = compute_log_evidence(ics, reference)[:day_count]
    np.testing.assert_array_equal(compute_log_evidence(ics[:day_count], reference), expected)


def test_constant_reference_gives_finite_evidence():
    evidence = compute_log_evidence(np.zeros(30), estimate_ic_distribution(np.ones(60), 5))
    assert np.isfinite(evidence).all()
    assert evidence[-1] > 10
