"""Names a summary of one day's intraday bars: a reducer, or a ratio or difference of two.

The noun restates the formula, so a higher value always means more of the trait.
"""

from goant.formula.frequency import get_kind
from goant.formula.meaning import traits
from goant.formula.meaning.traits import Meaning, Trait
from goant.formula.operators import Kind
from goant.formula.tree import FIELD, Formula
from goant.formula.vocabulary import MINUTE

VOLATILITY = "Intraday volatility and tails"
VOLUME = "Intraday volume profile"
PRICE_VOLUME = "Intraday price-volume relation"
TIME_OF_DAY = "Time of day"

_TRADED_FIELDS = {"volume", "amount"}
_PRICE_FIELDS = {"open", "high", "low", "close", "vwap", "returns", MINUTE}
_EDGE_OPERATORS = {"day_first", "day_last"}
_CLOCK_OPERATORS = {"between", "first_minutes", "last_minutes"}
_CLOCK_OPERATORS |= {"day_time_of_max", "day_time_of_min"}
_SPREAD_OPERATORS = {"day_std", "day_var", "day_skew", "day_kurt", "day_min", "day_max", "abs"}
# The noun of a whole subtree, by its text.
_NOUNS = {
    "close": "price",
    "amount": "traded value",
    MINUTE: "the time of day",
    "abs(returns)": "absolute returns",
    "min(returns, 0)": "negative returns",
    "sign(returns)": "the direction of moves",
    "high / low": "bar range",
    "cs_mean(returns)": "the market's returns",
    "returns - cs_mean(returns)": "market-relative returns",
    "close / day_mean(close)": "relative price",
    "abs(returns) / volume": "price impact",
    "abs(returns) / amount": "price impact",
    "max(returns, 0)": "positive returns",
    "max(-returns, 0)": "the size of negative returns",
    "rank(returns)": "rank of returns among stocks",
    "ts_std(returns, 5)": "five-bar volatility",
    "abs(returns) / (close * volume)": "price impact",
    "(close - low) / (high - low)": "position of the close in its bar",
    "(high - max(close, open)) / close": "upper shadow",
    "(min(close, open) - low) / close": "lower shadow",
    "open / ts_delay(close, 1)": "gap between bars",
    "close / open": "return within a bar",
    "day_first(returns)": "return of the first bar",
    "day_last(returns)": "return of the last bar",
    "day_mean(abs(sign(returns)))": "share of bars with a price change",
    "day_sum(returns * returns) / day_sum(abs(returns) * abs(ts_delay(returns, 1)))": (
        "realised variance relative to bipower variation"
    ),
    "day_std(returns)": "realised volatility",
    "day_time_of_max(high)": "lateness of the day's high",
    "day_time_of_min(low)": "lateness of the day's low",
    "day_var(min(returns, 0)) / day_var(returns)": "downside share of intraday variance",
    "day_sum(returns) / day_sum(abs(returns))": "efficiency of the day's rise",
    "day_last(close) / day_mean(close)": "closing price against the day's mean",
}
# The noun of an operator, from those of its operands and then its literals.
_TEMPLATES = {
    "day_sum": "total {0}",
    "day_count": "number of bars of {0}",
    "day_mean": "mean {0}",
    "day_weighted_mean": "{0} weighted by {1}",
    "day_var": "variance of {0}",
    "day_std": "variability of {0}",
    "day_skew": "skewness of {0}",
    "day_kurt": "kurtosis of {0}",
    "day_min": "minimum of {0}",
    "day_max": "maximum of {0}",
    "day_median": "median {0}",
    "day_quantile": "{1:.0%} quantile of {0}",
    "day_first": "first {0}",
    "day_last": "last {0}",
    "day_time_of_max": "lateness of the peak in {0}",
    "day_time_of_min": "lateness of the trough in {0}",
    "day_cov": "covariance of {0} with {1}",
    "day_corr": "correlation of {0} with {1}",
    "day_beta": "beta of {0} to {1}",
    "between": "{0} from {1:04.0f} to {2:04.0f}",
    "first_minutes": "{0} in the first {1:g} minutes",
    "last_minutes": "{0} in the last {1:g} minutes",
    "top_bars": "{0} on the bars with the highest {1}",
    "bottom_bars": "{0} on the bars with the lowest {1}",
    "bar_rank": "rank of {0}",
    "bar_cumsum": "cumulative {0}",
    "ts_delay": "earlier {0}",
    "ts_delta": "changes in {0}",
    "cs_mean": "the market's {0}",
    "div": "{0} relative to {1}",
    "sub": "{0} less {1}",
}


def is_day_summary(formula: Formula) -> bool:
    is_contrast = formula.op in ("div", "sub")
    operands = formula.args if is_contrast else (formula,)
    return all(get_kind(operand) is Kind.REDUCER for operand in operands)


def interpret_day_summary(formula: Formula) -> Meaning:
    """Return the meaning of a formula for which `is_day_summary` holds."""
    noun, theme = _describe_node(formula), _select_theme(formula)
    is_explicit = formula.text in _NOUNS or any(n.op in _CLOCK_OPERATORS for n in formula.walk())
    return Meaning(Trait(theme, noun if is_explicit else f"intraday {noun}"))


def _describe_node(node: Formula) -> str:
    if node.text in _NOUNS:
        return _NOUNS[node.text]
    if node.op == FIELD:
        meaning = traits.FIELD_MEANINGS.get(node.text)
        return meaning.trait.noun if meaning and node.text not in _PRICE_FIELDS else node.text
    if node.op == "div" and (whole := node.args[1]).op == (part := node.args[0]).op:
        is_masked = get_kind(part) is Kind.REDUCER and get_kind(part.args[0]) is Kind.INTRADAY
        if is_masked and part.args[0].args[0] == whole.args[0]:
            if part.op == "day_sum":
                return f"share of {_describe_node(part.args[0])}"
            return f"{_describe_node(part)} against the whole day"
    if node.op == "div" and node.args[1].op == "day_sum":
        if (part := node.args[0]) == (summed := node.args[1].args[0]):
            return f"share of the day's {_describe_node(summed)}"
        if part.op in _EDGE_OPERATORS and part.args[0] == summed:
            return f"share of {_describe_node(summed)} in the {part.op.removeprefix('day_')} bar"
    if node.op == "mask":
        x, condition = node.args
        sign = "negative" if condition.op == "neg" else "positive"
        subject = _describe_node(condition.args[0] if condition.op == "neg" else condition)
        subject = subject.replace("the market's", "market")
        return f"{_describe_node(x)} on the bars with {sign} {subject}"
    if node.op == "day_weighted_mean" and node.args[0].text == MINUTE:
        return f"lateness of {_describe_node(node.args[1])}"
    if node.op not in _TEMPLATES:
        return node.text
    return _TEMPLATES[node.op].format(*map(_describe_node, node.args), *node.params)


def _select_theme(formula: Formula) -> str:
    fields, operators = set(formula.fields), {node.op for node in formula.walk()}
    if other_fields := [f for f in formula.fields if f not in _PRICE_FIELDS | _TRADED_FIELDS]:
        return traits.get_field_meaning(other_fields[0]).trait.theme
    is_edge = bool(operators & _EDGE_OPERATORS) and "close" not in fields
    if is_edge or operators & _CLOCK_OPERATORS or MINUTE in fields:
        return TIME_OF_DAY
    if fields & _TRADED_FIELDS:
        return PRICE_VOLUME if fields - _TRADED_FIELDS else VOLUME
    return VOLATILITY if operators & _SPREAD_OPERATORS else traits.INTRADAY
