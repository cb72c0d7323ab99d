"""Samples calls of a user's operators, with arguments of the kinds that their bodies imply."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from goant.errors import FormulaError
from goant.formula.definitions import expand_with_placeholders
from goant.formula.degenerate import is_degenerate, is_market_wide
from goant.formula.frequency import is_intraday_formula
from goant.formula.grammar import DECAYS, MAX_EXPANDED_NODES, POWERS, QUANTILES, WINDOWS, Grammar
from goant.formula.invariance import describe_unit_dependence
from goant.formula.macro import Macro, Parameter
from goant.formula.operators import Param
from goant.formula.parser import bind_names, parse
from goant.formula.productions import sample_item
from goant.formula.simplify import canonical, simplify_formula
from goant.formula.tree import Formula, Literal, format_literal
from goant.formula.units import find_unit_error

_MAX_ATTEMPTS = 50
_PROBE_ATTEMPTS = 300
_FIELD_SHARE = 0.5
_LITERALS: dict[Param, Sequence[Literal]] = {
    Param.QUANTILE: QUANTILES,
    Param.POWER: POWERS,
    Param.DECAY: DECAYS,
    Param.MINUTES: (15, 30, 60),
}
# A call alone, or under a statistic. A call whose value is a price is valid only under some.
_CONTEXTS = (
    *("{call}",) * 7,
    *("ts_mean({call}, {w})", "ts_std({call}, {w})", "ts_delta({call}, {w})"),
    *("ts_zscore({call}, {w})", "ts_rank({call}, {w})", "ts_corr({call}, {x}, {w})"),
    "{call} / {x}",
)


class MacroCall(NamedTuple):
    """A valid canonical formula, and the call that it is equivalent to, up to its sign."""

    formula: Formula
    text: str


class MacroSampler:
    """Samples valid calls of `grammar.macros`.

    A call obeys the grammar's unit rules, but its expansion may use any operator, and may have up
    to `MAX_EXPANDED_NODES` nodes.

    Args:
        grammar: The operators, fields and unit rules.
        sample_series: Samples an operand, as an alternative to a field.
        windows: The windows to choose from.

    Attributes:
        minable: The operators that have a valid call.
        problems: Why a call is invalid, for each of the other operators, by signature.
    """

    def __init__(
        self,
        grammar: Grammar,
        sample_series: Callable[[Random], Formula] | None = None,
        windows: Sequence[int] = WINDOWS,
    ) -> None:
        self._grammar, self._windows = grammar, windows
        self._sample_series = sample_series or self._sample_field
        # A body may have nodes that the grammar calls degenerate, such as log(1 + x).
        self._degenerate_counts = {
            macro.name: _count_degenerate_nodes(expand_with_placeholders(macro, grammar.macros)[0])
            for macro in grammar.macros.values()
        }
        self.minable: list[Macro] = []
        self.problems: dict[str, str] = {}
        for macro in grammar.macros.values():
            result = self._sample_valid_call(macro, Random(0), _PROBE_ATTEMPTS)
            if isinstance(result, str):
                self.problems[macro.signature] = result
            else:
                self.minable.append(macro)

    def sample_call(self, rng: Random) -> MacroCall | None:
        """Return a call of one of `minable`, or None if none is found."""
        if not self.minable:
            return None
        result = self._sample_valid_call(sample_item(rng, self.minable), rng, _MAX_ATTEMPTS)
        return None if isinstance(result, str) else result

    def _sample_valid_call(self, macro: Macro, rng: Random, attempt_count: int) -> MacroCall | str:
        """Return a call, or the first attempt's problem."""
        problems = []
        for _ in range(attempt_count):
            try:
                text = self._sample_text(macro, rng)
                return MacroCall(self._expand_call(macro, text), text)
            except FormulaError as error:
                problems.append(str(error).partition("\n")[0])
        return problems[0]

    def _sample_text(self, macro: Macro, rng: Random) -> str:
        arguments = [self._sample_argument(parameter, rng) for parameter in macro.parameters]
        return sample_item(rng, _CONTEXTS).format(
            call=f"{macro.name}({', '.join(arguments)})",
            x=self._sample_field(rng).text,
            w=sample_item(rng, self._windows),
        )

    def _sample_argument(self, parameter: Parameter, rng: Random) -> str:
        kind = parameter.kind
        if kind is Param.WINDOW:
            return format_literal(sample_item(rng, self._windows))
        if parameter.default is not None:
            return format_literal(parameter.default)
        if kind is None:
            sample_operand = (
                self._sample_field if rng.random() < _FIELD_SHARE else self._sample_series
            )
            return sample_operand(rng).text
        groups = sorted(self._grammar.vocabulary.groups)
        if not (choices := groups if kind is Param.GROUP else _LITERALS.get(kind)):
            remedy = "the data has no group" if kind is Param.GROUP else "it has no default"
            raise FormulaError(f"There is no value for '{parameter.name}', since {remedy}.")
        return format_literal(sample_item(rng, choices))

    def _sample_field(self, rng: Random) -> Formula:
        return sample_item(rng, self._grammar.leaves)

    def _expand_call(self, macro: Macro, text: str) -> Formula:
        """Return the canonical expansion of `text`, or raise `FormulaError` if it is invalid."""
        grammar, vocabulary = self._grammar, self._grammar.vocabulary
        formula = parse(text, macros=grammar.macros)
        if is_intraday_formula(formula) and not vocabulary.intraday_fields:
            raise FormulaError("It needs --intraday data.")
        formula = canonical(
            bind_names(formula, vocabulary.fields, vocabulary.groups, vocabulary.intraday_fields)
        )
        if formula.size > MAX_EXPANDED_NODES:
            raise FormulaError(f"{text} has {formula.size} nodes (limit {MAX_EXPANDED_NODES}).")
        if problem := find_unit_error(formula, {**vocabulary.intraday_fields, **vocabulary.fields}):
            raise FormulaError(f"In {text}, {problem}.")
        if grammar.unit_invariant and (problem := describe_unit_dependence(formula)):
            raise FormulaError(f"In {text}, {problem}.")
        max_count = self._degenerate_counts[macro.name]
        if is_market_wide(formula) or _count_degenerate_nodes(formula) > max_count:
            raise FormulaError(f"{text} is constant, mostly NaN or redundant.")
        return formula


def _count_degenerate_nodes(formula: Formula) -> int:
    nodes = simplify_formula(formula).walk()
    return sum(is_degenerate(node) for node in nodes if node.args and node.fields)
