"""The immutable formula tree. Two formulas are equal if their texts are equal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from goant.formula.operators import OPERATORS, Kind, Param

FIELD = "field"
NUMBER = "number"
_ATOM_PRECEDENCE = 5

Literal = int | float | str


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Formula:
    """A node and its subtree, created by `make_field`, `make_number` or `make_call`.

    Attributes:
        params: An operator's literals, or a leaf's name or value.
        depth: 0 for a leaf. Literals count towards neither `depth` nor `size`.
        size: The number of nodes.
        lookback: The number of earlier bars that a value depends on.
    """

    op: str
    args: tuple[Formula, ...]
    params: tuple[Literal, ...]
    text: str
    depth: int
    size: int
    lookback: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    @property
    def window(self) -> int:
        """The window of a time-series operator."""
        return int(self.params[0])

    @property
    def unsigned(self) -> Formula:
        """The formula without its outer minus signs."""
        return self.args[0].unsigned if self.op == "neg" else self

    @property
    def negated(self) -> Formula:
        return self.args[0] if self.op == "neg" else make_call("neg", self)

    def replace_args(self, args: Iterable[Formula]) -> Formula:
        """Return this operator and its literals applied to `args`."""
        return make_call(self.op, *args, params=self.params)

    def walk(self) -> Iterator[Formula]:
        """Yield every node in pre-order."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def fields(self) -> tuple[str, ...]:
        """The referenced fields, in order of first use."""
        return tuple(dict.fromkeys(str(n.params[0]) for n in self.walk() if n.op == FIELD))

    @property
    def groups(self) -> tuple[str, ...]:
        """The referenced group columns, in order of first use."""
        group_nodes = (n for n in self.walk() if n.args and Param.GROUP in OPERATORS[n.op].params)
        return tuple(dict.fromkeys(str(n.params[0]) for n in group_nodes))


def make_field(name: str) -> Formula:
    return Formula(FIELD, (), (name,), format_literal(name), 0, 1, 0)


def make_number(value: float) -> Formula:
    """Return a constant. A negative `value` becomes `neg` of its magnitude, as in the parser."""
    magnitude = abs(float(value))
    leaf = Formula(NUMBER, (), (magnitude,), format_literal(magnitude), 0, 1, 0)
    return make_call("neg", leaf) if value < 0 else leaf


def make_call(op: str, *args: Formula, params: tuple[Literal, ...] = ()) -> Formula:
    """Apply an operator, as in `make_call("ts_mean", make_field("close"), params=(20,))`."""
    operator = OPERATORS[op]
    depth = size = lookback = 0
    for arg in args:
        size += arg.size
        if arg.depth > depth:
            depth = arg.depth
        if arg.lookback > lookback:
            lookback = arg.lookback
    if params and operator.windowed:
        lookback += int(params[0]) - (operator.kind is not Kind.LAG)
    return Formula(op, args, params, _format_call(op, args, params), depth + 1, size + 1, lookback)


def get_constant_value(formula: Formula) -> float | None:
    """Return the value of a number or negated number, and None for any other formula."""
    if formula.op == NUMBER:
        return float(formula.params[0])
    if formula.op == "neg" and (inner := get_constant_value(formula.args[0])) is not None:
        return -inner
    return None


def format_literal(literal: Literal) -> str:
    if isinstance(literal, str):
        return literal if literal.isidentifier() else "`" + literal.replace("`", "``") + "`"
    return repr(float(literal)).removesuffix(".0")


def _format_operand(operand: Formula, min_precedence: int) -> str:
    precedence = OPERATORS[operand.op].precedence if operand.args else _ATOM_PRECEDENCE
    return operand.text if precedence >= min_precedence else f"({operand.text})"


def _format_call(op: str, args: tuple[Formula, ...], params: tuple[Literal, ...]) -> str:
    operator = OPERATORS[op]
    if operator.symbol is None:
        return f"{op}({', '.join([*(a.text for a in args), *map(format_literal, params)])})"
    if operator.arity == 1:
        return operator.symbol + _format_operand(args[0], _ATOM_PRECEDENCE)
    # Comparisons do not chain, so a nested comparison is parenthesised on either side.
    left = _format_operand(args[0], max(operator.precedence, 2))
    return f"{left} {operator.symbol} {_format_operand(args[1], operator.precedence + 1)}"
