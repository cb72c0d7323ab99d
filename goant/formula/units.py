"""Dimensional analysis of formulas.

A formula must not add or compare incompatible units, and its value must be invariant when one
stock's prices are multiplied by k and its volume is divided by k: the level of an adjusted series
is arbitrary, and that of a forward-adjusted series depends on future data.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from goant.formula.operators import COMPARISONS, OPERATORS, Kind
from goant.formula.tree import FIELD, NUMBER, Formula, Literal
from goant.formula.vocabulary import MONEY, NONE, PRICE, SHARES, Unit


class Dimension(NamedTuple):
    """How a value transforms under that rescaling.

    Attributes:
        shift: The multiple of log(k) that is added to it, as in `log(close)`.
        negligible: Whether it is zero or an epsilon, which is compatible with any unit.
    """

    unit: Unit
    shift: float = 0
    negligible: bool = False

    @property
    def scale_free(self) -> bool:
        return self.unit.scale_free and not self.shift


_DIMENSIONLESS = Dimension(NONE)
_ZERO = Dimension(NONE, negligible=True)
MAX_EPSILON = 1e-9

SHIFT_EQUIVARIANT = (
    *("ts_delay", "ts_mean", "ts_min", "ts_max", "ts_median", "ts_quantile"),
    *("decay_linear", "ts_ema", "decay_exp", "ts_backfill"),
)
# The exponent of the operand's unit in the result. Adding a constant to the operand has no effect.
SHIFT_INVARIANT = {
    **dict.fromkeys(("ts_delta", "ts_std", "ts_mad", "ts_slope", "ts_resid"), 1),
    **dict.fromkeys(("ts_zscore", "ts_skew", "ts_kurt", "ts_rsquare"), 0),
    **dict.fromkeys(("ts_rank", "ts_argmax", "ts_argmin", "ts_idxmax", "ts_idxmin"), 0),
    "ts_var": 2,
}
PAIRED_POWERS = {"ts_cov": (1, 1), "ts_beta": (1, -1), "ts_corr": (0, 0)}
_POWERS = {
    **{"mul": (1, 1), "div": (1, -1), "abs": (1,), "sign": (0,), "sqrt": (0.5,), "ts_pct": (0,)},
    **dict.fromkeys(("rank", "zscore", "scale", "group_rank"), (0,)),
    **dict.fromkeys(("demean", "group_demean", "cs_mean", "group_mean"), (1,)),
}
_UNIT_DESCRIPTIONS = {
    NONE: "a dimensionless number",
    PRICE: "a price",
    SHARES: "a number of shares",
    MONEY: "money",
}
_LEVEL_DEPENDENCE = "depends on the level of a stock's adjusted prices, which is arbitrary"


def infer_unit(formula: Formula, fields: Mapping[str, Unit]) -> Unit | None:
    """Return the unit, or None if it is inconsistent. An unknown field is dimensionless."""
    result = _infer_dimension(formula, fields)
    return None if isinstance(result, str) or result.shift else result.unit


def find_unit_error(formula: Formula, fields: Mapping[str, Unit]) -> str | None:
    """Describe the unit rule that `formula` violates, or return None if it is valid."""
    result = _infer_dimension(formula, fields)
    if isinstance(result, str):
        return result
    if result.scale_free:
        return None
    return f"its value is {_describe_dimension(result)}, so it {_LEVEL_DEPENDENCE}"


def get_leaf_dimension(leaf: Formula, fields: Mapping[str, Unit]) -> Dimension:
    if leaf.op == FIELD:
        return Dimension(fields.get(str(leaf.params[0]), NONE))
    return _ZERO if float(leaf.params[0]) <= MAX_EPSILON else _DIMENSIONLESS


def _infer_dimension(formula: Formula, fields: Mapping[str, Unit]) -> Dimension | str:
    if formula.op in (FIELD, NUMBER):
        return get_leaf_dimension(formula, fields)
    operands = []
    for arg in formula.args:
        if isinstance(result := _infer_dimension(arg, fields), str):
            return result
        operands.append(result)
    result = combine_dimensions(formula.op, formula.params, tuple(operands))
    return f"{formula.text} {result}" if isinstance(result, str) else result


@lru_cache(maxsize=1 << 15)
def combine_dimensions(
    op: str, params: tuple[Literal, ...], operands: tuple[Dimension, ...]
) -> Dimension | str:
    """Return the dimension of an operator's result, or an error phrase without a subject."""
    op, first = OPERATORS[op].unit_rule or op, operands[0]
    if op in ("add", "sub", "min", "max", *COMPARISONS):
        return _unify_dimensions(op, *operands)
    if op in SHIFT_EQUIVARIANT or (op == "ts_mean_if" and not operands[1].shift):
        return first
    if op in ("neg", "ts_sum"):
        return first._replace(shift=first.shift * (-1 if op == "neg" else int(params[0])))
    if op in SHIFT_INVARIANT:
        return _multiply_dimensions(operands, (SHIFT_INVARIANT[op],))
    if op in PAIRED_POWERS:
        return _multiply_dimensions(operands, PAIRED_POWERS[op])
    if first.shift or (op != "where" and operands[-1].shift):
        return f"uses the logarithm of a price or of a volume, and so {_LEVEL_DEPENDENCE}"
    if op == "where":
        return _unify_dimensions(op, *operands[1:])
    if op == "power":
        dimensionless = first.unit == NONE and operands[1].unit == NONE
        return _DIMENSIONLESS if dimensionless else "requires a dimensionless base and exponent"
    if op == "log":
        return Dimension(NONE, first.unit.price - first.unit.shares)
    if OPERATORS[op].kind is Kind.CROSS_SECTION and not first.scale_free:
        return f"compares {_describe_dimension(first)} across stocks, and so {_LEVEL_DEPENDENCE}"
    if op in ("signed_power", "ts_product"):
        return _multiply_dimensions(operands, (float(params[0]),))
    return _multiply_dimensions(operands, _POWERS[op])


def _unify_dimensions(op: str, left: Dimension, right: Dimension) -> Dimension | str:
    unit = right.unit if left.negligible else left.unit
    additive = op in ("add", "sub")
    if not (right.negligible or right.unit == unit) or (not additive and left.shift != right.shift):
        verb = "adds" if additive else "chooses between" if op == "where" else "compares"
        return f"{verb} incompatible units: {' and '.join(map(_describe_dimension, (left, right)))}"
    if op in COMPARISONS:
        return _DIMENSIONLESS
    shift = left.shift + {"add": right.shift, "sub": -right.shift}.get(op, 0)
    return Dimension(unit, shift, left.negligible and right.negligible)


def _multiply_dimensions(operands: tuple[Dimension, ...], powers: tuple[float, ...]) -> Dimension:
    pairs = list(zip(operands, powers, strict=True))
    price = sum(operand.unit.price * power for operand, power in pairs)
    shares = sum(operand.unit.shares * power for operand, power in pairs)
    # Rounding makes three exponents of 1/3 sum to exactly 1.
    return Dimension(Unit(round(price, 9) + 0.0, round(shares, 9) + 0.0))


def _describe_dimension(dimension: Dimension) -> str:
    if dimension.shift:
        return "the logarithm of a price or of a volume"
    powers = zip(Unit._fields, dimension.unit, strict=True)
    factors = (name if power == 1 else f"{name}^{power:g}" for name, power in powers if power)
    return _UNIT_DESCRIPTIONS.get(dimension.unit, f"a quantity in {' * '.join(factors)}")
