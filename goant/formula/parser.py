"""From text to a `Formula`, and from its names to the data's columns."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from goant.errors import FormulaError
from goant.formula.descent import Parser, ParseState
from goant.formula.dialects.dialect import Dialect
from goant.formula.dialects.registry import get_dialect
from goant.formula.frequency import find_frequency_error, get_kind
from goant.formula.macro import Macros
from goant.formula.operators import MAX_LENGTH, OPERATORS, Kind, Param
from goant.formula.tokens import build_error_at, normalize_name, suggest_name, tokenize
from goant.formula.tree import FIELD, Formula, make_call, make_field

_MAX_LISTED_NAMES = 20


def parse(
    text: str, dialect: str = "goant", macros: Macros | None = None, notes: list[str] | None = None
) -> Formula:
    """Parse one formula. The text is never executed.

    Args:
        text: The formula.
        dialect: Its notation: goant, qlib, worldquant, gtja or alphagen.
        macros: The user's operators. The result has their expansions.
        notes: A list that receives a note wherever the text has two readings.

    Raises:
        FormulaError: If `text` is invalid or exceeds a limit. The message shows the position.
    """
    if not macros and notes is None:
        return _parse_cached(text, dialect)
    return parse_in_dialect(text, get_dialect(dialect), macros, notes)


@lru_cache(maxsize=2048)  # A command parses a model's formulas several times.
def _parse_cached(text: str, dialect: str) -> Formula:
    return parse_in_dialect(text, get_dialect(dialect))


def parse_in_dialect(
    text: str, dialect: Dialect, macros: Macros | None = None, notes: list[str] | None = None
) -> Formula:
    """Like `parse`, for a dialect that has no public name."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The formula has {len(text):,} characters (limit {MAX_LENGTH:,}).")
    state = ParseState(macros or {})
    formula = Parser(text, dialect, state).parse_formula()
    if frequency_error := find_frequency_error(formula):
        raise FormulaError(frequency_error)
    if notes is not None:
        notes += dict.fromkeys(state.notes)
    return formula


def bind_names(
    formula: Formula,
    fields: Iterable[str],
    groups: Iterable[str] = (),
    intraday_fields: Iterable[str] = (),
) -> Formula:
    """Replace each name in `formula` by its match in `fields` or `groups`, ignoring letter case.

    A field inside a reducer is matched in `intraday_fields`, or left as it is if there are none.

    Raises:
        FormulaError: If a name has no match, or several inexact matches.
    """
    fields, groups, intraday_fields = list(fields), list(groups), list(intraday_fields)

    def bind_field(name: str, is_intraday: bool) -> str:
        if is_intraday:
            return _resolve_name(formula, name, "intraday field", intraday_fields or [name])
        if name in intraday_fields and name not in fields:
            raise FormulaError(
                f"'{name}' is an intraday field, where a daily value is required. Put it inside "
                f"a reducer, as in day_mean({make_field(name)})."
            )
        return _resolve_name(formula, name, "field", fields)

    def bind_node(node: Formula, is_intraday: bool = False) -> Formula:
        if node.op == FIELD:
            return make_field(bind_field(str(node.params[0]), is_intraday))
        if not node.args:
            return node
        is_intraday |= get_kind(node) is Kind.REDUCER
        args, params = [bind_node(arg, is_intraday) for arg in node.args], node.params
        if Param.GROUP in OPERATORS[node.op].params:
            params = (_resolve_name(formula, str(params[0]), "group", groups),)
        return make_call(node.op, *args, params=params)

    return bind_node(formula)


def _resolve_name(formula: Formula, name: str, kind: str, columns: list[str]) -> str:
    if name in columns:
        return name
    matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
    if len(matches) == 1:
        return matches[0]
    position = next(
        token.position
        for token, next_token in pairwise(tokenize(formula.text))
        if token.kind in ("name", "quoted") and token.text == name and next_token.text != "("
    )
    if matches:
        cause = f"'{name}' could be {' or '.join(map(repr, matches))}"
        raise build_error_at(formula.text, position, cause, "Use the data's letter case.")
    names = ", ".join(columns[:_MAX_LISTED_NAMES])
    if len(columns) > _MAX_LISTED_NAMES:
        names += ", ..."
    listing = f"Its {kind}s are {names}." if columns else f"It has no {kind}s."
    hint = suggest_name(name, columns) or listing
    raise build_error_at(formula.text, position, f"The data has no {kind} '{name}'", hint)
