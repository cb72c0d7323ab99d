"""A user's operators: definitions, expansion and sampling."""

from random import Random

import pytest

from goant.errors import FormulaError
from goant.formula.definitions import parse_definitions
from goant.formula.formula_file import parse_named_formulas, read_definitions
from goant.formula.grammar import Grammar
from goant.formula.invariance import is_unit_invariant
from goant.formula.macro_sampling import MacroSampler
from goant.formula.operators import Param
from goant.formula.parser import parse
from goant.formula.simplify import canonical
from goant.formula.units import find_unit_error
from tests.formula.samples import DAILY, FIELDS

DEFINITIONS = (
    "rsi(x, w=14) = 100 * ts_mean(gain(x), w) / ts_mean(abs(ts_delta(x, 1)), w)",
    "gain(x) = max(ts_delta(x, 1), 0)",
    "typical() = (high + low + close) / 3",
    "band(x, w, k=2) = (x - ts_mean(x, 2 * w)) / (k * ts_std(x, w))",
    "tail(x, w, q, g) = group_rank(ts_quantile(log(1 + x), w, q), g)",
)
MACROS = parse_definitions(DEFINITIONS)


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("goant", "-gain(a - b) * 2", "-max(ts_delta(a - b, 1), 0) * 2"),
        ("goant", "x / Typical()", "x / ((high + low + close) / 3)"),
        ("goant", "band(w, 5)", "(w - ts_mean(w, 10)) / (2 * ts_std(w, 5))"),
        (
            "goant",
            "band(k=3, w=2, x=a + b)",
            "(a + b - ts_mean(a + b, 4)) / (3 * ts_std(a + b, 2))",
        ),
        ("qlib", "Mean(gain($close), 5)", "ts_mean(max(ts_delta(close, 1), 0), 5)"),
        ("worldquant", "x = low; gain(x)", "max(ts_delta(low, 1), 0)"),
    ],
)
def test_call_expands_to_built_in_operators(dialect, text, expected):
    assert parse(text, dialect, MACROS).text == expected


def test_parameter_kinds_are_inferred_through_other_operators():
    macros = parse_definitions([*DEFINITIONS, "f(a, b, c) = tail(a, b + 1, 0.5, c) / b"])
    kinds = {name: [p.kind for p in macro.parameters] for name, macro in macros.items()}
    assert kinds["band"] == [None, Param.WINDOW, None]
    assert kinds["tail"] == [None, Param.WINDOW, Param.QUANTILE, Param.GROUP]
    assert kinds["f"] == [None, Param.WINDOW, Param.GROUP]


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        (["f(x) = f(x)"], "f is recursive: f -> f"),
        (["f(x) = g(x)", "g(x) = 1 + f(x)"], r"operator g\(x\): .* recursive: f -> g -> f"),
        (["Rank(x) = -x"], "shadows a built-in"),
        (["f(close) = -close"], "'close' of f shadows the field"),
        (["f(x) = x", "F(x) = -x"], "two different definitions"),
        (["f(x, X) = x"], "is repeated"),
        (["f(x, y) = x"], "'y' of f is never used"),
        (["f(x, g) = group_rank(x, g) + g"], "both as a group and as a number"),
        (["f(w=3, x) = ts_sum(x, w)"], "needs a default"),
        (["f(x, w=close) = ts_sum(x, w)"], "number as its default"),
        (["f(x, 2) = x"], "is not a name"),
        (["f = close"], "does not define an operator"),
        (["f(x) = ts_delay(x, -1)"], r"operator f\(x\): .*read the future"),
        (["f(x) = g(x, x)", "g(x) = x"], r"g was called with 2 arguments.*Write g\(x\)"),
        (["f(x) = ts_maen(x, 5)"], "Did you mean 'ts_mean'"),
        (["f0(x) = x", *(f"f{n + 1}(x) = f{n}(f{n}(x))" for n in range(40))], "expand to more"),
        (["f0(x) = x * x * x * x", "f1(x) = f0(f0(f0(f0(f0(f0(x))))))"], "too large"),
        (["f0(x) = x", *(f"f{n + 1}(x) = (f{n}(x))" for n in range(99))], "nested more"),
        ([f"f{n}(x) = x" for n in range(101)], "limit 100"),
    ],
)
def test_invalid_definition_is_rejected(definitions, message):
    with pytest.raises(FormulaError, match=message):
        parse_definitions(definitions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rsi()", r"rsi was called with 0 arguments.*Write rsi\(x, w=14\)"),
        ("rsi(close, open)", r"operator rsi\(x, w=14\): The window of ts_mean must be a number"),
        ("rsi(close, -3)", "read the future"),
        ("rsi(close, n=3)", "Unknown argument 'n'"),
        ("rsj(close)", "Did you mean 'rsi'"),
    ],
)
def test_invalid_call_is_rejected(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text, macros=MACROS)


def test_operator_may_not_shadow_function_of_dialect_in_use():
    macros = parse_definitions(["sma(x, w) = ts_mean(x, w)"])
    assert parse("sma(close, 5)", macros=macros).text == "ts_mean(close, 5)"
    with pytest.raises(FormulaError, match="shadows sma of the gtja dialect"):
        parse("SMA(CLOSE, 5, 1)", "gtja", macros)


def test_formula_file_may_define_operators():
    formulas = parse_named_formulas(["twice(gain(low))", "twice(x) = 2 * x"], "goant", DEFINITIONS)
    assert formulas == {"f1": parse("2 * max(ts_delta(low, 1), 0)")}


def test_operator_file_has_comments_and_continuation_lines(tmp_path):
    path = tmp_path / "operators.txt"
    path.write_text("# 算子\r\n\r\nf(x) =\r\n  -x\r\n均值\uff08x\uff09\uff1d f(x)\r\n", "utf-8-sig")
    assert parse("均值(low)", macros=parse_definitions(read_definitions(path))).text == "-low"
    path.write_text("f(x) = x\nrank(close)\n")
    with pytest.raises(FormulaError, match=r"operators\.txt: Line 2"):
        read_definitions(path)


def test_sampled_calls_are_valid_and_cover_every_operator():
    sampler, rng = MacroSampler(Grammar(DAILY, macros=MACROS)), Random(0)
    calls = [sampler.sample_call(rng) for _ in range(100)]
    for formula, text in calls:
        assert formula == canonical(parse(text, macros=MACROS))
        assert is_unit_invariant(formula)
        assert find_unit_error(formula, FIELDS) is None
    assert all(any(f"{name}(" in text for _, text in calls) for name in MACROS)
    assert len(set(calls)) > 80


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ("f(x) = x / clsoe", "no field 'clsoe'"),
        ("f() = turnover + returns", "depends on the unit of turnover"),
        ("f() = close + volume", "incompatible units"),
        ("f(x) = day_std(x)", "--intraday"),
    ],
)
def test_sampler_explains_operator_without_valid_call(definition, problem):
    sampler = MacroSampler(Grammar(DAILY, macros=parse_definitions([definition])))
    assert sampler.sample_call(Random(0)) is None
    assert problem in "".join(sampler.problems.values())
