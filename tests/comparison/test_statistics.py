import numpy as np
import pandas as pd
import pytest

from goant.comparison.statistics import (
    compute_interval,
    compute_ratio,
    compute_statistics,
    run_rank_test,
    select_leads,
)

SAMPLE = np.arange(1.0, 6.0)


def compute_yield_statistics(samples):
    rows = [{"arm": arm, "yield": value} for arm, values in samples.items() for value in values]
    return compute_statistics(pd.DataFrame(rows), {"table": list(samples)}, ["yield"])


def test_run_rank_test_returns_minimum_p_value_for_disjoint_samples():
    assert run_rank_test(SAMPLE + 10, SAMPLE) == pytest.approx((1, 2 / 252))
    assert run_rank_test(SAMPLE, SAMPLE + 10) == pytest.approx((-1, 2 / 252))
    assert run_rank_test(SAMPLE * 0, SAMPLE * 0) == (0, 1)


def test_compute_interval_matches_normal_approximation():
    sample = np.random.default_rng(0).normal(10, 2, 200)
    margin = 1.96 * sample.std() / np.sqrt(200)
    expected = sample.mean() + np.array([-margin, margin])
    assert compute_interval(sample) == pytest.approx(expected, abs=0.02)
    assert np.isnan(compute_interval(sample[:1])).all()


def test_compute_ratio_has_no_upper_bound_when_denominator_can_be_zero():
    ratio, low, high = compute_ratio(2 * SAMPLE, SAMPLE)
    assert 1 < low < ratio == 2 < high < 4
    assert np.isnan(compute_ratio(SAMPLE, np.array([0, 0, 0, 0, 5.0]))[2])
    assert np.isnan(compute_ratio(SAMPLE, SAMPLE * 0)).all()


def test_compute_statistics_corrects_findings_for_arm_count():
    four_arms = compute_yield_statistics(
        {"first": SAMPLE + 10, "worse": SAMPLE, "similar": SAMPLE + 9.5, "better": SAMPLE + 20}
    )
    assert four_arms["finding"].tolist()[1:] == ["behind", "unresolved", "ahead"]
    assert four_arms["holm_p_value"][1] == pytest.approx(3 * 2 / 252)
    worse_arms = {f"worse{index}": SAMPLE for index in range(7)}
    eight_arms = compute_yield_statistics({"first": SAMPLE + 10} | worse_arms)
    assert set(eight_arms["finding"][1:]) == {"unresolved"}


def test_select_leads_returns_best_arm_of_another_method():
    samples = {"first": 4 * SAMPLE, "first:x=1": 3 * SAMPLE, "weak": SAMPLE, "strong": 2 * SAMPLE}
    leads = select_leads(compute_yield_statistics(samples))
    assert leads[["arm", "ratio"]].to_numpy().tolist() == [["strong", 2]]
