"""The description of a notation, which parameterises the parser, and GoAnt's own notation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from goant.formula.operators import OPERATORS, Param
from goant.formula.tokens import Token
from goant.formula.tree import Formula, make_call, make_field


class BuildError(Exception):
    """A dialect's builder cannot express its arguments. The parser adds the position."""


class Option(NamedTuple):
    """An optional argument. Unless `is_supported`, it may only have its default value."""

    name: str
    default: float | str
    is_supported: bool = True


class Function(NamedTuple):
    """One overload of a function.

    `build` takes the operands, the validated literals, and the values of the supported options.
    With `is_variadic`, `arity` is the minimum number of operands.
    """

    build: Callable[..., Formula]
    arity: int
    params: tuple[Param, ...] = ()
    min_window: int = 1
    options: tuple[Option, ...] = ()
    is_variadic: bool = False


class Infix(NamedTuple):
    """A higher precedence binds tighter; unary minus has `UNARY_PRECEDENCE`."""

    precedence: float
    build: Callable[[Formula, Formula], Formula]
    chains: bool = True


UNARY_PRECEDENCE = OPERATORS["neg"].precedence


@dataclass(frozen=True)
class Dialect:
    """A notation for formulas.

    Attributes:
        functions: The overloads of each function name, selected by argument count.
        read_name: Maps a name that is not a function call to its formula.
        unsupported: Names and symbols that GoAnt cannot compute, each with the reason.
        conditional: Builds `c ? a : b`, if the dialect has that operator.
        floors_windows: Whether a fractional window is rounded down instead of rejected.
        has_variables: Whether it has assignments, named arguments and comments.
        window_suffix: A name that may follow a number, as in `10d`.
        placeholders: Fields that only a function's builder may consume, each with the error.
        create_overloads: Maps one formula's tokens, and its list of notes, to replacements for
            some of `functions`.
    """

    name: str
    functions: Mapping[str, tuple[Function, ...]]
    infix: Mapping[str, Infix]
    read_name: Callable[[str], Formula]
    unsupported: Mapping[str, str] = field(default_factory=dict)
    conditional: Callable[[Formula, Formula, Formula], Formula] | None = None
    floors_windows: bool = False
    has_variables: bool = False
    window_suffix: str | None = None
    placeholders: Mapping[str, str] = field(default_factory=dict)
    create_overloads: Callable[[Sequence[Token], list[str]], Mapping[str, tuple[Function, ...]]] = (
        lambda tokens, notes: {}
    )

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Every name in `functions` and `unsupported`, by its lower-case form."""
        return {name.lower(): name for name in (*self.functions, *self.unsupported)}


def wrap_operator(op: str) -> Function:
    """Return the `Function` of the GoAnt operator `op`, with the same argument order."""
    operator = OPERATORS[op]

    def build_call(*arguments: Any) -> Formula:
        return make_call(op, *arguments[: operator.arity], params=arguments[operator.arity :])

    return Function(build_call, operator.arity, operator.params, operator.min_window)


SHARED_INFIX = {
    op.symbol: Infix(op.precedence, partial(make_call, name), chains=op.precedence > 1)
    for name, op in OPERATORS.items()
    if op.symbol and op.arity == 2
}


def _read_name(name: str) -> Formula:
    if name.startswith("$"):
        raise BuildError("Remove the $, or use the qlib dialect.")
    return make_field(name)


GOANT = Dialect(
    name="goant",
    functions={name: (wrap_operator(name),) for name, op in OPERATORS.items() if not op.symbol},
    infix=SHARED_INFIX,
    read_name=_read_name,
    unsupported={
        **dict.fromkeys(("^", "**"), "Write signed_power(x, p)."),
        **dict.fromkeys(("==", "="), "Write (a <= b) * (a >= b)."),
        "!=": "Write (a < b) + (a > b).",
        **dict.fromkeys(("&", "&&"), "Write min(a, b) of two comparisons."),
        **dict.fromkeys(("|", "||"), "Write max(a, b) of two comparisons."),
        **dict.fromkeys(("lead", "ts_lead"), "Only --label can read the future."),
        "?": "Write where(c, a, b), or use the worldquant dialect.",
    },
)
