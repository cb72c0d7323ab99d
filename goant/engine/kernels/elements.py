"""Element-wise operators. One flat loop handles panels of any width."""

import operator
from collections.abc import Callable
from math import inf, nan

from goant.engine.kernels.exponents import compute_exp, compute_log
from goant.engine.kernels.lanes import (
    FLOAT32,
    FLOAT64,
    WIDTH,
    Value,
    make_filled,
    round_for_storage,
    where,
)
from goant.engine.kernels.tracing import Kernel, TracedArray, build_kernel, loop
from goant.market.panel import Grid

Rule = Callable[..., Value]


def _build_elementwise_kernel(name: str, rule: Rule) -> Kernel:
    """Build `kernel(out, *operands, *params)`. A constant operand has `WIDTH` equal elements."""

    def trace_kernel(out: TracedArray, *arguments: TracedArray | Value) -> None:
        with loop(0, out.size, WIDTH) as cell:
            operands = (
                x.load_lanes(cell * x.size.equals(out.size)) if isinstance(x, TracedArray) else x
                for x in arguments
            )
            out.store_lanes(cell, round_for_storage(rule(*operands)))

    return build_kernel(name, trace_kernel)


def _propagate_nan(rule: Rule) -> Rule:
    return lambda a, b: where(a.is_nan() | b.is_nan(), nan, rule(a, b).to(FLOAT32))


def _compute_sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def _raise_magnitude(x: Value, power: Value) -> Value:
    magnitude = compute_exp(compute_log(abs(x).to(FLOAT64)) * power).to(FLOAT32)
    return where(x.equals(0), where(power < 0, nan, power.equals(0).to(FLOAT32)), magnitude)


def _compute_power(x: Value, power: Value) -> Value:
    parity = power - (power * 0.5).floor() * 2
    is_odd = parity.equals(1) & power.equals(power.floor())
    sign = where(parity.equals(0), 1, where(is_odd, -1, nan))
    return _raise_magnitude(x, power) * where(x < 0, sign, 1)


def _compute_relative_change(current: Value, previous: Value) -> Value:
    """Subtract first to preserve a small change's precision, unless the difference overflows."""
    overflows = abs(current - previous).equals(inf)
    return where(overflows, current, current - previous) / previous - overflows.to(FLOAT32)


_RULES: dict[str, Rule] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: _propagate_nan(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "div": operator.truediv,
    "where": lambda condition, a, b: where(condition > 0, a, where(condition <= 0, b, nan)),
    "abs": abs,
    "sign": _compute_sign,
    "log": lambda x: where(x > 0, compute_log(x.to(FLOAT64)).to(FLOAT32), nan),
    "sqrt": Value.sqrt,
    "power": _propagate_nan(_compute_power),
    "min": _propagate_nan(lambda a, b: where(a < b, a, b)),
    "max": _propagate_nan(lambda a, b: where(a > b, a, b)),
    "ts_delta": operator.sub,
    "ts_pct": _compute_relative_change,
}

_GENERAL_POWER_KERNEL = _build_elementwise_kernel(
    "signed_power", lambda x, power: _compute_sign(x) * _raise_magnitude(x, power)
)
_SPECIAL_POWER_KERNELS = {
    2.0: _build_elementwise_kernel("signed_square", lambda x: x * abs(x)),
    0.5: _build_elementwise_kernel("signed_root", lambda x: _compute_sign(x) * abs(x).sqrt()),
}


def _apply_signed_power(out: Grid, x: Grid, power: float) -> None:
    if power in _SPECIAL_POWER_KERNELS:
        _SPECIAL_POWER_KERNELS[power](out, x)
    else:
        _GENERAL_POWER_KERNEL(out, x, power)


def _trace_nan_fill(out: TracedArray) -> None:
    with loop(0, out.size, WIDTH) as cell:
        out.store_lanes(cell, make_filled(nan, FLOAT32))


FILL_NAN_KERNEL = build_kernel("fill_nan", _trace_nan_fill)
KERNELS: dict[str, Kernel] = {
    "signed_power": _apply_signed_power,
    **{name: _build_elementwise_kernel(name, rule) for name, rule in _RULES.items()},
}
