"""Every operator against the float64 reference, and the invariants that all operators share."""

import itertools

import numpy as np
import pandas as pd
import pytest

from goant.engine.interpreter import Engine
from goant.formula.operators import DAILY_OPERATORS, Kind, Param
from goant.formula.parser import parse
from goant.formula.tree import make_call, make_field
from tests.engine.panels import build_edge_case_panel, build_test_panel, slice_rows
from tests.engine.reference import compute_reference

ROWS = 70
NARROW, WIDE = build_edge_case_panel(ROWS, 3), build_edge_case_panel(ROWS, 37, seed=1)
OPERANDS = [
    ("noise", "volume", "ties"),
    ("price", "ties", "noise"),
    ("ties", "price", "huge"),
    ("volume", "noise", "tiny"),
    ("huge", "huge", "noise"),
    ("tiny", "huge", "price"),
]
WINDOWED = [name for name, operator in DAILY_OPERATORS.items() if operator.windowed]
nan = np.nan


def iter_examples(name, operands=OPERANDS, windows=(1, 2, 3, 4, 7, 22)):
    operator = DAILY_OPERATORS[name]
    choices = {
        Param.WINDOW: [w for w in windows if w >= operator.min_window],
        Param.QUANTILE: (0, 0.3, 1),
        Param.POWER: (0.5, 2, 1.7, 0, -1),
        Param.DECAY: (0.0, 0.9),
        Param.GROUP: ("sector",),
    }
    for names in operands:
        for params in itertools.product(*(choices[param] for param in operator.params)):
            yield make_call(name, *map(make_field, names[: operator.arity]), params=params)


def assert_close(actual, expected, formula):
    """Allow float32 rounding, and the reference's rounding error where the exact value is 0."""
    tolerance = 1e-12 * np.abs(np.nan_to_num(expected)).max(initial=0) + 2e-45
    np.testing.assert_allclose(actual, expected, rtol=2.5e-7, atol=tolerance, err_msg=str(formula))


def compute_column(text, **fields):
    panel = build_test_panel({name: np.reshape(values, (-1, 1)) for name, values in fields.items()})
    return Engine(panel).values(parse(text))[:, 0]


@pytest.mark.parametrize("name", DAILY_OPERATORS)
def test_operator_matches_reference(name):
    for panel, windows in (NARROW, (1, 2, 3, 4, 7, 22)), (WIDE, (5, 18)):
        engine = Engine(panel)
        for formula in iter_examples(name, windows=windows):
            assert_close(engine.values(formula), compute_reference(formula, panel), formula)


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (9, 15), (9, 16), (9, 17), (9, 130)])
def test_operators_match_reference_for_edge_shapes_and_long_windows(shape):
    panel = build_edge_case_panel(*shape)
    engine = Engine(panel)
    for name in DAILY_OPERATORS:
        for formula in iter_examples(name, OPERANDS[:1], windows=(8, 9, 10, 10_000)):
            assert_close(engine.values(formula), compute_reference(formula, panel), formula)


@pytest.mark.parametrize("name", DAILY_OPERATORS)
def test_operator_ignores_later_rows(name):
    split_row = 41
    for panel in NARROW, WIDE:
        other = build_edge_case_panel(*panel.shape, seed=9)
        is_late = np.arange(ROWS)[:, None] >= split_row
        changed = build_test_panel(
            {key: np.where(is_late, other.fields[key], grid) for key, grid in panel.fields.items()},
            np.where(is_late, other.members, panel.members),
            {"sector": np.where(is_late, other.groups["sector"], panel.groups["sector"])},
        )
        for formula in iter_examples(name, OPERANDS[:3], windows=(4, 13)):
            expected = Engine(panel).values(formula)[:split_row].tobytes()
            assert Engine(changed).values(formula)[:split_row].tobytes() == expected
            assert Engine(slice_rows(panel, slice(split_row))).values(formula).tobytes() == expected


@pytest.mark.parametrize("name", WINDOWED)
def test_operator_reads_only_lookback_rows(name):
    for formula in iter_examples(name, OPERANDS[:4], windows=(5, 12)):
        expected = Engine(WIDE).values(formula)
        for start in 1, 9, 31:
            actual = Engine(slice_rows(WIDE, slice(start, None))).values(formula)
            assert_close(actual[formula.lookback :], expected[start + formula.lookback :], formula)


@pytest.mark.parametrize("name", WINDOWED)
def test_equal_windows_give_identical_values_at_any_offset(name):
    rng = np.random.default_rng(0)
    period = 11
    x, y = (np.tile(rng.integers(1000, 1004, (period, 20)) / 100, (12, 1)) for _ in "xy")
    x[:, 0] = 0.1
    engine = Engine(build_test_panel({"x": x, "y": y}))
    for formula in iter_examples(name, [("x", "y")], windows=(4, 5, 10)):
        values = engine.values(formula)[formula.lookback :]
        np.testing.assert_array_equal(values[period:], values[:-period], err_msg=str(formula))


def test_constant_window_after_outlier_is_exact():
    x, y = [7e11, 3.3, 1e-9] + [3000.07] * 14, np.arange(17.0) ** 2
    for op in "ts_std", "ts_var", "ts_mad", "ts_slope", "ts_resid":
        assert (compute_column(f"{op}(x, 6)", x=x)[8:] == 0).all(), op
    for op in "ts_mean", "ts_median", "decay_linear", "ts_ema":
        assert (compute_column(f"{op}(x, 6)", x=x)[8:] == np.float32(3000.07)).all(), op
    for op in "ts_zscore", "ts_skew", "ts_kurt", "ts_rsquare":
        assert np.isnan(compute_column(f"{op}(x, 6)", x=x)[8:]).all(), op
    assert np.isnan(compute_column("ts_corr(x, y, 6)", x=x, y=y)[8:]).all()
    assert np.isnan(compute_column("ts_beta(y, x, 6)", x=x, y=y)[8:]).all()
    assert (compute_column("ts_cov(x, y, 6)", x=x, y=y)[8:] == 0).all()


def test_outlier_outside_window_has_no_effect():
    baseline = np.random.default_rng(0).normal(size=40)
    with_outlier = np.where(np.arange(40) == 7, 1e30, baseline)
    for name in WINDOWED:
        for formula in iter_examples(name, [("x", "y")], windows=(6,)):
            before, after = (
                compute_column(formula.text, x=x, y=baseline**2)[14:]
                for x in (baseline, with_outlier)
            )
            np.testing.assert_array_equal(before, after, err_msg=str(formula))


def test_intermediate_overflow_preserves_finite_result():
    assert compute_column("ts_std(x * x, 3)", x=[1e18, 2e18, 3e18])[-1] == pytest.approx(
        4.041452e36
    )
    assert compute_column("ts_product(x, 24)", x=[2.0**120] * 12 + [2.0**-120] * 12)[-1] == 1
    assert compute_column("ts_product(x, 40)", x=[1e30] * 39 + [0])[-1] == 0
    assert np.isnan(compute_column("ts_product(x, 40)", x=[1e30] * 40)[-1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ts_argmax(x, 3)", [nan, nan, 0, 1, 2, nan]),
        ("ts_idxmax(x, 3)", [nan, nan, 1, 2, 1, nan]),
        ("ts_rank(x, 3)", [nan, nan, 2.5 / 3, 1 / 3, 2 / 3, nan]),
        ("decay_linear(x, 2)", [nan, 2, 3, 0, 2 / 3, nan]),
        ("ts_ema(x, 2)", [nan, 1.75, 3.25, -0.5, 1, nan]),
        ("x < 2", [0, 1, 0, 1, 0, nan]),
        ("min(x, 2)", [2, 1, 2, -2, 2, nan]),
        ("max(2, x)", [4, 2, 4, 2, 2, nan]),
        ("where(x - 2, log(x), 7)", [np.log(4), 7, np.log(4), 7, 7, nan]),
        ("where(x - 2, 7, ts_delay(x, 2))", [7, nan, 7, 1, 4, nan]),
        ("1 / (x - 1)", [1 / 3, nan, 1 / 3, -1 / 3, 1, nan]),
        ("power(x, 3)", [64, 1, 64, -8, 8, nan]),
        ("power(x, -0.5)", [0.5, 1, 0.5, nan, 0.5**0.5, nan]),
        ("power(x - 1, 0)", [1, 1, 1, 1, 1, nan]),
    ],
)
def test_operator_matches_explicit_values(text, expected):
    np.testing.assert_allclose(compute_column(text, x=[4, 1, 4, -2, 2, nan]), expected, rtol=1e-6)


@pytest.mark.parametrize("method", ["std", "median", "skew", "kurt"])
def test_rolling_operator_matches_pandas(method):
    expected = getattr(pd.DataFrame(WIDE.fields["noise"]).rolling(9), method)()
    actual = Engine(WIDE).values(parse(f"ts_{method}(noise, 9)"))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def test_long_window_matches_reference():
    rng = np.random.default_rng(0)
    panel = build_test_panel(
        {name: 5e6 + rng.normal(size=(2600, 1)).cumsum(axis=0) for name in "xy"}
    )
    for name in WINDOWED:
        for formula in iter_examples(name, [("x", "y")], windows=(2500,)):
            assert_close(Engine(panel).values(formula), compute_reference(formula, panel), formula)


def test_log_and_powers_match_reference_over_float32_range():
    x = np.random.default_rng(0).integers(0, 2**32, (2000, 16), np.uint32).view(np.float32)
    panel = build_test_panel({"x": np.where(np.isfinite(x), x, 0)})
    for text in "log(x)", "signed_power(x, 0.3)", "signed_power(x, -2.5)", "power(x, 3)":
        actual, expected = Engine(panel).values(parse(text)), compute_reference(parse(text), panel)
        np.testing.assert_allclose(actual, expected, rtol=1.2e-7, atol=2e-45)


@pytest.mark.parametrize(
    "name",
    [name for name, operator in DAILY_OPERATORS.items() if operator.kind is Kind.CROSS_SECTION],
)
def test_cross_sectional_operator_ignores_non_members(name):
    with_changed_non_members = np.where(WIDE.members, WIDE.fields["noise"], 1e9)
    changed = build_test_panel({"noise": with_changed_non_members}, WIDE.members, WIDE.groups)
    for formula in iter_examples(name, OPERANDS[:1]):
        values = Engine(WIDE).values(formula)
        assert np.isnan(values[~WIDE.members]).all() == (name not in ("cs_mean", "group_mean"))
        np.testing.assert_array_equal(Engine(changed).values(formula), values)


def test_gap_skipping_operators_use_partial_windows():
    x, condition = [1, nan, nan, nan, 4, 6], [1, 1, nan, 0, 2, 1]
    for text, expected in {
        "ts_backfill(x, 3)": [1, 1, 1, nan, 4, 6],
        "ts_backfill(ts_delay(x, 1), 250)": [nan, 1, 1, 1, 1, 4],
        "ts_mean_if(x, c, 3)": [1, 1, 1, nan, 4, 5],
        "ts_mean_if(x, c - 1, 120)": [nan, nan, nan, nan, 4, 4],
        "decay_exp(x, 2, 0.25)": [1, 1, nan, nan, 4, 5.6],
    }.items():
        np.testing.assert_allclose(compute_column(text, x=x, c=condition), expected, rtol=1e-7)


def test_means_are_taken_over_members_and_given_to_every_stock():
    members, sectors = np.array([[1, 1, 0, 1, 0, 1]], bool), np.array([[0, 0, 0, 1, 2, -1]])
    x = np.array([[1, 3, nan, 8, 50, 4]])
    engine = Engine(build_test_panel({"x": x}, members, {"sector": sectors}))
    np.testing.assert_array_equal(engine.values(parse("cs_mean(x)")), [[4] * 6])
    means = engine.values(parse("group_mean(x, sector)"))
    np.testing.assert_array_equal(means, [[2, 2, 2, 8, nan, nan]])
