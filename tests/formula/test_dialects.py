from random import Random

import numpy as np
import pandas as pd
import pytest

from goant.engine.interpreter import Engine
from goant.errors import FormulaError
from goant.formula.dialects.printers import to_dialect
from goant.formula.library import load_builtin_library
from goant.formula.operators import DAILY_OPERATORS, Kind
from goant.formula.parser import parse
from tests.engine.panels import build_test_panel
from tests.formula.samples import FIELDS, build_daily_panel, measure_agreement, sample_tree

CROSS_SECTIONAL = {name for name, op in DAILY_OPERATORS.items() if op.kind is Kind.CROSS_SECTION}
GAP_SKIPPING = {name for name, op in DAILY_OPERATORS.items() if op.kind is Kind.GAP_SKIPPING}
UNSUPPORTED = {
    "qlib": {"ts_product", "ts_ema", "ts_argmax", "ts_argmin", *CROSS_SECTIONAL, *GAP_SKIPPING},
    "worldquant": {
        "ts_quantile",
        "ts_mad",
        "ts_ema",
        "ts_idxmax",
        "ts_idxmin",
        "ts_mean_if",
        "decay_exp",
    },
}


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("qlib", "Rank($close, 5)", "ts_rank(close, 5)"),
        ("qlib", "Greater($open, Less($close, 2))", "max(open, min(close, 2))"),
        ("qlib", "Div(Sub($a,Ref($a,1)),$b)", "(a - ts_delay(a, 1)) / b"),
        ("qlib", "-1 * WMA($a, 4)", "-(decay_linear(a, 4) / 4)"),
        ("qlib", "If(($a > 1) & ($b > 2), $a, 0)", "where(min(a > 1, b > 2), a, 0)"),
        ("worldquant", "(-1 * Ts_Rank(adv20, 9.97))", "-ts_rank(ts_mean(volume, 20), 9)"),
        ("worldquant", "a < 0 ? 1 : b > 0 ? 2 : 3", "where(a < 0, 1, where(b > 0, 2, 3))"),
        (
            "worldquant",
            "IndNeutralize(a * (1 - .7), IndClass.sector)",
            "group_demean(a * 0.3, sector)",
        ),
        ("worldquant", "min(a, 5) + max(a, 0) + min(5, a)", "ts_min(a, 5) + max(a, 0) + min(5, a)"),
        ("worldquant", "-close^2 * scale(a, 3)", "-signed_power(close, 2) * (3 * scale(a))"),
        ("worldquant", "ts_arg_max(a, 5) + ts_argmax(a, 5)", "ts_argmax(a, 5) + ts_idxmax(a, 5)"),
    ],
)
def test_parse_translates_dialect_to_native_formula(dialect, text, expected):
    assert parse(text, dialect).text == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2", [4, 0, 9]),
        ("x^3", [-8, 0, 27]),
        ("x^1.5", [np.nan, 0, 3**1.5]),
        ("x^-1", [-0.5, np.nan, 1 / 3]),
        ("x^y", [4, 0, 27]),
        ("signedpower(x, y)", [-4, 0, 27]),
        ("x == y", [0, 0, 1]),
        ("x != y", [1, 1, 0]),
        ("x ? 5 : 6", [5, 6, 5]),
        ("x && y", [1, 0, 1]),
        ("x < 0 || x > 0 && y > 5", [1, 0, 0]),
        ("not(x)", [0, 1, 0]),
    ],
)
def test_composed_operator_gives_expected_values(text, expected):
    engine = Engine(build_test_panel({"x": [[-2, 0, 3, np.nan]], "y": [[2, 1, 3, 1]]}))
    values = engine.values(parse(text, "worldquant"))
    np.testing.assert_allclose(values[0], [*expected, np.nan], rtol=1e-5)


def test_qlib_ema_matches_unbounded_ewm():
    panel = build_daily_panel(200, gap_fraction=0)
    values = Engine(panel).values(parse("EMA($close, 12)", "qlib"))
    expected = pd.DataFrame(panel.fields["close"]).ewm(span=12).mean()
    np.testing.assert_allclose(values[71:], expected[71:], rtol=1e-5)


@pytest.mark.parametrize(
    ("dialect", "text", "message"),
    [
        ("qlib", "Ref($close, -1) / $close", "read the future"),
        ("qlib", "Delta($close, -2)", "read the future"),
        ("qlib", "Ref($close, 0)", "from 1 to"),
        ("qlib", "Mean($close, 0.5)", "must be an integer"),
        ("qlib", "Count($close, 5)", "cannot compute 'Count'"),
        ("qlib", "Rank($close)", r"Write Rank\(x, w\)"),
        ("qlib", "Meen($close, 5)", "Did you mean 'Mean'"),
        ("worldquant", "delay(close, -0.5)", "read the future"),
        ("worldquant", "hump(close, hump=0.1)", "cannot compute 'hump'"),
        ("worldquant", "rank(close, speed=0)", "Unknown argument"),
        ("worldquant", "a < b ? c", "':'"),
    ],
)
def test_parse_names_unsupported_construct(dialect, text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text, dialect)


@pytest.mark.parametrize("dialect", UNSUPPORTED)
def test_to_dialect_preserves_values_or_names_unsupported_operator(dialect):
    engine, rng = Engine(build_daily_panel()), Random(0)
    for op in DAILY_OPERATORS:
        for _ in range(5):
            formula = sample_tree(
                rng, 1, (op,), ("returns", "close", "turnover"), constant_probability=0
            )
            if op in UNSUPPORTED[dialect]:
                with pytest.raises(FormulaError, match=f"no equivalent of {op}"):
                    to_dialect(formula, dialect)
                continue
            reparsed = parse(to_dialect(formula, dialect), dialect)
            assert (
                measure_agreement(engine.values(reparsed), engine.values(formula), 1e-3) > 0.99
            ), formula


@pytest.mark.parametrize("dialect", UNSUPPORTED)
def test_to_dialect_preserves_precedence(dialect):
    engine, rng = Engine(build_daily_panel()), Random(0)
    operators = ("add", "sub", "mul", "div", "neg", "lt", "where", "min", "max", "ts_pct")
    for _ in range(500):
        formula = sample_tree(
            rng, 3, operators, ("open", "close", "turnover"), constant_probability=0.3
        )
        reparsed = parse(to_dialect(formula, dialect), dialect)
        assert measure_agreement(engine.values(reparsed), engine.values(formula), 1e-3) > 0.99, (
            formula
        )


def test_to_dialect_returns_expected_text():
    formula = parse("-ts_corr(high, returns, 10) * ts_mean(close > open, 5)")
    assert to_dialect(formula, "qlib") == (
        "-1 * Corr($high, $close / Ref($close, 1) - 1, 10) * Mean(If($close > $open, 1, 0), 5)"
    )
    assert to_dialect(formula, "worldquant") == (
        "-1 * ts_corr(high, returns, 10) * ts_mean(close > open, 5)"
    )


@pytest.mark.parametrize("text", ["`a) + b(`", "ts_zscore(" * 30 + "a" + ", 5)" * 30])
def test_to_dialect_rejects_non_identifier_and_oversized_text(text):
    with pytest.raises(FormulaError):
        to_dialect(parse(text), "qlib")


@pytest.mark.parametrize(("name", "count"), [("alpha158", 158), ("alpha101", 100)])
def test_library_formulas_are_not_all_nan(name, count):
    formulas, _ = load_builtin_library(name).bind_available(FIELDS, ["industry"])
    assert len(formulas) == count
    engine = Engine(build_daily_panel(320, 30, gap_fraction=0))
    assert [key for key, f in formulas.items() if np.isnan(engine.values(f)).all()] == []


def test_bind_available_reports_skipped_and_substituted_columns():
    formulas, notes = load_builtin_library("alpha101").bind_available(FIELDS, ["Industry"])
    assert formulas["alpha058"].groups == ("Industry",)
    assert "alpha101: skipped, since the data has no cap: alpha056." in notes
    assert any("industry is substituted for sector: alpha058" in note for note in notes)
    assert len(load_builtin_library("alpha101").bind_available(FIELDS)[0]) == 82
    assert load_builtin_library("alpha191") is None
