"""The notation of Guotai Junan Securities' 191 short-period alphas (2017)."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from goant.formula.dialects import composed
from goant.formula.dialects.composed import NAN, make_conditional, make_indicator, make_rolling
from goant.formula.dialects.dialect import BuildError, Dialect, Function, Infix, wrap_operator
from goant.formula.dialects.extrema import ExtremumReader, define_fold
from goant.formula.operators import MAX_WINDOW, Param
from goant.formula.tokens import Token
from goant.formula.tree import Formula, make_call, make_field, make_number

_NATIVE_EQUIVALENTS = {
    **{name: name for name in ("abs", "sign", "log", "sqrt", "rank")},
    **{name: f"ts_{name}" for name in ("delta", "sum", "mean", "std", "corr")},
    **{f"ts{name}": f"ts_{name}" for name in ("rank", "min", "max")},
    **dict.fromkeys(("coviance", "covariance"), "ts_cov"),
    "delat": "ts_delta",  # The report's misspelling.
    "ma": "ts_mean",
    "sumac": "ts_sum",
    "prod": "ts_product",
    "decaylinear": "decay_linear",
    "highday": "ts_argmax",
    "lowday": "ts_argmin",
}
_WMA_DECAY = 0.9
# `SMA` omits the bars that together have less than this fraction of the weight.
_SMA_TOLERANCE = 1e-6
# `SEQUENCE(n)` is this field, delayed by n. It must be consumed by a regression.
_SEQUENCE = make_field("SEQUENCE")

_OPEN, _HIGH, _LOW, _CLOSE = map(make_field, ("open", "high", "low", "close"))
_ZERO = make_number(0)
_subtract, _maximum = partial(make_call, "sub"), partial(make_call, "max")


def _make_previous(operand: Formula) -> Formula:
    return make_rolling("ts_delay", operand, 1)


def _make_opening_move(comparison: str, intraday_move: Formula) -> Formula:
    previous_open = _make_previous(_OPEN)
    move = _maximum(intraday_move, _subtract(_OPEN, previous_open))
    return make_conditional(make_call(comparison, _OPEN, previous_open), _ZERO, move)


def _make_true_range() -> Formula:
    high_gap, low_gap = (
        make_call("abs", _subtract(price, _make_previous(_CLOSE))) for price in (_HIGH, _LOW)
    )
    return _maximum(_maximum(_subtract(_HIGH, _LOW), high_gap), low_gap)


_NAMES = {
    "ret": make_field("returns"),
    "vol": make_field("volume"),
    "l": _LOW,
    "hgih": _HIGH,  # The report's misspelling, like BANCHMARK.
    **{
        f"{prefix}index{price}": make_field(f"benchmark_{price}")
        for prefix in ("banchmark", "benchmark")
        for price in ("open", "close")
    },
    "dtm": _make_opening_move("le", _subtract(_HIGH, _OPEN)),
    "dbm": _make_opening_move("ge", _subtract(_OPEN, _LOW)),
    "tr": _make_true_range(),
    "hd": _subtract(_HIGH, _make_previous(_HIGH)),
    "ld": _subtract(_make_previous(_LOW), _LOW),
    "sequence": _SEQUENCE,
}
_UNDEFINED_NAMES = {
    "self": "It is the factor's own previous value, and the report gives no initial one.",
    **dict.fromkeys(("mkt", "mke", "smb", "hml"), "It needs a regression on three factors."),
}


def _read_name(name: str) -> Formula:
    key = name.lower()
    if key in _UNDEFINED_NAMES:
        raise BuildError(_UNDEFINED_NAMES[key])
    return _NAMES.get(key) or make_field(key if name.isupper() else name)


def _make_sma(operand: Formula, n: Formula, m: Formula) -> Formula:
    """The recursion y = (m * x + (n - m) * previous y) / n, as a weighted mean."""
    period, weight = map(composed.evaluate_constant, (n, m))
    if period is None or weight is None or not 0 < weight <= period:
        raise BuildError(f"SMA(x, n, m) needs numbers with 0 < m <= n; got n={n} and m={m}.")
    if weight == period:
        return operand
    window = math.log(_SMA_TOLERANCE) / math.log1p(-max(weight / period, 1 / MAX_WINDOW))
    if window > MAX_WINDOW:
        raise BuildError(f"With n={n} and m={m}, its window exceeds {MAX_WINDOW:,} bars.")
    decay = composed.round_coefficient(1 - weight / period)
    return make_call("decay_exp", operand, params=(math.ceil(window), decay))


def _make_wma(operand: Formula, window: int) -> Formula:
    return make_call("decay_exp", operand, params=(window, _WMA_DECAY))


def _make_count(condition: Formula, window: int) -> Formula:
    return make_rolling("ts_sum", make_indicator(condition), window)


def _make_conditional_sum(operand: Formula, n: Formula, condition: Formula) -> Formula:
    window = composed.evaluate_constant(n)
    if window is None or not 1 <= window <= MAX_WINDOW:
        raise BuildError(f"SUMIF(x, n, condition) needs an n from 1 to {MAX_WINDOW:,}; got {n}.")
    return make_rolling("ts_sum", make_conditional(condition, operand, _ZERO), int(window))


def _make_filtered(operand: Formula, condition: Formula) -> Formula:
    return make_conditional(condition, operand, NAN)


def _is_filtered(formula: Formula) -> bool:
    return formula.op == "where" and formula.args[2] == NAN


def _get_sequence_length(formula: Formula) -> int | None:
    return formula.window if formula.op == "ts_delay" and formula.args[0] == _SEQUENCE else None


def _make_mean(operand: Formula, window: int) -> Formula:
    if _is_filtered(operand):
        return make_call("ts_mean_if", operand.args[1], operand.args[0], params=(window,))
    return make_rolling("ts_mean", operand, window)


def _make_beta(y: Formula, x: Formula, window: int) -> Formula:
    if x == _SEQUENCE or _get_sequence_length(x) == window:
        return make_rolling("ts_slope", y, window)
    if not (_is_filtered(y) or _is_filtered(x)):
        return make_call("ts_beta", y, x, params=(window,))
    is_selected = make_call("ge", make_call("abs", make_call("add", y, x)), _ZERO)

    def make_selected_mean(operand: Formula) -> Formula:
        return make_call("ts_mean_if", operand, is_selected, params=(window,))

    def make_covariance(a: Formula, b: Formula) -> Formula:
        product_of_means = make_call("mul", make_selected_mean(a), make_selected_mean(b))
        return _subtract(make_selected_mean(make_call("mul", a, b)), product_of_means)

    return make_call("div", make_covariance(y, x), make_covariance(x, x))


def _make_residual(y: Formula, x: Formula, window: int) -> Formula:
    if x == _SEQUENCE or _get_sequence_length(x) == window:
        return make_rolling("ts_resid", y, window)
    if _is_filtered(y) or _is_filtered(x):
        raise BuildError("Only MEAN and REGBETA accept the result of FILTER.")
    return composed.make_residual(y, x, window)


def _define_regression(build: Callable[[Formula, Formula, int], Formula]) -> tuple[Function, ...]:
    def build_on_sequence(y: Formula, x: Formula) -> Formula:
        if (window := _get_sequence_length(x)) is None:
            raise BuildError("It needs a window, or SEQUENCE(n) as its second argument.")
        return build(y, x, window)

    return Function(build, 2, _WINDOW, min_window=2), Function(build_on_sequence, 2)


def _create_overloads(
    tokens: Sequence[Token], notes: list[str]
) -> Mapping[str, tuple[Function, ...]]:
    # A window is this notation's usual reading, so it gets no note.
    return ExtremumReader([]).define_overloads()


_WINDOW = (Param.WINDOW,)
_FUNCTIONS = {
    **{name: wrap_operator(op) for name, op in _NATIVE_EQUIVALENTS.items()},
    **{op: define_fold(op) for op in ("min", "max")},
    **dict.fromkeys(("sma", "smean"), Function(_make_sma, 3)),
    "mean": Function(_make_mean, 1, _WINDOW),
    "wma": Function(_make_wma, 1, _WINDOW),
    "count": Function(_make_count, 1, _WINDOW),
    "sumif": Function(_make_conditional_sum, 3),
    "filter": Function(_make_filtered, 2),
    "sequence": Function(partial(make_rolling, "ts_delay", _SEQUENCE), 0, _WINDOW, min_window=2),
}
_EQUALITY = composed.FOREIGN_INFIX["=="]

GTJA = Dialect(
    name="gtja",
    functions={
        **{name: (function,) for name, function in _FUNCTIONS.items()},
        "delay": (wrap_operator("ts_delay"), Function(_make_previous, 1)),
        "regbeta": _define_regression(_make_beta),
        "regresi": _define_regression(_make_residual),
    },
    infix={
        **composed.FOREIGN_INFIX,
        **{f".{symbol}": composed.FOREIGN_INFIX[symbol] for symbol in "*/"},
        **dict.fromkeys(("||", "|", "or"), Infix(0.3, composed.make_or)),
        **dict.fromkeys(("&&", "&", "and"), Infix(0.6, composed.make_and)),
        **dict.fromkeys(("^", ".^"), composed.POWER_INFIX),
        "=": _EQUALITY,
    },
    read_name=_read_name,
    conditional=make_conditional,
    floors_windows=True,
    placeholders={_SEQUENCE.text: "SEQUENCE(n) must be the second argument of REGBETA or REGRESI."},
    create_overloads=_create_overloads,
)
