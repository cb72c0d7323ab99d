"""Formats formulas in Qlib's or WorldQuant BRAIN's notation."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from goant.errors import FormulaError
from goant.formula import tree
from goant.formula.dialects import brain, qlib, worldquant
from goant.formula.operators import COMPARISONS, MAX_LENGTH, OPERATORS, Kind
from goant.formula.tree import FIELD, Formula, format_literal, get_constant_value, make_call

_SUM, _PRODUCT, _ATOM = 2, 3, 5


class _Text(NamedTuple):
    """Text and its precedence. In a template, `{x:3}` parenthesises an x of precedence below 3."""

    text: str
    precedence: int = _ATOM

    def __format__(self, min_precedence: str) -> str:
        return f"({self.text})" if self.precedence < int(min_precedence or 0) else self.text


def _build_templates(native_equivalents: Mapping[str, str]) -> dict[str, _Text]:
    templates = {"neg": _Text("-1 * {x:4}", _PRODUCT)}
    for name, op in native_equivalents.items():
        placeholders = [*"xy"[: OPERATORS[op].arity], *OPERATORS[op].params]
        templates[op] = _Text(f"{name}({', '.join(map('{{{}}}'.format, placeholders))})")
    for op, operator in OPERATORS.items():
        if operator.symbol and operator.arity == 2:
            left, right = max(operator.precedence, _SUM), operator.precedence + 1
            template = f"{{x:{left}}} {operator.symbol} {{y:{right}}}"
            templates[op] = _Text(template, operator.precedence)
    return templates


_QLIB = {
    **_build_templates(qlib.NATIVE_EQUIVALENTS),
    # Qlib's comparisons give booleans, which NumPy will not subtract and adds as `or`.
    **{op: _Text(f"If({{x:2}} {OPERATORS[op].symbol} {{y:2}}, 1, 0)") for op in COMPARISONS},
    "where": _Text("If({x:2} > 0, {y}, {z})"),
    "sqrt": _Text("Power({x}, 0.5)"),
    "power": _Text("Power({x}, {y})"),
    "signed_power": _Text("Sign({x}) * Power(Abs({x}), {p})", _PRODUCT),
    "ts_pct": _Text("{x:3} / Ref({x}, {w}) - 1", _SUM),
    "ts_zscore": _Text("({x:2} - Mean({x}, {w})) / Std({x}, {w})", _PRODUCT),
    "decay_linear": _Text("WMA({x}, {w}) * {w}", _PRODUCT),
    "ts_beta": _Text("Cov({x}, {y}, {w}) / Var({y}, {w})", _PRODUCT),
}

# A linearly weighted mean leads the plain mean by (w - 1) / 6 times the least-squares slope.
_WEIGHTED_MEAN_EXCESS = "(ts_decay_linear({x}, {w}) - ts_mean({x}, {w}))"
_WORLDQUANT = {
    **_build_templates(worldquant.NATIVE_EQUIVALENTS),
    "where": _Text("if_else({x:2} > 0, {y}, {z})"),
    "min": _Text("min({x}, {y})"),
    "max": _Text("max({x}, {y})"),
    "scale": _Text("scale({x})"),
    "power": _Text("power({x}, {y})"),
    "signed_power": _Text("signed_power({x}, {p})"),
    "ts_pct": _Text("{x:3} / ts_delay({x}, {w}) - 1", _SUM),
    "cs_mean": _Text("group_mean({x}, 1, market)"),
    "group_mean": _Text("group_mean({x}, 1, {group})"),
    "ts_var": _Text("power(ts_std_dev({x}, {w}), 2)"),
    "ts_beta": _Text("ts_covariance({x}, {y}, {w}) / power(ts_std_dev({y}, {w}), 2)", _PRODUCT),
    "ts_slope": _Text(_WEIGHTED_MEAN_EXCESS + " * 6 / ({w} - 1)", _PRODUCT),
    "ts_resid": _Text("{x:2} - ts_mean({x}, {w}) - 3 * " + _WEIGHTED_MEAN_EXCESS, _SUM),
    "ts_rsquare": _Text(
        "power(" + _WEIGHTED_MEAN_EXCESS + " / ts_std_dev({x}, {w}), 2)"
        " * (3 * {w} * ({w} + 1) / ({w} - 1) / ({w} - 1))",
        _PRODUCT,
    ),
}
_TEMPLATES = {"qlib": _QLIB, "worldquant": _WORLDQUANT}
_TIE_RULES_DIFFER = ("ts_argmax", "ts_argmin", "ts_idxmax", "ts_idxmin")
_RETURNS = make_call("ts_pct", tree.make_field("close"), params=(1,))


def to_dialect(formula: Formula, dialect: str) -> str:
    """Return the text of `formula` in `dialect`: goant, qlib or worldquant.

    Raises:
        FormulaError: If `dialect` lacks an operator, rejects a name, or the text is too long.
    """
    if dialect == "goant":
        return formula.text
    if dialect not in _TEMPLATES:
        raise FormulaError(f"dialect must be one of goant, qlib, worldquant; got {dialect!r}.")
    return _format_formula(formula, dialect).text


def list_required_names(formulas: Iterable[Formula], dialect: str) -> list[str]:
    """Return the fields, then the groups, that `formulas` read, as `dialect` spells them."""
    formulas = list(formulas)
    fields = sorted({name for formula in formulas for name in formula.fields})
    if dialect == "qlib":
        fields = sorted({"$close" if name == "returns" else f"${name}" for name in fields})
    return fields + sorted({name for formula in formulas for name in formula.groups})


def _format_formula(formula: Formula, dialect: str) -> _Text:
    op, args = formula.op, formula.args
    if (value := get_constant_value(formula)) is not None:
        return _Text(format_literal(value + 0.0), _PRODUCT if value < 0 else _ATOM)
    if op == FIELD:
        name = _check_name(str(formula.params[0]), dialect)
        if dialect != "qlib":
            return _Text(name)
        return _format_formula(_RETURNS, dialect) if name == "returns" else _Text(f"${name}")
    if op not in _TEMPLATES[dialect]:
        raise FormulaError(f"{dialect} has no equivalent of {op}{_explain_missing_operator(op)}.")
    template = _TEMPLATES[dialect][op]
    if dialect == "worldquant" and op in ("min", "max") and not args[1].fields:
        # WorldQuant may read the 5 in `min(x, 5)` as a window.
        if args[0].fields:
            return _format_formula(make_call(op, *args[::-1]), dialect)
        selects_first = make_call("lt" if op == "min" else "gt", *args)
        return _format_formula(make_call("where", selects_first, *args), dialect)
    texts: dict[str, object] = {"xyz"[i]: _format_formula(x, dialect) for i, x in enumerate(args)}
    for param, literal in zip(OPERATORS[op].params, formula.params, strict=True):
        is_name = isinstance(literal, str)
        if str(literal).lower() == brain.MARKET_GROUP:
            raise FormulaError(f"In {dialect}, the group {literal} means all stocks.")
        texts[param] = _check_name(str(literal), dialect) if is_name else format_literal(literal)
    text = template.text.format(**texts)
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"In {dialect} the formula would exceed {MAX_LENGTH:,} characters.")
    return _Text(text, template.precedence)


def _check_name(name: str, dialect: str) -> str:
    if not name.isidentifier():
        raise FormulaError(f"{dialect} requires identifiers as column names; got {name!r}.")
    return name


def _explain_missing_operator(op: str) -> str:
    if OPERATORS[op].kind is Kind.CROSS_SECTION:
        return ", since its expressions are evaluated per stock"
    if OPERATORS[op].kind is Kind.REDUCER:
        return ", since its expressions have one frequency"
    if OPERATORS[op].kind is Kind.GAP_SKIPPING:
        return ", since it treats gaps in a window differently"
    return ", since it breaks ties in the opposite order" if op in _TIE_RULES_DIFFER else ""
