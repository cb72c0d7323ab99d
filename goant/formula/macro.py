"""A user's operator: a formula with parameters, which the parser expands at each call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from goant.errors import FormulaError
from goant.formula import calls
from goant.formula.calls import Argument
from goant.formula.operators import Param
from goant.formula.tokens import Token, normalize_name
from goant.formula.tree import Formula, format_literal, make_number


class Parameter(NamedTuple):
    """`kind` is the literal that the body uses the parameter as, or None for an operand."""

    name: str
    default: float | None = None
    kind: Param | None = None

    def __str__(self) -> str:
        return self.name if self.default is None else f"{self.name}={format_literal(self.default)}"


@dataclass(frozen=True)
class Macro:
    """A definition. Its `body` is text in GoAnt's dialect."""

    name: str
    parameters: tuple[Parameter, ...]
    body: str

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def bind_arguments(self, token: Token, arguments: Sequence[Argument]) -> dict[str, Formula]:
        """Return each parameter's value in the call at `token`, by normalised name."""
        required_count = sum(parameter.default is None for parameter in self.parameters)
        if not required_count <= len(arguments) <= len(self.parameters):
            raise calls.build_count_error(token, self.name, self.signature, len(arguments))
        keywords = [(parameter.name,) for parameter in self.parameters]
        bound = calls.assign_arguments(token, self.signature, keywords, required_count, arguments)
        return {
            normalize_name(parameter.name): calls.require_formula(self.name, bound[index])
            if index in bound
            else make_number(parameter.default or 0)
            for index, parameter in enumerate(self.parameters)
        }

    def locate_error(self, error: FormulaError) -> FormulaError:
        """Return `error`, which quotes the body, with this operator's name."""
        return FormulaError(f"In the operator {self.signature}: {error}")


# By normalised name.
type Macros = Mapping[str, Macro]
