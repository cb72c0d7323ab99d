"""The notation of "101 Formulaic Alphas", and that of WorldQuant BRAIN."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from goant.formula.dialects import brain, composed
from goant.formula.dialects.composed import make_rolling
from goant.formula.dialects.dialect import Dialect, Function, Infix, wrap_operator
from goant.formula.dialects.extrema import ExtremumReader, define_fold
from goant.formula.signs import infer_signs
from goant.formula.tokens import Token, list_called_names
from goant.formula.tree import Formula, get_constant_value, make_call, make_field, make_number

_SAME_NAME = (
    *("abs", "sign", "log", "sqrt", "rank", "zscore", "group_rank", "ts_rank", "ts_corr"),
    *("ts_delay", "ts_delta", "ts_sum", "ts_mean", "ts_product", "ts_min", "ts_max"),
    *("ts_median", "ts_zscore", "ts_backfill"),
)
NATIVE_EQUIVALENTS = {
    **{op: op for op in _SAME_NAME},
    "normalize": "demean",
    "group_neutralize": "group_demean",
    "ts_std_dev": "ts_std",
    "ts_skewness": "ts_skew",
    "ts_kurtosis": "ts_kurt",
    "ts_arg_max": "ts_argmax",
    "ts_arg_min": "ts_argmin",
    "ts_decay_linear": "decay_linear",
    "ts_covariance": "ts_cov",
}
_PAPER_EQUIVALENTS = {
    **{name: f"ts_{name}" for name in ("delay", "delta", "sum", "mean", "product")},
    "stddev": "ts_std",
    "correlation": "ts_corr",
    "covariance": "ts_cov",
    "decay_linear": "decay_linear",
    "ts_argmax": "ts_idxmax",
    "ts_argmin": "ts_idxmin",
}
_PAPER_ONLY_NAMES = {*_PAPER_EQUIVALENTS, "indneutralize", "signedpower"}
_SHARED_NAMES = {"abs", "sign", "log", "rank", "scale", "min", "max", "ts_min", "ts_max", "ts_rank"}
_WITHOUT_EQUIVALENT = (
    *("bucket", "days_from_last_change", "densify", "group_backfill", "group_scale", "hump"),
    *("is_nan", "kth_element", "last_diff_value", "quantile", "ts_count_nans", "ts_quantile"),
    *("ts_step", "vec_avg", "vec_sum"),
)
_CONSTANTS = {"true": make_number(1), "false": make_number(0), "nan": composed.NAN}
_AVERAGE_VOLUME = re.compile(r"adv([1-9][0-9]{0,3})", re.IGNORECASE)
_INDUSTRY_PREFIX = re.compile(r"^IndClass\.", re.IGNORECASE)


def _read_name(name: str) -> Formula:
    if average := _AVERAGE_VOLUME.fullmatch(name):
        # In shares, since the alphas compare it with `volume`.
        return make_rolling("ts_mean", make_field("volume"), int(average[1]))
    return _CONSTANTS.get(name.lower()) or make_field(_INDUSTRY_PREFIX.sub("", name))


def _create_overloads(
    tokens: Sequence[Token], notes: list[str]
) -> Mapping[str, tuple[Function, ...]]:
    """Read `min(x, 5)` as the paper does, unless the formula can only be BRAIN's."""
    names = list_called_names(tokens)
    has_assignment = any(token[:2] == ("symbol", "=") for token in tokens)
    has_brain_syntax = has_assignment or bool(names & WORLDQUANT.functions.keys() - _SHARED_NAMES)
    if has_brain_syntax and not names & _PAPER_ONLY_NAMES:
        return {}
    return ExtremumReader(notes).define_overloads()


def _make_signed_power(base: Formula, exponent: Formula) -> Formula:
    if (value := get_constant_value(exponent)) is not None:
        return make_call("signed_power", base, params=(value + 0.0,))
    if not infer_signs(base).negative:
        return make_call("power", base, exponent)
    magnitude = make_call("power", make_call("abs", base), exponent)
    return make_call("mul", make_call("sign", base), magnitude)


_FUNCTIONS = {
    **{name: wrap_operator(op) for name, op in (NATIVE_EQUIVALENTS | _PAPER_EQUIVALENTS).items()},
    **{op: define_fold(op) for op in ("min", "max")},
    **dict.fromkeys(("signed_power", "signedpower"), Function(_make_signed_power, 2)),
    "divide": wrap_operator("div"),
    "reverse": wrap_operator("neg"),
    "power": Function(composed.make_power, 2),
    "inverse": Function(partial(make_call, "div", make_number(1)), 1),
    "if_else": Function(composed.make_conditional, 3),
    "and": Function(composed.make_and, 2),
    "or": Function(composed.make_or, 2),
    "not": Function(composed.make_not, 1),
}

WORLDQUANT = Dialect(
    name="worldquant",
    functions={name: (function,) for name, function in _FUNCTIONS.items()} | brain.FUNCTIONS,
    infix={
        **composed.FOREIGN_INFIX,
        "||": Infix(0.3, composed.make_or),
        "&&": Infix(0.6, composed.make_and),
        "^": composed.POWER_INFIX,
    },
    read_name=_read_name,
    unsupported={
        **dict.fromkeys(_WITHOUT_EQUIVALENT, "It has no equivalent among GoAnt's operators."),
        "=": "Write == to compare, or use the gtja dialect.",
    },
    conditional=composed.make_conditional,
    floors_windows=True,
    has_variables=True,
    create_overloads=_create_overloads,
)
