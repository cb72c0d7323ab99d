"""Rewrite rules that map equivalent formulas to one text.

`simplify_formula` preserves every value, up to rounding. `canonical` preserves only what a rank IC
depends on: the order of the stocks on each date, or its reverse.
"""

from goant.formula.memo import memoize_by_text
from goant.formula.operators import COMPARISONS, OPERATORS
from goant.formula.signs import POSITIVE, infer_signs
from goant.formula.tree import NUMBER, Formula, get_constant_value, make_call

# Negating any one operand negates the result.
_ODD = frozenset(
    {"mul", "div", "sign", "signed_power", "zscore", "demean", "scale", "group_demean"}
    | {"ts_delay", "ts_delta", "ts_sum", "ts_mean", "ts_median", "ts_zscore", "ts_skew"}
    | {"decay_linear", "ts_ema", "ts_slope", "ts_resid", "ts_cov", "ts_corr", "ts_beta"}
    | {"cs_mean", "group_mean", "ts_backfill", "decay_exp"}
)
# Negating the operand has no effect.
_EVEN = frozenset({"abs", "ts_pct", "ts_var", "ts_std", "ts_mad", "ts_kurt", "ts_rsquare"})
_DUALS = {"min": "max", "max": "min", "ts_min": "ts_max", "ts_max": "ts_min"}
_ARG_DUALS = {"ts_argmax": "ts_argmin", "ts_argmin": "ts_argmax"}
_SWAPPED_COMPARISONS = {"gt": "lt", "ge": "le"}
_MONOTONE_INVARIANT = frozenset({"rank", "group_rank", "ts_rank", "ts_argmax", "ts_argmin"})
_SCALE_INVARIANT = frozenset(
    {"sign", "zscore", "scale", "ts_pct", "ts_zscore", "ts_skew", "ts_kurt"}
    | {"ts_rsquare", "ts_corr"}
)
_ONE_BAR_IDENTITIES = frozenset(
    {"ts_sum", "ts_mean", "ts_product", "ts_min", "ts_max", "ts_median", "ts_quantile"}
    | {"decay_linear", "ts_ema", "decay_exp", "ts_backfill"}
)
# outer(inner(x)) is inner(x).
_REDUNDANT_OUTER = {
    "sign": COMPARISONS | {"sign"},
    "signed_power": COMPARISONS | {"sign"},
    "sqrt": COMPARISONS,
    "zscore": {"zscore"},
    "demean": {"demean", "zscore", "group_demean"},
    "scale": {"scale"},
}
# outer(inner(x)) is outer(x), if the inner one has no group or the same one.
_REDUNDANT_INNER = {
    "rank": {"rank", "demean"},
    "zscore": {"demean"},
    "group_rank": {"rank", "demean", "group_rank", "group_demean"},
    "group_demean": {"demean", "group_demean"},
    "cs_mean": {"cs_mean"},
    "group_mean": {"group_mean"},
}
_RANK_PRESERVING = frozenset({"neg", "rank", "zscore", "demean", "scale"})


@memoize_by_text
def simplify_formula(formula: Formula) -> Formula:
    """Return an equivalent formula that is no larger, with operands in a fixed order."""
    if not formula.args:
        return formula
    args = tuple(map(simplify_formula, formula.args))
    if [arg.text for arg in args] != [arg.text for arg in formula.args]:
        return simplify_formula(formula.replace_args(args))
    rewritten = _hoist_negation(formula) or _remove_redundancy(formula) or _sort_operands(formula)
    return simplify_formula(rewritten) if rewritten else formula


def canonical(formula: Formula) -> Formula:
    """Return a minimal unsigned formula that ranks the stocks identically or in reverse."""
    while True:
        formula = simplify_formula(formula)
        reduced = _strip_rank_preserving_root(formula) or _normalize_subtractions(formula)
        if reduced.text == formula.text:
            return formula
        formula = reduced


def _is_unsorted(a: Formula, b: Formula) -> bool:
    return (b.op == NUMBER, b.size, b.text) < (a.op == NUMBER, a.size, a.text)


def _hoist_negation(formula: Formula) -> Formula | None:
    """Move negations towards the root, where they cancel or are dropped."""
    op, args, params = formula.op, formula.args, formula.params
    if op == "neg" and args[0].op == "sub":
        return make_call("sub", *reversed(args[0].args))
    if "-" not in formula.text or not (negated := sum(arg.op == "neg" for arg in args)):
        return None
    operands = tuple(arg.args[0] if arg.op == "neg" else arg for arg in args)
    if op == "neg":
        return operands[0]
    if op in _ODD:
        result = formula.replace_args(operands)
        return make_call("neg", result) if negated == 1 else result
    if op == "ts_mean_if" and args[0].op == "neg":
        return formula.replace_args((operands[0], args[1])).negated
    if op in _EVEN or op in _ARG_DUALS:
        return make_call(_ARG_DUALS.get(op, op), *operands, params=params)
    if op in ("add", "sub"):
        if args[0].op != "neg":
            return make_call("sub" if op == "add" else "add", *operands)
        if (op == "add") != (args[1].op == "neg"):  # the second operand is added
            return make_call("sub", *reversed(operands))
        return make_call("add", *operands).negated
    if negated == len(args) and op in _DUALS:
        return make_call(_DUALS[op], *operands, params=params).negated
    if negated == len(args) and op in COMPARISONS:
        return make_call(op, *reversed(operands))
    return None


def _remove_redundancy(formula: Formula) -> Formula | None:
    op, args, params = formula.op, formula.args, formula.params
    first = args[0]
    if op in _SCALE_INVARIANT or op in _MONOTONE_INVARIANT:
        strip = _strip_increasing_transform if op in _MONOTONE_INVARIANT else _strip_positive_factor
        stripped = [strip(arg) for arg in args]
        if any(stripped):
            return formula.replace_args(new or old for new, old in zip(stripped, args, strict=True))
    if op == "ts_mean_if" and args[1].op == "sign":
        return formula.replace_args((first, *args[1].args))
    if len(args) == 2:
        return _remove_binary_redundancy(op, *args)
    if op == "where":
        return make_call(op, first.args[0], *args[1:]) if first.op == "sign" else None
    if first.op in _REDUNDANT_INNER.get(op, ()) and first.params in ((), params):
        return formula.replace_args(first.args)
    if (
        (first.op in _REDUNDANT_OUTER.get(op, ()) and (not params or float(params[0]) > 0))
        or (params and params[0] == 1 and (op in _ONE_BAR_IDENTITIES or op == "signed_power"))
        or (op == "abs" and not infer_signs(first).negative)
    ):
        return first
    if op == "abs" and not infer_signs(first).positive:
        return first.negated
    return None


def _remove_binary_redundancy(op: str, first: Formula, second: Formula) -> Formula | None:
    if op in ("min", "max"):
        for operand, other in ((first, second), (second, first)):
            if operand.text == other.text or (operand.op == op and other in operand.args):
                return operand
    if second.op == NUMBER and second.params[0] == {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(op):
        return first
    if op == "sub":
        if second.op == "ts_delay" and second.args[0] == first:
            return make_call("ts_delta", first, params=second.params)
        if first.op == "ts_delay" and first.args[0] == second:
            return make_call("ts_delta", second, params=first.params).negated
    return None


def _sort_operands(formula: Formula) -> Formula | None:
    op, args = formula.op, formula.args
    if op in _SWAPPED_COMPARISONS or (OPERATORS[op].commutative and _is_unsorted(*args)):
        return make_call(_SWAPPED_COMPARISONS.get(op, op), *args[::-1], params=formula.params)
    if op in _EVEN and (operand := _normalize_subtractions(args[0])) is not args[0]:
        return formula.replace_args([operand])
    return None


def _normalize_subtractions(formula: Formula) -> Formula:
    """Map `a - b` and `b - a` to one text wherever the swap only negates `formula`."""
    if " - " not in formula.text:
        return formula
    op, args = formula.op, formula.args
    if op == "sub" and _is_unsorted(*args):
        return make_call(op, *reversed(args))
    if op in _ODD:
        normalized = tuple(map(_normalize_subtractions, args))
        if any(new is not old for new, old in zip(normalized, args, strict=True)):
            return formula.replace_args(normalized)
    return formula


def _strip_positive_factor(formula: Formula) -> Formula | None:
    """Remove an outer positive constant factor."""
    if formula.op == "ts_sum":
        return make_call("ts_mean", *formula.args, params=formula.params)
    if formula.op in ("mul", "div") and (get_constant_value(formula.args[1]) or 0) > 0:
        return formula.args[0]
    return None


def _strip_increasing_transform(formula: Formula) -> Formula | None:
    """Remove an outer operation that preserves the order of any two values, and every NaN."""
    op, args = formula.op, formula.args
    if op == "ts_var":
        return make_call("ts_std", *args, params=formula.params)
    if (
        (op in ("add", "sub") and args[1].op == NUMBER)
        or (op == "signed_power" and float(formula.params[0]) > 0)
        or (op == "sqrt" and not infer_signs(args[0]).negative)
        or (op == "log" and infer_signs(args[0]) == POSITIVE)
    ):
        return args[0]
    return _strip_positive_factor(formula)


def _strip_rank_preserving_root(formula: Formula) -> Formula | None:
    """Remove or reduce the root, preserving or reversing each date's order of stocks."""
    op, args = formula.op, formula.args
    # The logarithm of a volume differs from the volume only in dropping its zeros.
    if op in _RANK_PRESERVING or (op == "log" and not infer_signs(args[0]).negative):
        return args[0]
    if op == "le":
        return make_call("lt", *reversed(args))
    if op == "sub" and args[0].op == NUMBER:
        return args[1]
    if op == "sub" and args[1].op == "cs_mean" and args[1].args[0] == args[0]:
        return args[0]
    if op == "mul" and args[0] == args[1]:
        return make_call("abs", args[0])
    if op == "div":
        numerator, denominator = args
        if denominator.op == "ts_delay" and denominator.args[0] == numerator:
            return make_call("ts_pct", numerator, params=denominator.params)
        if infer_signs(numerator) == infer_signs(denominator) == POSITIVE and _is_unsorted(*args):
            return make_call(op, denominator, numerator)
    return _strip_increasing_transform(formula)
