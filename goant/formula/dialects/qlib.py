"""Qlib's expressions, such as `Mean($close, 5) / $close`."""

from functools import partial, reduce

from goant.formula.dialects import composed
from goant.formula.dialects.composed import make_rolling
from goant.formula.dialects.dialect import BuildError, Dialect, Function, Infix, wrap_operator
from goant.formula.operators import MAX_WINDOW, Param
from goant.formula.tree import Formula, make_call, make_field, make_number

_SAME_NAME_WINDOWS = (
    *("Delta", "Sum", "Mean", "Min", "Max", "Quantile", "Var", "Std", "Mad", "Skew", "Kurt"),
    *("Rank", "IdxMax", "IdxMin", "Slope", "Rsquare", "Cov", "Corr"),
)
NATIVE_EQUIVALENTS = {
    **{name: name.lower() for name in ("Abs", "Sign", "Log")},
    **{name: f"ts_{name.lower()}" for name in _SAME_NAME_WINDOWS},
    "Greater": "max",
    "Less": "min",
    "Ref": "ts_delay",
    "Med": "ts_median",
    "Resi": "ts_resid",
}
_INFIX_FUNCTIONS = ("add", "sub", "mul", "div", "lt", "le", "gt", "ge")

# Each block of w bars has about 86% of the remaining weight, so six blocks omit under 0.001%.
_EMA_BLOCKS = 6


def _make_wma(operand: Formula, window: int) -> Formula:
    """Qlib divides its weighted mean by the window once more."""
    return make_call("div", make_rolling("decay_linear", operand, window), make_number(window))


def _make_ema(operand: Formula, window: int) -> Formula:
    """Approximate Qlib's unbounded EMA by a weighted sum of delayed `ts_ema` windows."""
    if window * _EMA_BLOCKS > MAX_WINDOW:
        raise BuildError(f"w must be at most {MAX_WINDOW // _EMA_BLOCKS:,}; got {window}.")
    if window == 1:
        return operand
    newest = make_rolling("ts_ema", operand, window)
    weights = [(1 - 2 / (window + 1)) ** (window * age) for age in range(_EMA_BLOCKS)]
    delayed = [make_rolling("ts_delay", newest, window * age) for age in range(1, _EMA_BLOCKS)]
    coefficients = [
        make_number(composed.round_coefficient(weight / sum(weights))) for weight in weights
    ]
    terms = map(partial(make_call, "mul"), coefficients, [newest, *delayed], strict=True)
    return reduce(partial(make_call, "add"), terms)


_FUNCTIONS = {
    **{name: wrap_operator(op) for name, op in NATIVE_EQUIVALENTS.items()},
    **{op.capitalize(): wrap_operator(op) for op in _INFIX_FUNCTIONS},
    "Eq": Function(composed.make_equal, 2),
    "Ne": Function(composed.make_not_equal, 2),
    "And": Function(composed.make_and, 2),
    "Or": Function(composed.make_or, 2),
    "Not": Function(composed.make_not, 1),
    "If": Function(composed.make_conditional, 3),
    "Power": Function(composed.make_power, 2),
    "WMA": Function(_make_wma, 1, (Param.WINDOW,)),
    "EMA": Function(_make_ema, 1, (Param.WINDOW,)),
}

QLIB = Dialect(
    name="qlib",
    functions={name: (function,) for name, function in _FUNCTIONS.items()},
    # Qlib evaluates Python, where & and | bind tighter than comparisons and looser than sums.
    infix={
        **composed.FOREIGN_INFIX,
        "|": Infix(1.3, composed.make_or),
        "&": Infix(1.6, composed.make_and),
        "**": composed.POWER_INFIX,
    },
    read_name=lambda name: make_field(name.removeprefix("$")),
    unsupported={
        "Count": "A window that contains NaN is NaN in GoAnt, so the count is always w.",
        **dict.fromkeys(("Mask", "ChangeInstrument"), "Add that instrument's data as a column."),
        **dict.fromkeys(("P", "PRef", "$"), "Add the point-in-time series as a column."),
        "TResample": "Resample the data before reading it.",
    },
)
