"""Static inference of a formula's sign, and of the order of two formulas."""

from typing import NamedTuple

from goant.formula.memo import memoize_by_text
from goant.formula.operators import COMPARISONS
from goant.formula.tree import FIELD, NUMBER, Formula


class Signs(NamedTuple):
    """The signs that a value may take."""

    negative: bool
    zero: bool
    positive: bool

    @property
    def negated(self) -> Signs:
        return Signs(self.positive, self.zero, self.negative)


ANY_SIGN = Signs(True, True, True)
POSITIVE = Signs(False, False, True)
NON_NEGATIVE = Signs(False, True, True)
_ZERO = Signs(False, True, False)

_BAR_PRICES = frozenset({"open", "high", "low", "close", "vwap"})
_FIELD_SIGNS = {
    **dict.fromkeys(_BAR_PRICES, POSITIVE),
    **dict.fromkeys(("volume", "amount", "turnover"), NON_NEGATIVE),
}
_OPERATOR_SIGNS = {
    **dict.fromkeys(("rank", "group_rank", "ts_rank", "ts_idxmax", "ts_idxmin"), POSITIVE),
    **dict.fromkeys((*COMPARISONS, "abs", "sqrt", "ts_argmax", "ts_argmin"), NON_NEGATIVE),
    **dict.fromkeys(("ts_var", "ts_std", "ts_mad", "ts_rsquare"), NON_NEGATIVE),
}
# Their results lie between the window's minimum and maximum.
_WITHIN_WINDOW = frozenset(
    {"ts_mean", "ts_min", "ts_max", "ts_median", "ts_quantile", "decay_linear", "ts_ema"}
)
_SIGN_PRESERVING = (
    _WITHIN_WINDOW
    | {"ts_delay", "ts_sum", "sign", "signed_power", "scale"}
    | {"cs_mean", "group_mean", "ts_backfill", "ts_mean_if", "decay_exp"}
)


@memoize_by_text
def infer_signs(formula: Formula) -> Signs:
    op, args = formula.op, formula.args
    if op == FIELD:
        return _FIELD_SIGNS.get(str(formula.params[0]), ANY_SIGN)
    if op == NUMBER:
        return POSITIVE if formula.params[0] else _ZERO
    if op in _OPERATOR_SIGNS:
        return _OPERATOR_SIGNS[op]
    if op in _SIGN_PRESERVING:
        return infer_signs(args[0])
    if op == "neg":
        return infer_signs(args[0]).negated
    if op == "ts_product":
        return ANY_SIGN if infer_signs(args[0]).negative else NON_NEGATIVE
    if op in ("add", "sub", "mul", "div", "min", "max", "where"):
        return _infer_binary_signs(op, *args[-2:])
    return ANY_SIGN


def _infer_binary_signs(op: str, first: Formula, second: Formula) -> Signs:
    left, right = infer_signs(first), infer_signs(second)
    if op == "sub":
        if is_at_most(second, first):
            return NON_NEGATIVE
        return NON_NEGATIVE.negated if is_at_most(first, second) else ANY_SIGN
    if op in ("mul", "div"):
        return Signs(
            (left.negative and right.positive) or (left.positive and right.negative),
            left.zero or (right.zero and op == "mul"),
            (left.positive and right.positive) or (left.negative and right.negative),
        )
    negative, positive = left.negative or right.negative, left.positive or right.positive
    if op == "add":
        return Signs(negative, (negative and positive) or (left.zero and right.zero), positive)
    if op == "max":
        negative = left.negative and right.negative
    if op == "min":
        positive = left.positive and right.positive
    return Signs(negative, left.zero or right.zero, positive)


def is_indicator(formula: Formula) -> bool:
    """Return whether every value of `formula` is 0 or 1."""
    if formula.op in ("mul", "min", "max", "ts_delay", "ts_min", "ts_max"):
        return all(map(is_indicator, formula.args))
    return formula.op in COMPARISONS


def is_at_most(lower: Formula, upper: Formula) -> bool:
    """Return whether `lower <= upper` provably holds wherever both are defined."""
    if lower.text == upper.text or not (infer_signs(lower).positive or infer_signs(upper).negative):
        return True
    if lower.text in _BAR_PRICES and upper.text in _BAR_PRICES:
        return lower.text == "low" or upper.text == "high"
    if lower.op in ("min", "ts_min") and any(is_at_most(arg, upper) for arg in lower.args):
        return True
    if upper.op in ("max", "ts_max") and any(is_at_most(lower, arg) for arg in upper.args):
        return True
    if upper.op == "abs" and upper.args[0].text == lower.text:
        return True
    if lower.op in _WITHIN_WINDOW and upper.op in _WITHIN_WINDOW:
        ordered = (
            (lower.op == upper.op and lower.params == upper.params)
            or (lower.op == "ts_min" and lower.window >= upper.window)
            or (upper.op == "ts_max" and upper.window >= lower.window)
        )
        return ordered and is_at_most(lower.args[0], upper.args[0])
    return False
