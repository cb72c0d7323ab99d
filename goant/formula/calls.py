"""Matches the arguments of a call to a function's parameters, and validates its literals."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from goant.formula.dialects.composed import evaluate_constant
from goant.formula.dialects.dialect import Function
from goant.formula.frequency import is_clock_time
from goant.formula.operators import MAX_WINDOW, Param
from goant.formula.tokens import Token, normalize_name
from goant.formula.tree import FIELD, Formula, Literal, format_literal, make_number

# The names by which a required literal may be passed, in addition to its own.
_KEYWORDS = {Param.WINDOW: ("d", "days", "lookback")}
_QUOTED_INTEGER = re.compile(r"[0-9]{1,9}")


class Argument(NamedTuple):
    """An argument as written. A `value` of type `str` was in quotes."""

    token: Token
    keyword: str | None
    value: Formula | str


class CallError(Exception):
    """An invalid call. The parser adds the position of `token`."""

    def __init__(self, token: Token, cause: str, hint: str = "") -> None:
        self.token, self.cause, self.hint = token, cause, hint


def select_overload(
    token: Token, name: str, overloads: Sequence[Function], arguments: Sequence[Argument]
) -> Function:
    """Return the first overload that takes as many arguments as the call at `token` has."""
    for overload in overloads:
        extra_count = len(arguments) - overload.arity - len(overload.params)
        if extra_count >= 0 and (overload.is_variadic or extra_count <= len(overload.options)):
            return overload
    usage = " or ".join(f"{name}({_format_signature(overload)})" for overload in overloads)
    raise build_count_error(token, name, usage, len(arguments))


def build_count_error(token: Token, name: str, usage: str, count: int) -> CallError:
    cause = f"{name} was called with {count} argument{'s' * (count != 1)}"
    return CallError(token, cause, f"Write {usage}.")


def bind_arguments(
    token: Token, name: str, overload: Function, arguments: Sequence[Argument]
) -> tuple[list[Formula], list[Argument], list[float | str]]:
    """Return the operands, the required literals' arguments and every option's value."""
    operand_count = overload.arity
    if not (overload.options or overload.is_variadic or any(a.keyword for a in arguments)):
        operands = [require_formula(name, argument) for argument in arguments[:operand_count]]
        return operands, list(arguments[operand_count:]), []
    if overload.is_variadic:
        operand_count = max(operand_count, sum(a.keyword is None for a in arguments))
    keywords = [
        *([()] * operand_count),
        *((str(param), *_KEYWORDS.get(param, ())) for param in overload.params),
        *((option.name,) for option in overload.options),
    ]
    usage = f"{name}({_format_signature(overload)})"
    required_count = operand_count + len(overload.params)
    bound = assign_arguments(token, usage, keywords, required_count, arguments)
    operands = [require_formula(name, bound[index]) for index in range(operand_count)]
    values: list[float | str] = []
    for index, option in enumerate(overload.options, required_count):
        value = _read_option(name, option.name, bound[index]) if index in bound else option.default
        is_default = str(value).lower() == str(option.default).lower()
        if not (is_default or (option.is_supported and isinstance(value, float))):
            default = option.default if isinstance(option.default, str) else f"{option.default:g}"
            cause = f"GoAnt cannot compute {name} with this {option.name}"
            raise CallError(bound[index].token, cause, f"Its default is {default}.")
        if option.is_supported:
            values.append(value)
    return operands, [bound[index] for index in range(operand_count, required_count)], values


def assign_arguments(
    token: Token,
    usage: str,
    keywords: Sequence[Collection[str]],
    required_count: int,
    arguments: Sequence[Argument],
) -> dict[int, Argument]:
    """Return `arguments` by parameter index. `keywords` has each parameter's accepted names."""
    indices = {normalize_name(k): index for index, names in enumerate(keywords) for k in names}
    bound: dict[int, Argument] = {}
    for position, argument in enumerate(arguments):
        keyword = argument.keyword
        index = position if keyword is None else indices.get(normalize_name(keyword))
        if index is None:
            raise CallError(argument.token, f"Unknown argument '{keyword}'", f"Write {usage}.")
        if keyword is None and position and arguments[position - 1].keyword:
            raise CallError(argument.token, "A positional argument follows a named one")
        if bound.setdefault(index, argument) is not argument:
            raise CallError(argument.token, f"The argument '{keyword}' is given twice")
    if not bound.keys() >= set(range(required_count)):
        raise CallError(token, "A required argument is missing", f"Write {usage}.")
    return bound


def require_formula(name: str, argument: Argument) -> Formula:
    if isinstance(argument.value, str):
        raise CallError(argument.token, f"This argument of {name} must not be in quotes")
    return argument.value


def read_literal(
    name: str, param: Param, argument: Argument, min_window: int, *, floors_windows: bool
) -> Literal:
    """Validate a literal. Arithmetic is allowed, as in a window of 5 * 48 or a power of 1 / 3."""
    formula = require_formula(name, argument)
    value, hint = evaluate_constant(formula), ""
    if param is Param.GROUP:
        if formula.op == FIELD:
            return formula.params[0]
        requirement = "a column name"
    elif value is None:
        requirement = "a number"
    elif param in (Param.QUANTILE, Param.DECAY) and not 0 <= value <= 1:
        requirement = "from 0 to 1"
    elif param in (Param.START, Param.END) and not is_clock_time(value):
        requirement = "a time of day as HHMM, such as 930 or 1430"
    elif param is Param.MINUTES and not 0 < value <= 24 * 60:
        requirement = "above 0 and at most 1,440"
    elif param is not Param.WINDOW:
        return value + 0.0  # normalises -0 to 0
    elif value < 0:
        requirement, hint = "positive", "No formula can read the future."
    elif not (value.is_integer() or floors_windows):
        requirement = "an integer"
    elif not min_window <= int(value) <= MAX_WINDOW:
        requirement = f"from {min_window} to {MAX_WINDOW:,}"
    else:
        return int(value)
    cause = f"The {param.name.lower()} of {name} must be {requirement}; got {formula.text}"
    raise CallError(argument.token, cause, hint)


def _read_option(name: str, option_name: str, argument: Argument) -> float | str:
    formula = argument.value
    if isinstance(formula, str):
        if not _QUOTED_INTEGER.fullmatch(formula):
            return formula
        formula = make_number(float(formula))
    if (value := evaluate_constant(formula)) is None:
        cause = f"The {option_name} of {name} must be a number; got {formula.text}"
        raise CallError(argument.token, cause)
    return value


def _format_signature(overload: Function) -> str:
    options = (f"{option.name}={format_literal(option.default)}" for option in overload.options)
    operands = [*"xyz"[: overload.arity], *(["..."] if overload.is_variadic else [])]
    return ", ".join([*operands, *overload.params, *options])
