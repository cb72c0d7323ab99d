import pickle
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from goant.errors import DataError
from goant.evaluation.calibration import sample_reference_formulas
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from tests.evaluation.panels import (
    build_irregular_panel,
    build_test_panel,
    compute_rank_weights,
    compute_row_spearman,
    create_evaluator,
    evaluate_as_field,
    simulate_panel,
)

SIGNAL = parse("signal")


def compute_newey_west_t(series, horizon):
    deviations, count = series - series.mean(), len(series)
    distance = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return (
        series.mean()
        / np.sqrt(deviations @ np.maximum(1 - distance / (2 * horizon), 0) @ deviations)
        * count
    )


def assert_same_evaluation(a, b):
    assert (a.formula, a.metrics, a.descriptor) == (b.formula, b.metrics, b.descriptor)
    assert (a.rejected_by, a.failed_gates) == (b.rejected_by, b.failed_gates)
    assert (a.daily_ic.tobytes(), a.sketch.tobytes()) == (b.daily_ic.tobytes(), b.sketch.tobytes())


def test_daily_ic_equals_scipy_spearman_on_valid_members():
    panel = build_irregular_panel(symbol_count=8)
    evaluator = create_evaluator(panel)
    expected = []
    for x, y, member in zip(
        panel.fields["signal"], evaluator.labels.values, panel.members, strict=True
    ):
        is_paired = member & ~np.isnan(x) & ~np.isnan(y)
        expected.append(
            stats.spearmanr(x[is_paired], y[is_paired]).statistic
            if is_paired.sum() >= 5
            else np.nan
        )
    assert 6 < np.isnan(expected).sum() < 30
    np.testing.assert_allclose(evaluator.evaluate(SIGNAL).daily_ic, expected, atol=1e-7)


@given(st.integers(0, 999), st.integers(45, 90), st.integers(12, 150), st.integers(1, 9))
def test_ic_statistics_match_definitions(seed, rows, symbols, horizon):
    panel = build_irregular_panel(rows, symbols, seed)
    evaluator = create_evaluator(panel, horizon=horizon)
    ics = compute_row_spearman(panel.fields["signal"], evaluator.labels.values, panel.members)
    series = pd.Series(ics, evaluator.days).dropna()
    t_stat, positive = compute_newey_west_t(series.to_numpy(), horizon), (series > 0).mean()
    expected = (
        series.mean(),
        series.mean() / series.std(),
        t_stat,
        positive,
        (series.groupby(series.index.month).mean() > 0).mean(),
        series[: len(series) // 2].mean(),
        series[len(series) // 2 :].mean(),
        max(t_stat, 0) * max(0, 2 * positive - 1),
    )
    assert astuple(evaluator.evaluate(SIGNAL).metrics)[:8] == pytest.approx(expected, abs=1e-9)


def test_intraday_ic_is_averaged_per_day_and_uses_horizon_one():
    panel = build_irregular_panel(240, 10, bars_per_day=20)
    evaluator = create_evaluator(panel)
    ics = compute_row_spearman(panel.fields["signal"], evaluator.labels.values, panel.members)
    daily = np.nanmean(ics.reshape(12, 20), axis=1)
    actual = evaluator.evaluate(SIGNAL)
    np.testing.assert_allclose(actual.daily_ic, daily, atol=1e-7)
    assert actual.metrics.t_stat == pytest.approx(compute_newey_west_t(daily, 1))
    assert actual.admitted, "the 30% of bars that can have no label must not count against it"


def test_holdout_evaluator_scores_its_rows_using_earlier_history():
    panel, formula = simulate_panel(), parse("ts_mean(returns, 60)")
    full_window, holdout = create_evaluator(panel), create_evaluator(panel, first_row=301)
    np.testing.assert_array_equal(holdout.days, full_window.days[301:])
    np.testing.assert_array_equal(
        holdout.evaluate(formula).daily_ic, full_window.evaluate(formula).daily_ic[301:]
    )


def test_oriented_evaluation_equals_signed_formula_for_any_threads_and_cache():
    panel = simulate_panel()
    formulas = sample_reference_formulas(panel.vocabulary)[:60]
    oriented = create_evaluator(panel).evaluate_many(formulas * 2, orient=True, threads=3)[60:]
    assert {e.formula.op == "neg" for e in oriented} == {True, False}
    unpickled = pickle.loads(pickle.dumps(Evaluator(panel, ScoringSettings(), cache_bytes=0)))
    for actual in oriented:
        assert actual.metrics.rank_ic >= 0
        assert np.isfinite([*astuple(actual.metrics), *actual.descriptor]).all()
        assert_same_evaluation(actual, unpickled.evaluate(parse(actual.formula.text)))


def test_evaluate_ic_of_values_equals_evaluate_at_any_horizon():
    panel, formula = simulate_panel(), parse("-ts_sum(returns, 5)")
    evaluator = create_evaluator(panel)
    values = evaluator.compute_signal(formula).astype(float)
    assert evaluate_as_field(panel, values).metrics == evaluator.evaluate(formula).metrics
    for horizon in (1, 5, 10):
        evaluator = create_evaluator(panel, horizon=horizon)
        expected = evaluator.evaluate(formula).metrics
        assert evaluator.evaluate_ic(values).metrics.t_stat == expected.t_stat
    with pytest.raises(DataError, match="shape"):
        evaluator.evaluate_ic(values[1:])


def test_metrics_are_finite_for_perfect_or_empty_signal():
    evaluator = create_evaluator(build_irregular_panel())
    perfect = evaluate_as_field(evaluator.panel, evaluator.labels.values).metrics
    assert perfect.rank_ic == 1
    assert np.isfinite(astuple(perfect)).all()
    assert not any(astuple(evaluator.evaluate(parse("log(-close)")).metrics))


def test_descriptors_match_definitions():
    half_spread = np.random.default_rng(1).uniform(1e-4, 1e-3, (60, 23))
    panel = build_irregular_panel(trading={"half_spread": half_spread})
    weights, rows = compute_rank_weights(panel.fields["signal"], panel.members), np.arange(5, 56)
    held, spread = np.nan_to_num(weights), 2e4 * half_spread[rows]
    trades = np.abs(held[rows] - held[rows - 5])
    values = np.where(panel.members, panel.fields["signal"], np.nan)[rows]
    paired = ~np.isnan(weights[rows] + weights[rows - 1])
    current, previous = held[rows] * paired, held[rows - 1] * paired
    expected = (
        trades.sum(axis=1).mean() / (4 * 5),
        (trades * spread).sum() / trades.sum(),
        1,
        np.mean(
            (current * previous).sum(axis=1)
            / np.sqrt((current**2).sum(axis=1) * (previous**2).sum(axis=1))
        ),
        stats.skew(values, axis=1, nan_policy="omit").mean(),
        (held[rows] * spread).sum(axis=1).mean(),
    )
    actual = create_evaluator(panel).evaluate(parse("-(signal * 1e30)")).descriptor
    assert actual == pytest.approx(expected, rel=1e-4)


def test_shuffled_labels_change_scores_but_not_descriptor_or_sketch():
    panel = simulate_panel()
    real, shuffled = (Evaluator(panel, ScoringSettings(), shuffle_seed=s) for s in (None, 3))
    for formula in sample_reference_formulas(panel.vocabulary)[:30]:
        a, b = real.evaluate(formula), shuffled.evaluate(formula)
        assert a.descriptor == b.descriptor == real.evaluate(formula.negated).descriptor
        np.testing.assert_array_equal(a.sketch, b.sketch)
        assert a.metrics.rank_ic != b.metrics.rank_ic or not a.admitted


@pytest.mark.parametrize(
    ("text", "gate"),
    [
        ("-abs(ts_mean(abs(ts_delta(rank(returns), 3)), 3))", None),
        ("ts_sum(abs(ts_mean(abs(ts_delta(rank(returns), 3)), 3)), 3)", "depth"),
        (
            " + ".join(f"(returns * ts_delay(returns, {w}))" for w in (1, 2))
            + " + "
            + "(returns + open / low) * (high / low + open / high)",
            "depth",
        ),
        ("close / close", "constant"),
        ("log(-close)", "constant"),
        ("returns * log(returns - demean(returns))", "dates"),
        ("ts_mean(returns, 385)", "dates"),
        ("ts_delay(returns, 300)", None),
        ("log(demean(returns))", "coverage"),
    ],
)
def test_evaluate_reports_failed_admission_gate(text, gate):
    assert create_evaluator(simulate_panel()).evaluate(parse(text)).rejected_by == gate


def test_rejected_evaluation_retains_metrics():
    panel, fast_formula = simulate_panel(strength=0.1), parse("-returns")
    unbounded, bounded = create_evaluator(panel), create_evaluator(panel, max_turnover=0.05)
    assert bounded.evaluate(fast_formula).rejected_by == "turnover"
    assert bounded.evaluate(fast_formula).metrics == unbounded.evaluate(fast_formula).metrics
    assert bounded.evaluate(parse("ts_std(returns, 60)")).admitted


def test_verification_gates_reject_only_with_verified_admission():
    panel, predictive = simulate_panel(strength=0.1), parse("-ts_sum(returns, 5)")
    basic, strict = create_evaluator(panel), create_evaluator(panel, admission="verified")
    inverted = basic.evaluate(predictive.negated)
    assert inverted.admitted
    assert not inverted.tradable
    assert {"rank_ic", "t_stat", "months", "days", "net_return"} <= set(inverted.failed_gates)
    assert strict.evaluate(predictive.negated).rejected_by == "rank_ic"
    assert set(basic.evaluate(predictive).failed_gates) <= {"stability"}


@pytest.mark.parametrize(
    ("panel", "first_row", "message"),
    [
        (
            build_irregular_panel(25),
            0,
            "development window has 25 bars, and a horizon of 5 needs 26",
        ),
        (build_irregular_panel(3), 0, "has 3 bars"),
        (build_irregular_panel(60), 50, "holdout has 10 bars.*earlier --holdout-from"),
        (build_irregular_panel(60, 4), 0, "at least 5 members.*never more than 4"),
        (build_irregular_panel(60, bars_per_day=20), 0, "3 day.*needs 5"),
        (build_irregular_panel(60, bars_per_day=6), 0, "needs 7 bars in a day"),
        (
            build_test_panel(np.ones((60, 9)), high=np.ones((60, 9)), low=np.ones((60, 9))),
            0,
            "equals its low",
        ),
    ],
)
def test_evaluator_rejects_insufficient_data_with_required_size(panel, first_row, message):
    with pytest.raises(DataError, match=message):
        create_evaluator(panel, first_row)


def test_notes_state_metric_assumptions():
    daily = " ".join(create_evaluator(build_irregular_panel()).notes)
    assert "spread is an estimate" in daily
    assert "long minus short" in daily
    quotes = {"half_spread": np.full((200, 23), 1e-4)}
    intraday = build_irregular_panel(200, bars_per_day=20, trading=quotes)
    notes = " ".join(create_evaluator(replace(intraday, market="cn")).notes)
    assert "already held" in notes
    assert "estimate" not in notes
