"""Decides whether a formula's cross-sectional ranks depend on the unit of any field.

A change of unit multiplies a field by a positive factor k, the same for every stock and date.
The bar's prices share one factor, `returns` has none, and every other field has its own. The
analysis infers, from the leaves up, how each node responds to those factors. It never accepts a
formula that depends on a unit, but may reject one whose dependence cancels algebraically.

`goant.formula.units` checks a different rescaling: that of one stock's adjusted prices.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from goant.formula.dialects.composed import evaluate_constant
from goant.formula.frequency import get_kind
from goant.formula.memo import memoize_by_text
from goant.formula.operators import COMPARISONS, OPERATORS, Kind
from goant.formula.signs import POSITIVE, infer_signs
from goant.formula.tree import FIELD, Formula
from goant.formula.units import MAX_EPSILON, PAIRED_POWERS, SHIFT_EQUIVARIANT, SHIFT_INVARIANT
from goant.formula.vocabulary import MINUTE

# A sparse vector with one coefficient per factor k, sorted by the factor's name.
type _Vector = tuple[tuple[str, float], ...]


class _Form(IntEnum):
    """How a value v changes. Each form is a special case of the next, given equal exponents."""

    PROPORTIONAL = 0  # to k ** exponents * v
    LOGARITHMIC = 1  # to v + shift * log(k)
    AFFINE = 2  # to k ** exponents * v + an unknown constant
    MONOTONE = 3  # to an unknown increasing function of v


class _Response(NamedTuple):
    form: _Form
    exponents: _Vector = ()
    shift: _Vector = ()


_INVARIANT = _Response(_Form.PROPORTIONAL)
_MONOTONE = _Response(_Form.MONOTONE)

_PRICE_FACTOR = ""
_UNITLESS = ("returns", MINUTE)
_QUOTED_PRICES = frozenset({"open", "high", "low", "close", "vwap", "microprice"})
# A higher power of a quantity leaves the range of float32 in some units: 1e10 ** 4 overflows.
# A price counts half, since it has fewer digits than a volume or an amount.
_MAX_DEGREE = 3

_ORDER_STATISTICS = frozenset(
    {"rank", "group_rank", "ts_rank", "ts_argmax", "ts_argmin", "ts_idxmax", "ts_idxmin"}
)
_SELECTIONS = frozenset({"ts_delay", "ts_min", "ts_max", "ts_backfill"})
_AVERAGES = frozenset({*SHIFT_EQUIVARIANT, "cs_mean", "group_mean", "ts_mean_if"})
# The exponent of each operand's factor in the result, for operators that ignore added constants.
_CENTERED_POWERS: dict[str, tuple[float, ...]] = {
    **{op: (power,) for op, power in SHIFT_INVARIANT.items()},
    **PAIRED_POWERS,
    **{"zscore": (0,), "demean": (1,), "group_demean": (1,)},
}
# The same, for operators that require proportional operands.
_PROPORTIONAL_POWERS: dict[str, tuple[float, ...]] = {
    **{"mul": (1, 1), "div": (1, -1), "abs": (1,), "sqrt": (0.5,)},
    **dict.fromkeys(("sign", "scale", "ts_pct"), (0,)),
}


def is_unit_invariant(formula: Formula) -> bool:
    """Return whether no change of a field's unit can change any date's order of stocks.

    `ts_corr(close, volume, 10)` and `log(amount)` are invariant. `max(turnover, rank(returns))`
    is not: it depends on whether turnover is a fraction or a percentage.
    """
    return _infer_response(formula) is not None


def describe_unit_dependence(formula: Formula) -> str | None:
    """Name an innermost subtree that is not unit invariant, or return None if `formula` is."""
    if is_unit_invariant(formula):
        return None
    fields = " or ".join(name for name in formula.fields if name not in _UNITLESS)
    description = f"{formula.text} depends on the unit of {fields}"
    return next(filter(None, map(describe_unit_dependence, formula.args)), description)


@memoize_by_text
def _infer_response(formula: Formula) -> _Response | None:
    """Return None unless the node's order and its NaN cells are the same in every unit."""
    if get_kind(formula) is not Kind.REDUCER:
        return _infer_from_operands(formula, _infer_response)
    # Intraday data is another source, so only its prices share the daily fields' unit.
    response = _infer_intraday_response(formula)
    return response and response._replace(
        exponents=_rename_factors(response.exponents), shift=_rename_factors(response.shift)
    )


@memoize_by_text
def _infer_intraday_response(formula: Formula) -> _Response | None:
    return _infer_from_operands(formula, _infer_intraday_response)


def _rename_factors(vector: _Vector) -> _Vector:
    return tuple((name if name == _PRICE_FACTOR else f"\0{name}", power) for name, power in vector)


def _infer_from_operands(
    formula: Formula, infer_operand: Callable[[Formula], _Response | None]
) -> _Response | None:
    if formula.op == FIELD:
        name = str(formula.params[0])
        factor = _PRICE_FACTOR if name in _QUOTED_PRICES else name
        return _INVARIANT if name in _UNITLESS else _Response(_Form.PROPORTIONAL, ((factor, 1),))
    operands = []
    for arg in formula.args:
        if (operand := infer_operand(arg)) is None:
            return None
        operands.append(operand)
    if all(operand == _INVARIANT for operand in operands):
        return _INVARIANT
    response = _apply_operator(formula, operands)
    return response if response and _compute_degree(response.exponents) <= _MAX_DEGREE else None


def _apply_operator(node: Formula, operands: list[_Response]) -> _Response | None:
    op, first = OPERATORS[node.op].unit_rule or node.op, operands[0]
    form = max(operand.form for operand in operands)
    if op in _ORDER_STATISTICS:
        return _INVARIANT
    if op in _SELECTIONS:
        return first
    if op == "neg":
        return _multiply_by_constant(first, -1)
    if op == "ts_sum":
        return _multiply_by_constant(first, node.window) if form <= _Form.AFFINE else None
    if op in _AVERAGES:
        has_invariant_condition = all(other.form is _Form.PROPORTIONAL for other in operands[1:])
        return first if form <= _Form.AFFINE and has_invariant_condition else None
    if op in _CENTERED_POWERS:
        return _multiply_responses(operands, _CENTERED_POWERS[op]) if form <= _Form.AFFINE else None
    if op in ("add", "sub"):
        return _add_responses(node, *operands)
    if op in ("min", "max", "where", *COMPARISONS):
        return _choose_response(node, operands)
    if form is _Form.PROPORTIONAL:
        return _apply_to_proportional(node, operands)
    return _apply_monotone_function(node, operands)


def _apply_to_proportional(node: Formula, operands: list[_Response]) -> _Response | None:
    op = OPERATORS[node.op].unit_rule or node.op
    if op == "log":
        return _Response(_Form.LOGARITHMIC, shift=operands[0].exponents)
    if op in ("signed_power", "ts_product"):
        return _multiply_responses(operands, (float(node.params[0]),))
    if op == "power":
        exponent = evaluate_constant(node.args[1])
        return None if exponent is None else _multiply_responses(operands, (exponent, 0))
    powers = _PROPORTIONAL_POWERS.get(op)
    return None if powers is None else _multiply_responses(operands, powers)


def _apply_monotone_function(node: Formula, operands: list[_Response]) -> _Response | None:
    """Handle the operators that are strictly monotone in their only variable operand."""
    op, args = node.op, node.args
    if op in ("mul", "div"):
        left, right = map(evaluate_constant, args)
        if right:
            return _multiply_by_constant(operands[0], right if op == "mul" else 1 / right)
        if left and op == "mul":
            return _multiply_by_constant(operands[1], left)
        return _MONOTONE if left and infer_signs(args[1]) == POSITIVE else None
    is_monotone = (
        (op == "signed_power" and float(node.params[0]) > 0)
        or (op == "sqrt" and not infer_signs(args[0]).negative)
        or (op == "log" and infer_signs(args[0]) == POSITIVE)
    )
    return _MONOTONE if is_monotone else None


def _add_responses(node: Formula, left: _Response, right: _Response) -> _Response | None:
    if node.op == "sub":
        right = _multiply_by_constant(right, -1)
    for arg, other in zip(node.args, (right, left), strict=True):
        if _is_negligible(arg):
            return other
        is_shifted_only = other.form is _Form.LOGARITHMIC
        if evaluate_constant(arg) is not None and not is_shifted_only:
            return other._replace(form=max(other.form, _Form.AFFINE))
    form = max(left.form, right.form)
    if form is _Form.MONOTONE or left.exponents != right.exponents:
        return None
    if form is not _Form.LOGARITHMIC:
        return _Response(form, left.exponents)
    shift = _combine_vectors([(left.shift, 1), (right.shift, 1)])
    return _Response(form, shift=shift) if shift else _INVARIANT


def _choose_response(node: Formula, operands: list[_Response]) -> _Response | None:
    """Require that the last two operands, which are compared or chosen from, respond alike."""
    if node.op == "where" and operands[0].form is not _Form.PROPORTIONAL:
        return None
    left, right = operands[-2:]
    is_proportional = left.form is right.form is _Form.PROPORTIONAL
    if is_proportional and _is_negligible(node.args[-2]):
        left = right
    elif is_proportional and _is_negligible(node.args[-1]):
        right = left
    if left != right or left.form > _Form.LOGARITHMIC:
        return None
    return _INVARIANT if node.op in COMPARISONS else left


def _is_negligible(formula: Formula) -> bool:
    value = evaluate_constant(formula)
    return value is not None and abs(value) <= MAX_EPSILON


def _multiply_by_constant(response: _Response, constant: float) -> _Response:
    return response._replace(shift=_combine_vectors([(response.shift, constant)]))


def _multiply_responses(operands: list[_Response], powers: tuple[float, ...]) -> _Response:
    terms = zip((operand.exponents for operand in operands), powers, strict=True)
    return _Response(_Form.PROPORTIONAL, _combine_vectors(terms))


def _combine_vectors(terms: Iterable[tuple[_Vector, float]]) -> _Vector:
    """Return the linear combination of (vector, weight) pairs."""
    totals: dict[str, float] = defaultdict(float)
    for vector, weight in terms:
        for factor, coefficient in vector:
            totals[factor] += coefficient * weight
    rounded = ((factor, round(total, 9)) for factor, total in sorted(totals.items()))
    return tuple(item for item in rounded if item[1])


def _compute_degree(exponents: _Vector) -> float:
    """Return the total power of the numerator or of the denominator, whichever is higher."""
    powers = [power / 2 if factor == _PRICE_FACTOR else power for factor, power in exponents]
    return max(sum(p for p in powers if p > 0), -sum(p for p in powers if p < 0))
