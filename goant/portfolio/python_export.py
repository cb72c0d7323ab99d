"""Generates one Python file of factors that needs only pandas and NumPy.

The file holds the factors' code, followed by verbatim copies of the functions that it needs from
the `standalone_` modules. Every name from a user's data is written as a string literal.
"""

import ast
import json
from functools import cache
from importlib.resources import files

from goant.formula.frequency import list_daily_fields, list_reductions
from goant.formula.operators import OPERATORS, Kind, Param
from goant.formula.parser import parse
from goant.formula.tree import FIELD, NUMBER, Formula
from goant.models.combination import Combination
from goant.models.hybrid import HybridModel
from goant.models.profile import Profile

_INFIX_OPERATORS = {"add": ast.Add, "sub": ast.Sub, "mul": ast.Mult}
_BUILTIN_CLASHES = {"abs": "absolute", "min": "minimum", "max": "maximum"}

_HEADER = '''"""{count} factors mined by GoAnt, and their combined score, in pandas and NumPy.

    from this_file import compute
    values = compute(table)
    values = compute(table, only_weighted=True)  # faster: only the factors in the score

    python this_file.py bars.parquet values.parquet

`table` is a long DataFrame with `date`, `symbol`, the columns in FIELDS and, if its prices are raw,
`adj_factor`. The result has a row for each member on each date: `date`, `symbol`, a column for each
factor and `score`, where higher is better. A date's values need the {lookback} bars before it.
{intraday_usage}"""

import json
import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

Grid = np.ndarray  # float32, (times, symbols), NaN for a gap

UNIVERSE = {universe!r}
GROUPS = {groups!r}
RAW_PRICES = {raw!r}  # whether the table needs an adj_factor
# Each field is multiplied by this power of adj_factor.
FIELDS = {fields!r}
# Fitted on data up to {fitted_until}. The market's trends, as bars, mean and spread.
TRENDS = {trends!r}
# Each factor's weight, and then its tilt for each trend.
WEIGHTS = {{
{weights}}}
'''
_COMPUTE_TEMPLATE = """FACTORS = [
{names}]


def compute(table: pd.DataFrame, {intraday_parameter}only_weighted: bool = False) -> pd.DataFrame:
    selected = [factor for factor in FACTORS if factor.__name__ in WEIGHTS or not only_weighted]
    with np.errstate(all="ignore"):
{pivoting}
        factors = ((factor.__name__, factor(data, members)) for factor in selected)
{neutralizing}{scoring}
    return {result}"""
_DAILY_PIVOTING = """\
        keys, data, members = pivot_table(table, FIELDS, GROUPS, UNIVERSE, RAW_PRICES)"""
_INTRADAY_PIVOTING = """\
        table = join_intraday(table, intraday, REDUCTIONS, INTRADAY_FIELDS, UNIVERSE, GROUPS, CLOCK)
        fields = FIELDS | dict.fromkeys(REDUCTIONS, 0.0)
        keys, data, members = pivot_table(table, fields, GROUPS, "is_scored", RAW_PRICES)"""
_INTRADAY_USAGE = """
These factors also read intraday bars: call compute(table, intraday), or pass their file as the
second argument. `intraday` is a long DataFrame with `time`, `symbol`, `open` and the columns in
INTRADAY_FIELDS, in the units of `table`. Only stocks with recent intraday bars are scored.
"""
_INTRADAY_TEMPLATE = """\
INTRADAY_FIELDS = {fields!r}
# The minute at which a day's first bar ends, and the minutes of one bar.
CLOCK = {clock!r}
# Each reduces one day's bars to a daily column.
REDUCTIONS = {{
{reductions}}}"""
_LINEAR_SCORING = """\
        states = compute_market_states(data["close"], TRENDS, members)
        values = build_result(keys, factors, WEIGHTS, states, members)"""
_MODEL_SCORING = "        values = build_model_result(keys, factors, OUTPUTS, MODEL, members)"
_MODEL_TEMPLATE = """\
# The factors that `compute` returns. Add any of FACTORS' names.
OUTPUTS = {outputs!r}
# A ridge on ranks and boosted trees. WEIGHTS only reports each factor's share of this model.
MODEL = json.loads({model!r})"""
_NEUTRALIZE_TEMPLATE = """\
        # These factors were mined as residuals on the following exposures.
        exposures = [
{exposures}        ]
        groups = [data[name] for name in {groups!r}]
        factors = ((n, neutralize_signal(x, exposures, groups, members)) for n, x in factors)
"""
_MAIN_SOURCE = """if __name__ == "__main__":
    run_script(compute, *sys.argv)
"""


def generate_python_source(
    factors: dict[str, Formula],
    outputs: list[str],
    combination: Combination,
    profile: Profile,
    universe: str | None,
) -> str:
    """Return the source. The keys of `factors` become function names: never pass user text.

    With trees, the file returns only the factors in `outputs`.
    """
    exposures = [parse(text) for text in profile.exposures]
    formulas = [*factors.values(), *exposures, *(trend.formula for trend in combination.trends)]
    names = {formula.text: name for name, formula in factors.items()}
    weights = {names[term.formula]: (term.weight, *term.tilts) for term in combination.terms}
    fields = dict.fromkeys(["close", *(name for f in formulas for name in list_daily_fields(f))])
    has_intraday = profile.intraday_clock is not None
    groups = dict.fromkeys([*profile.groups, *(name for f in formulas for name in f.groups)])
    neutralizing = ""
    if exposures or profile.groups:
        calls = (f"normalize_exposure({_format_code(f)}, members)" for f in exposures)
        lines = "".join(f"{' ' * 12}{call},\n" for call in calls)
        neutralizing = _NEUTRALIZE_TEMPLATE.format(exposures=lines, groups=list(profile.groups))
    definitions = [
        f"def {name}(data: dict[str, Grid], members: Grid) -> Grid:\n    return {_format_code(f)}"
        for name, f in factors.items()
    ]
    name_lines = "".join(f"    {name},\n" for name in factors)
    scoring = _MODEL_SCORING if combination.hybrid else _LINEAR_SCORING
    if has_intraday:
        definitions.append(_format_reductions(list_reductions(formulas), profile))
    definitions.append(
        _COMPUTE_TEMPLATE.format(
            names=name_lines,
            intraday_parameter="intraday: pd.DataFrame, " * has_intraday,
            pivoting=_INTRADAY_PIVOTING if has_intraday else _DAILY_PIVOTING,
            neutralizing=neutralizing,
            scoring=scoring,
            result="drop_warm_up_rows(values, table)" if has_intraday else "values",
        )
    )
    helpers = _collect_dependencies("\n".join([*definitions, _MAIN_SOURCE]))
    if combination.hybrid:
        model = _serialize_model(combination.hybrid, list(weights))
        helpers.append(_MODEL_TEMPLATE.format(outputs=outputs, model=model))
    header = _HEADER.format(
        count=len(factors),
        intraday_usage=_INTRADAY_USAGE * has_intraday,
        lookback=max(formula.lookback + ("returns" in formula.fields) for formula in formulas),
        universe=None if universe == "all" else universe,
        groups=list(groups),
        raw=profile.adjusted,
        fields={name: profile.adjustments.get(name, 0.0) for name in fields},
        fitted_until=combination.fitted_until,
        trends=[(trend.bars, trend.mean, trend.spread) for trend in combination.trends],
        weights="".join(f"    {name!r}: {weight!r},\n" for name, weight in weights.items()),
    )
    return "\n\n\n".join([header.rstrip(), *definitions, *helpers, _MAIN_SOURCE])


def _serialize_model(model: HybridModel, inputs: list[str]) -> str:
    trees = [(tree.splits, tree.values) for tree in model.trees]
    values = model.model_dump(exclude={"trees"}) | {"inputs": inputs, "trees": trees}
    return json.dumps(values, separators=(",", ":"))


def _format_reductions(reductions: list[Formula], profile: Profile) -> str:
    names = dict.fromkeys(["close", *(name for formula in reductions for name in formula.fields)])
    lines = (
        f"    {formula.text!r}: lambda data, members: {_format_code(formula, is_intraday=True)},\n"
        for formula in reductions
    )
    return _INTRADAY_TEMPLATE.format(
        fields={name: profile.intraday_adjustments.get(name, 0.0) for name in names},
        clock=profile.intraday_clock,
        reductions="".join(lines),
    )


def _format_code(formula: Formula, *, is_intraday: bool = False) -> str:
    return ast.unparse(_build_expression(formula, is_intraday))


def _build_expression(formula: Formula, is_intraday: bool, *, broadcasts: bool = False) -> ast.expr:
    """Return the AST. With `broadcasts`, a sibling is an array, so a constant stays scalar.

    Unless `is_intraday`, a reducer is the daily column that is named by its text.
    """
    op, params = formula.op, list(formula.params)
    if op == FIELD:
        return _build_column_lookup(params[0])
    if op == NUMBER:
        if broadcasts:
            return ast.Constant(params[0])
        return ast.parse(f"np.full(members.shape, {params[0]!r}, np.float32)", mode="eval").body
    operator = OPERATORS[op]
    if operator.kind is Kind.REDUCER and not is_intraday:
        return _build_column_lookup(formula.text)
    is_broadcast = bool(formula.fields) or (broadcasts and op == "neg")
    has_array_operand = operator.kind is Kind.ELEMENT and is_broadcast
    args = [
        _build_expression(arg, is_intraday, broadcasts=has_array_operand) for arg in formula.args
    ]
    if op == "neg":
        return ast.UnaryOp(ast.USub(), args[0])
    if op in _INFIX_OPERATORS:
        return ast.BinOp(args[0], _INFIX_OPERATORS[op](), args[1])
    for kind, value in zip(operator.params, params, strict=True):
        args.append(_build_column_lookup(value) if kind is Param.GROUP else ast.Constant(value))
    if operator.kind is Kind.CROSS_SECTION:
        args.append(ast.Name("members"))
    elif operator.kind in (Kind.REDUCER, Kind.INTRADAY):
        args.append(ast.Name("data"))
    return ast.Call(ast.Name(_BUILTIN_CLASHES.get(op, op)), args, [])


def _build_column_lookup(name: int | float | str) -> ast.expr:
    return ast.Subscript(ast.Name("data"), ast.Constant(name))


def _collect_dependencies(code: str) -> list[str]:
    """Return the source of each standalone function that `code` references, transitively."""
    functions, pending = _read_standalone_functions(), [code]
    required: set[str] = set()
    while pending:
        names = {n.id for n in ast.walk(ast.parse(pending.pop())) if isinstance(n, ast.Name)}
        new_names = (names & functions.keys()) - required
        required |= new_names
        pending += [functions[name] for name in new_names]
    return [source for name, source in functions.items() if name in required]


@cache
def _read_standalone_functions() -> dict[str, str]:
    functions = {}
    for module in ("model", "table", "intraday", "operators"):
        text = files("goant.portfolio").joinpath(f"standalone_{module}.py").read_text("utf-8")
        lines = text.splitlines()
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef):
                functions[node.name] = "\n".join(lines[node.lineno - 1 : node.end_lineno])
    return functions
