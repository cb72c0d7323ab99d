"""The equivalent of each operator in bottleneck, polars and falsealpha, where one exists."""

import operator
from collections.abc import Callable
from functools import partial

import bottleneck
import falsealpha
import numpy as np
import polars as pl

from goant.formula.operators import OPERATORS, Param
from goant.formula.tree import Formula, make_call, make_field
from goant.market.panel import Panel

FIELDS = ("returns", "close", "open")
QUANTILE, POWER = 0.8, 1.5

_FALSEALPHA = """
    neg abs log sign add sub mul div max min rank zscore demean scale ts_delay ts_delta ts_sum
    ts_mean ts_std ts_zscore ts_min ts_max ts_argmin ts_argmax ts_rank decay_linear ts_corr ts_cov
"""

_BOTTLENECK = {
    **{
        f"ts_{name}": getattr(bottleneck, f"move_{name}")
        for name in (
            "sum",
            "mean",
            "min",
            "max",
            "median",
            "var",
            "std",
            "argmin",
            "argmax",
            "rank",
        )
    },
    "ts_idxmax": bottleneck.move_argmax,
    "ts_idxmin": bottleneck.move_argmin,
}


def _compare_as_float(compare: Callable[..., pl.Expr], a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """Return 1 and 0 as GoAnt does, not a boolean mask. This is faster than `cast`."""
    return pl.when(compare(a, b)).then(pl.lit(1, pl.Float32)).otherwise(pl.lit(0, pl.Float32))


_POLARS: dict[str, Callable[..., pl.Expr]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{
        name: partial(_compare_as_float, getattr(operator, name))
        for name in ("lt", "le", "gt", "ge")
    },
    **{name: getattr(pl.Expr, name) for name in ("abs", "sign", "log", "sqrt")},
    **{
        f"ts_{name}": getattr(pl.Expr, f"rolling_{name}")
        for name in ("sum", "mean", "min", "max", "median", "var", "std", "skew", "rank")
    },
    "div": operator.truediv,
    "power": operator.pow,
    "min": pl.min_horizontal,
    "max": pl.max_horizontal,
    "where": lambda condition, a, b: pl.when(condition > 0).then(a).otherwise(b),
    "signed_power": lambda x, p: x.sign() * x.abs() ** p,
    "ts_delay": pl.Expr.shift,
    "ts_delta": pl.Expr.diff,
    "ts_pct": pl.Expr.pct_change,
    "ts_kurt": pl.Expr.rolling_kurtosis,
    "ts_quantile": lambda x, w, q: x.rolling_quantile(q, "linear", w),
    "ts_zscore": lambda x, w: (x - x.rolling_mean(w)) / x.rolling_std(w),
    "decay_linear": lambda x, w: x.rolling_mean(w, weights=list(range(1, w + 1))),
    "ts_ema": lambda x, w: x.ewm_mean(span=w),
    "ts_cov": lambda x, y, w: pl.rolling_cov(x, y, window_size=w),
    "ts_corr": lambda x, y, w: pl.rolling_corr(x, y, window_size=w),
    "ts_beta": lambda y, x, w: pl.rolling_cov(y, x, window_size=w) / x.rolling_var(w),
}


def build_example(name: str, window: int) -> Formula:
    literals = {
        Param.WINDOW: window,
        Param.QUANTILE: QUANTILE,
        Param.POWER: POWER,
        Param.DECAY: 0.9,
        Param.GROUP: "industry",
    }
    operands = map(
        make_field, {1: ["close"], 2: ["close", "open"], 3: FIELDS}[OPERATORS[name].arity]
    )
    return make_call(name, *operands, params=tuple(literals[p] for p in OPERATORS[name].params))


class Peers:
    def __init__(self, panel: Panel) -> None:
        fields = {name: panel.fields[name] for name in FIELDS}
        by_symbol = {name: np.ascontiguousarray(grid.T) for name, grid in fields.items()}
        self._falsealpha = falsealpha.Data(
            {name: grid.astype(np.float64) for name, grid in fields.items()}, panel.members
        )
        self._close = fields["close"]
        self._close_by_symbol = by_symbol["close"]
        # One series without `over(symbol)`: incorrect at symbol boundaries, but the fastest.
        self._frame = pl.DataFrame({name: grid.reshape(-1) for name, grid in by_symbol.items()})

    def build_jobs(self, formula: Formula) -> dict[str, Callable[[], object]]:
        name, jobs = formula.op, dict[str, Callable[[], object]]()
        if name in _FALSEALPHA.split():
            jobs["falsealpha"] = partial(falsealpha.evaluate, formula.text, self._falsealpha)
        if name in _BOTTLENECK:
            jobs["bottleneck"] = partial(_BOTTLENECK[name], self._close_by_symbol, formula.window)
        if name == "rank":
            jobs["bottleneck"] = partial(bottleneck.nanrankdata, self._close, axis=1)
        if name in _POLARS:
            columns = map(pl.col, formula.fields)
            jobs["polars"] = partial(self._frame.select, _POLARS[name](*columns, *formula.params))
        return jobs
