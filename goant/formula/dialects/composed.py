"""Operators of other dialects, composed from GoAnt's operators."""

import math
import operator
from functools import partial

from goant.formula.dialects.dialect import SHARED_INFIX, Infix
from goant.formula.operators import OPERATORS
from goant.formula.signs import infer_signs, is_indicator
from goant.formula.tree import Formula, get_constant_value, make_call, make_number

_ZERO = make_number(0)
NAN = make_call("div", _ZERO, _ZERO)
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda numerator, denominator: numerator / denominator if denominator else math.nan,
}


def evaluate_constant(formula: Formula) -> float | None:
    """Evaluate numbers joined by `+ - * /`. Return None if not constant or not finite."""
    if formula.op not in _ARITHMETIC:
        return get_constant_value(formula)
    left, right = map(evaluate_constant, formula.args)
    if left is None or right is None:
        return None
    value = _ARITHMETIC[formula.op](left, right)
    return value if math.isfinite(value) else None


def make_arithmetic(op: str, left: Formula, right: Formula) -> Formula:
    """Like `make_call`, but fold `1 - 0.3` to `0.7`, and `-1 * x` and `0 - x` to `-x`."""
    formula = make_call(op, left, right)
    values = get_constant_value(left), get_constant_value(right)
    if None not in values and (value := evaluate_constant(formula)) is not None:
        return make_number(float(f"{value:.15g}") if abs(value) < 1e15 else value)
    if op == "sub" and values[0] == 0:
        return right.negated
    for factor, other in zip(values, (right, left), strict=True):
        if op == "mul" and factor in (1, -1):
            return other if factor == 1 else other.negated
    return formula


def round_coefficient(value: float) -> float:
    """Keep the digits that float32 can distinguish."""
    return float(f"{value:.9g}")


def make_rolling(op: str, operand: Formula, window: int) -> Formula:
    return make_call(op, operand, params=(window,))


def make_mean_deviation(operand: Formula, window: int) -> Formula:
    return make_call("sub", operand, make_rolling("ts_mean", operand, window))


def make_residual(y: Formula, x: Formula, window: int) -> Formula:
    """Return the newest residual of the regression of `y` on `x` and a constant."""
    beta = make_call("ts_beta", y, x, params=(window,))
    explained = make_call("mul", beta, make_mean_deviation(x, window))
    return make_call("sub", make_mean_deviation(y, window), explained)


def make_indicator(value: Formula) -> Formula:
    """Return a formula that is 1 where `value` is non-zero, else 0."""
    return value if is_indicator(value) else make_call("gt", make_call("abs", value), _ZERO)


def make_conditional(condition: Formula, if_true: Formula, if_false: Formula) -> Formula:
    return make_call("where", make_indicator(condition), if_true, if_false)


def make_and(left: Formula, right: Formula) -> Formula:
    return make_call("min", make_indicator(left), make_indicator(right))


def make_or(left: Formula, right: Formula) -> Formula:
    return make_call("max", make_indicator(left), make_indicator(right))


def make_not(value: Formula) -> Formula:
    return make_call("le", make_indicator(value), _ZERO)


def make_equal(left: Formula, right: Formula) -> Formula:
    return make_and(make_call("le", left, right), make_call("ge", left, right))


def make_not_equal(left: Formula, right: Formula) -> Formula:
    return make_or(make_call("lt", left, right), make_call("gt", left, right))


def make_power(base: Formula, exponent: Formula) -> Formula:
    """Use `signed_power`, whose unit is known, if `exponent` is constant."""
    value = get_constant_value(exponent)
    if not value or abs(value) > 1e15:
        return make_call("power", base, exponent)
    if value == 0.5:
        return make_call("sqrt", base)
    if infer_signs(base).negative and not value.is_integer():
        # The square root is NaN where the base is negative.
        base, value = make_call("sqrt", base), 2 * value
    elif infer_signs(base).negative and value % 2 == 0:
        base = make_call("abs", base)
    return base if value == 1 else make_call("signed_power", base, params=(value,))


_COMPARISON_PRECEDENCE = OPERATORS["lt"].precedence

FOREIGN_INFIX = {
    **SHARED_INFIX,
    **{
        str(OPERATORS[op].symbol): Infix(OPERATORS[op].precedence, partial(make_arithmetic, op))
        for op in _ARITHMETIC
    },
    "==": Infix(_COMPARISON_PRECEDENCE, make_equal, chains=False),
    "!=": Infix(_COMPARISON_PRECEDENCE, make_not_equal, chains=False),
}
POWER_INFIX = Infix(OPERATORS["neg"].precedence + 1, make_power, chains=False)
