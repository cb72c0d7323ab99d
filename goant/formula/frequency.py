"""The two frequencies of the language: daily, and intraday inside a `day_*` reducer.

A field is daily outside every reducer, and intraday inside one. A nested reducer gives its day's
value to each bar, as in `day_sum(volume / day_mean(volume))`.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from goant.formula.memo import memoize_by_text
from goant.formula.operators import OPERATORS, Kind
from goant.formula.tree import FIELD, Formula

_DEFINED_WITHOUT_BAR = ("ts_delay", "cs_mean", "group_mean")


class _Frequency(IntEnum):
    CONSTANT = 0
    DAILY = 1
    INTRADAY = 2


class _FrequencyError(Exception):
    pass


def get_kind(node: Formula) -> Kind | None:
    """Return the kind of the root operator, or None for a leaf."""
    return OPERATORS[node.op].kind if node.args else None


def iter_daily_nodes(formula: Formula) -> Iterator[Formula]:
    """Yield the nodes outside every reducer, and the outermost reducers, in pre-order."""
    yield formula
    if get_kind(formula) is not Kind.REDUCER:
        for arg in formula.args:
            yield from iter_daily_nodes(arg)


def list_reductions(formulas: Iterable[Formula]) -> list[Formula]:
    """Return the distinct outermost reducer subtrees of `formulas`."""
    nodes = (node for f in formulas if "day_" in f.text for node in iter_daily_nodes(f))
    return list(dict.fromkeys(node for node in nodes if get_kind(node) is Kind.REDUCER))


def is_intraday_formula(formula: Formula) -> bool:
    """Return whether `formula` reads intraday data."""
    return bool(list_reductions([formula]))


def list_daily_fields(formula: Formula) -> list[str]:
    """Return the fields that `formula` reads outside every reducer."""
    names = (str(node.params[0]) for node in iter_daily_nodes(formula) if node.op == FIELD)
    return list(dict.fromkeys(names))


def is_clock_time(value: float) -> bool:
    """Return whether `value` is a time written as HHMM, from 0 to 2400."""
    return value.is_integer() and 0 <= value <= 2400 and value % 100 < 60


def convert_clock_time(clock_time: float) -> int:
    """Convert a time written as HHMM, such as 1430, to minutes since midnight."""
    hours, minutes = divmod(int(clock_time), 100)
    return 60 * hours + minutes


@memoize_by_text
def is_nan_without_bar(node: Formula) -> bool:
    """Return whether an intraday `node` is certain to be NaN wherever the stock has no bar."""
    kind = get_kind(node)
    if kind is None:
        return node.op == FIELD
    if kind in (Kind.REDUCER, Kind.GAP_SKIPPING) or node.op in _DEFINED_WITHOUT_BAR:
        return False
    required_args = node.args[:1] if node.op == "where" else node.args
    return kind is Kind.INTRADAY or any(map(is_nan_without_bar, required_args))


def find_frequency_error(formula: Formula) -> str | None:
    """Describe the frequency rule that `formula` violates, or return None if it is valid."""
    for node in iter_daily_nodes(formula):
        if get_kind(node) is Kind.INTRADAY:
            return (
                f"{node.text} has one value per intraday bar, where a daily value is required. "
                f"Put it inside a reducer, as in day_mean({node.text})."
            )
        if get_kind(node) is Kind.REDUCER:
            try:
                _infer_inner_frequency(node)
            except _FrequencyError as error:
                return str(error)
    return None


@memoize_by_text
def _infer_inner_frequency(node: Formula) -> _Frequency:
    """Return the frequency of a reducer, or of a node inside one."""
    if not node.args:
        return _Frequency.INTRADAY if node.op == FIELD else _Frequency.CONSTANT
    kind, operands = get_kind(node), [_infer_inner_frequency(arg) for arg in node.args]
    if kind is Kind.ELEMENT:
        return max(operands)
    if _Frequency.DAILY in operands:
        operand = node.args[operands.index(_Frequency.DAILY)]
        raise _FrequencyError(
            f"{node.op} requires an intraday operand here, but {operand.text} is daily. Apply "
            "operators over days outside every reducer, as in ts_mean(day_std(returns), 20)."
        )
    if node.op == "between" and float(node.params[0]) >= float(node.params[1]):
        raise _FrequencyError(f"{node.text} selects no bar: its start must precede its end.")
    return _Frequency.DAILY if kind is Kind.REDUCER else _Frequency.INTRADAY
