"""AlphaGen's expressions, such as `Div(Mean($high,10d),Mul($close,Constant(2.0)))`.

The names are Qlib's, but `Rank`, `Med`, `Skew`, `Kurt`, `WMA` and `EMA` have other values.
"""

import math
from functools import partial

from goant.formula.dialects import composed
from goant.formula.dialects.composed import make_arithmetic, make_rolling
from goant.formula.dialects.dialect import BuildError, Dialect, Function, wrap_operator
from goant.formula.dialects.qlib import NATIVE_EQUIVALENTS
from goant.formula.operators import Param
from goant.formula.tree import Formula, make_call, make_field, make_number

_AS_IN_QLIB = (
    *("Abs", "Sign", "Log", "Greater", "Less", "Ref", "Delta", "Sum", "Mean", "Std", "Var"),
    *("Min", "Max", "Mad", "Cov", "Corr"),
)


def _read_constant(value: Formula) -> Formula:
    if value.fields:
        raise BuildError(f"Its argument must be a number; got {value.text}.")
    return value


def _make_cross_sectional_rank(operand: Formula) -> Formula:
    """Count from 0. The mean of `rank` over n stocks is (1 + 1 / n) / 2, which gives 1 / n."""
    rank = make_call("rank", operand)
    twice_mean = make_call("mul", make_number(2), make_call("cs_mean", rank))
    return make_call("sub", rank, make_call("sub", twice_mean, make_number(1)))


def _make_descending_rank(operand: Formula, window: int) -> Formula:
    return make_rolling("ts_rank", operand.negated, window)


def _make_lower_median(operand: Formula, window: int) -> Formula:
    if window % 2:
        return make_rolling("ts_median", operand, window)
    return make_call("ts_quantile", operand, params=(window, (window // 2 - 1) / (window - 1)))


def _make_biased_skewness(operand: Formula, window: int) -> Formula:
    factor = (window - 2) / math.sqrt(window * (window - 1))
    return make_call("mul", make_rolling("ts_skew", operand, window), _round_constant(factor))


def _make_biased_kurtosis(operand: Formula, w: int) -> Formula:
    """The mean fourth central moment over the squared sample variance, minus 3."""
    variance_ratio = ((w - 1) / w) ** 2
    slope = variance_ratio * (w - 2) * (w - 3) / (w * w - 1)
    offset = 3 - variance_ratio * 3 * (w - 1) / (w + 1)
    scaled = make_call("mul", make_rolling("ts_kurt", operand, w), _round_constant(slope))
    return make_call("sub", scaled, _round_constant(offset))


def _make_wma(operand: Formula, window: int) -> Formula:
    """The weights are 0 to w - 1, so the oldest bar has none."""
    return make_rolling("decay_linear", operand, window - 1)


def _round_constant(value: float) -> Formula:
    return make_number(composed.round_coefficient(value))


_WINDOW = (Param.WINDOW,)
_FUNCTIONS = {
    **{name: wrap_operator(NATIVE_EQUIVALENTS[name]) for name in _AS_IN_QLIB},
    **{
        name: Function(partial(make_arithmetic, name.lower()), 2)
        for name in ("Add", "Sub", "Mul", "Div")
    },
    "Constant": Function(_read_constant, 1),
    "Pow": Function(composed.make_power, 2),
    "CSRank": Function(_make_cross_sectional_rank, 1),
    "Rank": Function(_make_descending_rank, 1, _WINDOW),
    "Med": Function(_make_lower_median, 1, _WINDOW),
    "Skew": Function(_make_biased_skewness, 1, _WINDOW, min_window=3),
    "Kurt": Function(_make_biased_kurtosis, 1, _WINDOW, min_window=4),
    "WMA": Function(_make_wma, 1, _WINDOW, min_window=2),
    "EMA": wrap_operator("ts_ema"),
}

ALPHAGEN = Dialect(
    name="alphagen",
    functions={name: (function,) for name, function in _FUNCTIONS.items()},
    infix={**composed.FOREIGN_INFIX, "**": composed.POWER_INFIX},
    read_name=lambda name: make_field("open" if name == "open_" else name.removeprefix("$")),
    window_suffix="d",
)
