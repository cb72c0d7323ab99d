"""The operator table, which drives the parser, printer, grammar, kernels and documentation."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

MAX_WINDOW = 10_000
MAX_LENGTH = 20_000  # characters of a formula's text


class Kind(StrEnum):
    ELEMENT = "element"
    LAG = "lag"
    WINDOW = "window"
    ORDER = "order"
    WEIGHTED = "weighted"
    TREND = "trend"
    PAIRED = "paired"
    GAP_SKIPPING = "gap-skipping"
    CROSS_SECTION = "cross-section"
    REDUCER = "reducer"
    INTRADAY = "intraday"


class Param(StrEnum):
    """A literal that follows an operator's operands."""

    WINDOW = "w"
    QUANTILE = "q"
    POWER = "p"
    DECAY = "decay"
    MINUTES = "minutes"
    START = "start"
    END = "end"
    GROUP = "group"


@dataclass(frozen=True, slots=True)
class Operator:
    """An operator's definition.

    Attributes:
        mined: Whether the plain grammar draws the operator.
        unit_rule: For an operator on intraday bars, the daily operator that treats units alike.
    """

    name: str
    kind: Kind
    arity: int
    description: str
    params: tuple[Param, ...] = ()
    symbol: str | None = None
    precedence: int = 5
    commutative: bool = False
    min_window: int = 1
    mined: bool = True
    unit_rule: str | None = None

    @property
    def windowed(self) -> bool:
        return Param.WINDOW in self.params


def _define_infix(
    name: str, symbol: str, precedence: int, description: str, *, commutative: bool = False
) -> Operator:
    return Operator(name, Kind.ELEMENT, 2, description, (), symbol, precedence, commutative)


def _define_rolling(
    name: str, kind: Kind, description: str, *extra_params: Param, **options: Any
) -> Operator:
    arity = 2 if kind is Kind.PAIRED else 1
    return Operator(name, kind, arity, description, (Param.WINDOW, *extra_params), **options)


def _define_gap_skipping(name: str, arity: int, description: str, *extra_params: Param) -> Operator:
    params = (Param.WINDOW, *extra_params)
    return Operator(name, Kind.GAP_SKIPPING, arity, description, params, mined=False)


def _define_reducer(name: str, unit_rule: str, arity: int, text: str, *params: Param) -> Operator:
    return Operator(name, Kind.REDUCER, arity, text, params, mined=False, unit_rule=unit_rule)


def _define_intraday(name: str, unit_rule: str, arity: int, text: str, *params: Param) -> Operator:
    return Operator(name, Kind.INTRADAY, arity, text, params, mined=False, unit_rule=unit_rule)


_TABLE = (
    _define_infix("add", "+", 2, "sum", commutative=True),
    _define_infix("sub", "-", 2, "difference"),
    _define_infix("mul", "*", 3, "product", commutative=True),
    _define_infix("div", "/", 3, "ratio"),
    _define_infix("lt", "<", 1, "1 where less, else 0"),
    _define_infix("le", "<=", 1, "1 where less or equal, else 0"),
    _define_infix("gt", ">", 1, "1 where greater, else 0"),
    _define_infix("ge", ">=", 1, "1 where greater or equal, else 0"),
    Operator("neg", Kind.ELEMENT, 1, "the negative", symbol="-", precedence=4),
    Operator("where", Kind.ELEMENT, 3, "the second operand where the first is > 0, else the third"),
    Operator("abs", Kind.ELEMENT, 1, "absolute value"),
    Operator("sign", Kind.ELEMENT, 1, "-1, 0 or 1"),
    Operator("log", Kind.ELEMENT, 1, "natural logarithm"),
    Operator("sqrt", Kind.ELEMENT, 1, "square root"),
    Operator("signed_power", Kind.ELEMENT, 1, "sign(x) * abs(x) to the power p", (Param.POWER,)),
    Operator("power", Kind.ELEMENT, 2, "x to the power y", mined=False),
    Operator("min", Kind.ELEMENT, 2, "the smaller of the two", commutative=True),
    Operator("max", Kind.ELEMENT, 2, "the larger of the two", commutative=True),
    _define_rolling("ts_delay", Kind.LAG, "the value w bars ago"),
    _define_rolling("ts_delta", Kind.LAG, "x minus its value w bars ago"),
    _define_rolling("ts_pct", Kind.LAG, "x over its value w bars ago, minus 1"),
    _define_rolling("ts_sum", Kind.WINDOW, "sum"),
    _define_rolling("ts_mean", Kind.WINDOW, "mean"),
    _define_rolling("ts_product", Kind.WINDOW, "product"),
    _define_rolling("ts_min", Kind.WINDOW, "smallest value"),
    _define_rolling("ts_max", Kind.WINDOW, "largest value"),
    _define_rolling("ts_median", Kind.WINDOW, "median"),
    _define_rolling("ts_quantile", Kind.WINDOW, "quantile q, linear", Param.QUANTILE),
    _define_rolling("ts_var", Kind.WINDOW, "sample variance", min_window=2),
    _define_rolling("ts_std", Kind.WINDOW, "sample standard deviation", min_window=2),
    _define_rolling("ts_zscore", Kind.WINDOW, "(x - ts_mean) / ts_std", min_window=2),
    _define_rolling("ts_mad", Kind.WINDOW, "mean absolute deviation from the mean"),
    _define_rolling("ts_skew", Kind.WINDOW, "bias-corrected skewness", min_window=3),
    _define_rolling("ts_kurt", Kind.WINDOW, "bias-corrected excess kurtosis", min_window=4),
    _define_rolling("ts_rank", Kind.ORDER, "the newest value's average rank, over w"),
    _define_rolling("ts_argmax", Kind.ORDER, "bars since the newest maximum"),
    _define_rolling("ts_argmin", Kind.ORDER, "bars since the newest minimum"),
    _define_rolling("ts_idxmax", Kind.ORDER, "index 1..w of the first maximum", mined=False),
    _define_rolling("ts_idxmin", Kind.ORDER, "index 1..w of the first minimum", mined=False),
    _define_rolling("decay_linear", Kind.WEIGHTED, "mean with weights 1..w from oldest to newest"),
    _define_rolling("ts_ema", Kind.WEIGHTED, "mean with weights (1 - 2/(w+1)) to the power of age"),
    _define_rolling("ts_slope", Kind.TREND, "least-squares slope against time", min_window=2),
    _define_rolling("ts_rsquare", Kind.TREND, "R squared of that line", min_window=2),
    _define_rolling("ts_resid", Kind.TREND, "the newest residual of that line", min_window=2),
    _define_rolling("ts_cov", Kind.PAIRED, "sample covariance", min_window=2, commutative=True),
    _define_rolling("ts_corr", Kind.PAIRED, "Pearson correlation", min_window=2, commutative=True),
    _define_rolling("ts_beta", Kind.PAIRED, "least-squares slope of x on y", min_window=2),
    Operator("rank", Kind.CROSS_SECTION, 1, "average rank over the count"),
    Operator("zscore", Kind.CROSS_SECTION, 1, "(x - mean) / sample standard deviation"),
    Operator("demean", Kind.CROSS_SECTION, 1, "x minus the mean"),
    Operator("scale", Kind.CROSS_SECTION, 1, "x over the sum of absolute values"),
    Operator("group_rank", Kind.CROSS_SECTION, 1, "rank within the group", (Param.GROUP,)),
    Operator("group_demean", Kind.CROSS_SECTION, 1, "demean within the group", (Param.GROUP,)),
    Operator("cs_mean", Kind.CROSS_SECTION, 1, "the members' mean", mined=False),
    Operator("group_mean", Kind.CROSS_SECTION, 1, "the group's mean", (Param.GROUP,), mined=False),
    _define_gap_skipping("ts_backfill", 1, "the newest value that is not NaN"),
    _define_gap_skipping("ts_mean_if", 2, "mean of x over the bars where y > 0"),
    _define_gap_skipping(
        "decay_exp", 1, "mean with weights decay to the power of age", Param.DECAY
    ),
    # A sum has the rule of `abs`: it keeps a unit, but not an offset, as bar counts vary.
    _define_reducer("day_sum", "abs", 1, "sum"),
    _define_reducer("day_count", "ts_rank", 1, "the number of values"),
    _define_reducer("day_mean", "ts_mean", 1, "mean"),
    _define_reducer("day_weighted_mean", "ts_mean_if", 2, "mean of x with the weights y"),
    _define_reducer("day_var", "ts_var", 1, "sample variance"),
    _define_reducer("day_std", "ts_std", 1, "sample standard deviation"),
    _define_reducer("day_skew", "ts_skew", 1, "bias-corrected skewness"),
    _define_reducer("day_kurt", "ts_kurt", 1, "bias-corrected excess kurtosis"),
    _define_reducer("day_min", "ts_min", 1, "smallest value"),
    _define_reducer("day_max", "ts_max", 1, "largest value"),
    _define_reducer("day_median", "ts_median", 1, "median"),
    _define_reducer("day_quantile", "ts_median", 1, "quantile q, linear", Param.QUANTILE),
    _define_reducer("day_first", "ts_delay", 1, "first value"),
    _define_reducer("day_last", "ts_delay", 1, "last value"),
    _define_reducer("day_time_of_max", "ts_argmax", 1, "the minute of the first maximum"),
    _define_reducer("day_time_of_min", "ts_argmin", 1, "the minute of the first minimum"),
    _define_reducer("day_cov", "ts_cov", 2, "sample covariance"),
    _define_reducer("day_corr", "ts_corr", 2, "Pearson correlation"),
    _define_reducer("day_beta", "ts_beta", 2, "least-squares slope of x on y"),
    _define_intraday("mask", "ts_mean_if", 2, "x where y > 0"),
    _define_intraday("between", "ts_delay", 1, "x between two times", Param.START, Param.END),
    _define_intraday("first_minutes", "ts_delay", 1, "x at the day's start", Param.MINUTES),
    _define_intraday("last_minutes", "ts_delay", 1, "x at the day's end", Param.MINUTES),
    _define_intraday("top_bars", "ts_mean_if", 2, "x where y is in its top q", Param.QUANTILE),
    _define_intraday("bottom_bars", "ts_mean_if", 2, "x where y is in its low q", Param.QUANTILE),
    _define_intraday("bar_rank", "ts_rank", 1, "average rank within the day, over the count"),
    _define_intraday("bar_cumsum", "abs", 1, "the sum since the day's start"),
)

OPERATORS: dict[str, Operator] = {operator.name: operator for operator in _TABLE}
# The operators that need no intraday data.
DAILY_OPERATORS = {name: op for name, op in OPERATORS.items() if op.unit_rule is None}
COMPARISONS = frozenset({"lt", "le", "gt", "ge"})
# For `Grammar(vocabulary, BROAD_OPERATORS)`, which accepts more than the plain grammar does.
BROAD_OPERATORS = (
    *(name for name, operator in OPERATORS.items() if operator.mined),
    *("cs_mean", "group_mean", "ts_backfill", "ts_mean_if"),
)
