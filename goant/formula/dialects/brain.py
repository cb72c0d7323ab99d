"""The operators of WorldQuant BRAIN that take options or are composed of several of GoAnt's."""

from functools import partial

from goant.formula.dialects import composed
from goant.formula.dialects.composed import NAN, make_arithmetic, make_rolling
from goant.formula.dialects.dialect import BuildError, Function, Option
from goant.formula.dialects.extrema import define_fold
from goant.formula.operators import MAX_WINDOW, Param
from goant.formula.tree import Formula, get_constant_value, make_call, make_number

# The group that contains every stock.
MARKET_GROUP = "market"
_MARKET_OPERATORS = {"group_rank": "rank", "group_demean": "demean", "group_mean": "cs_mean"}
_ZERO, _ONE = make_number(0), make_number(1)


def _apply_to_group(op: str, operand: Formula, group: str) -> Formula:
    if group.lower() == MARKET_GROUP:
        return make_call(_MARKET_OPERATORS[op], operand)
    return make_call(op, operand, params=(group,))


def _make_group_mean(operand: Formula, weight: Formula, group: str) -> Formula:
    make_mean = partial(_apply_to_group, "group_mean", group=group)
    if get_constant_value(weight):
        return make_mean(operand)
    # Adding 0 * x excludes the weights of the stocks whose operand is NaN.
    valid_weight = make_call("add", weight, make_call("mul", _ZERO, operand))
    return make_call("div", make_mean(make_call("mul", operand, weight)), make_mean(valid_weight))


def _make_group_std(operand: Formula, group: str) -> Formula:
    """Return the population standard deviation, as in BRAIN's examples."""
    deviation = _apply_to_group("group_demean", operand, group)
    square = make_call("signed_power", make_call("abs", deviation), params=(2.0,))
    return make_call("sqrt", _apply_to_group("group_mean", square, group))


def _make_group_zscore(operand: Formula, group: str) -> Formula:
    deviation = _apply_to_group("group_demean", operand, group)
    return make_call("div", deviation, _make_group_std(operand, group))


def _clip_values(operand: Formula, lower: Formula, upper: Formula) -> Formula:
    return make_call("min", make_call("max", operand, lower), upper)


def _make_winsorized(operand: Formula, std_count: float) -> Formula:
    if std_count <= 0:
        raise BuildError(f"std must be positive; got {std_count:g}.")
    mean = make_call("cs_mean", operand)
    radius = make_arithmetic("mul", make_number(std_count), _make_group_std(operand, MARKET_GROUP))
    return _clip_values(operand, make_call("sub", mean, radius), make_call("add", mean, radius))


def _make_normalized(operand: Formula, uses_std: float, limit: float) -> Formula:
    if limit < 0:
        raise BuildError(f"limit must not be negative; got {limit:g}.")
    result = make_call("zscore" if uses_std else "demean", operand)
    return _clip_values(result, make_number(-limit), make_number(limit)) if limit else result


def _make_scaled(operand: Formula, total: Formula) -> Formula:
    return make_arithmetic("mul", total, make_call("scale", operand))


def _add_constant(formula: Formula, constant: float) -> Formula:
    return make_call("add", formula, make_number(constant)) if constant else formula


def _make_window_rank(operand: Formula, window: int, constant: float) -> Formula:
    return _add_constant(make_rolling("ts_rank", operand, window), constant)


def _make_min_max_scaled(operand: Formula, window: int, constant: float) -> Formula:
    minimum, maximum = (make_rolling(op, operand, window) for op in ("ts_min", "ts_max"))
    offset, extent = (make_call("sub", x, minimum) for x in (operand, maximum))
    return _add_constant(make_call("div", offset, extent), constant)


def _make_regression(y: Formula, x: Formula, window: int, lag: float, rettype: float) -> Formula:
    if not (lag.is_integer() and 0 <= lag <= MAX_WINDOW):
        raise BuildError(f"lag must be a whole number from 0 to {MAX_WINDOW:,}; got {lag:g}.")
    x = make_rolling("ts_delay", x, int(lag)) if lag else x
    beta, correlation = (make_call(op, y, x, params=(window,)) for op in ("ts_beta", "ts_corr"))
    y_mean, x_mean = (make_rolling("ts_mean", operand, window) for operand in (y, x))
    residual = composed.make_residual(y, x, window)
    results: dict[float, Formula] = {
        0: residual,
        1: make_call("sub", y_mean, make_call("mul", beta, x_mean)),
        2: beta,
        3: make_call("sub", y, residual),
        6: composed.make_power(correlation, make_number(2)),
    }
    if rettype not in results:
        raise BuildError(f"rettype must be 0, 1, 2, 3 or 6; got {rettype:g}.")
    return results[rettype]


def _make_held(trigger: Formula, value: Formula, exit_trigger: Formula) -> Formula:
    """Hold the value of the last bar with `trigger` > 0, until one with `exit_trigger` > 0."""
    held = make_rolling("ts_backfill", make_call("where", trigger, value, NAN), MAX_WINDOW)
    if (constant := get_constant_value(exit_trigger)) is not None and constant <= 0:
        return held
    events = make_call("where", exit_trigger, _ZERO, make_call("where", trigger, _ONE, NAN))
    return make_call("where", make_rolling("ts_backfill", events, MAX_WINDOW), held, NAN)


_WINDOW, _GROUP = (Param.WINDOW,), (Param.GROUP,)
_CONSTANT = (Option("constant", 0.0),)
_NO_FILTER = Option("filter", 0.0, is_supported=False)

FUNCTIONS: dict[str, tuple[Function, ...]] = {
    "add": (define_fold("add", _NO_FILTER),),
    "subtract": (define_fold("sub", _NO_FILTER),),
    "multiply": (define_fold("mul", _NO_FILTER),),
    # `rate` only trades the precision of BRAIN's sort for speed.
    "rank": (Function(lambda x, rate: make_call("rank", x), 1, options=(Option("rate", 2.0),)),),
    "scale": (
        Function(
            lambda x, total: _make_scaled(x, make_number(total)),
            1,
            options=(
                Option("scale", 1.0),
                *(Option(name, 1.0, is_supported=False) for name in ("longscale", "shortscale")),
            ),
        ),
    ),
    "normalize": (
        Function(_make_normalized, 1, options=(Option("useStd", 0.0), Option("limit", 0.0))),
    ),
    "winsorize": (Function(_make_winsorized, 1, options=(Option("std", 4.0),)),),
    "group_rank": (Function(partial(_apply_to_group, "group_rank"), 1, _GROUP),),
    **dict.fromkeys(
        ("group_neutralize", "indneutralize"),
        (Function(partial(_apply_to_group, "group_demean"), 1, _GROUP),),
    ),
    "group_mean": (Function(_make_group_mean, 2, _GROUP),),
    "group_zscore": (Function(_make_group_zscore, 1, _GROUP),),
    "ts_rank": (Function(_make_window_rank, 1, _WINDOW, options=_CONSTANT),),
    "ts_scale": (Function(_make_min_max_scaled, 1, _WINDOW, options=_CONSTANT),),
    "ts_av_diff": (Function(composed.make_mean_deviation, 1, _WINDOW),),
    # `dense` only affects a window with a gap, which is NaN here.
    "ts_decay_linear": (
        Function(
            lambda x, window, dense: make_rolling("decay_linear", x, window),
            1,
            _WINDOW,
            options=(Option("dense", 0.0),),
        ),
    ),
    "ts_backfill": (
        Function(
            partial(make_rolling, "ts_backfill"),
            1,
            _WINDOW,
            options=(Option("k", 1.0, False), Option("ignore", "NAN", False)),
        ),
    ),
    "ts_regression": (
        Function(_make_regression, 2, _WINDOW, 2, (Option("lag", 0.0), Option("rettype", 0.0))),
    ),
    "trade_when": (Function(_make_held, 3),),
}
