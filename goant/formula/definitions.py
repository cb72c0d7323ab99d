"""Reads and validates the definitions of a user's operators: `name(x, w=14) = formula`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from goant.errors import FormulaError
from goant.formula.descent import Parser, ParseState
from goant.formula.dialects.composed import evaluate_constant
from goant.formula.dialects.dialect import GOANT
from goant.formula.macro import Macro, Macros, Parameter
from goant.formula.operators import MAX_LENGTH, Param
from goant.formula.parser import parse
from goant.formula.settings import require_operator_count
from goant.formula.tokens import normalize_name, normalize_punctuation
from goant.formula.tree import Formula, Literal, make_field

MAX_PARAMETER_COUNT = 8
DEFINITION_HINT = "Write name(parameters) = formula, as in gap(x, w) = x / ts_mean(x, w) - 1."

_HEADER = re.compile(r"\s*+([^\W\d]\w*+)\s*+\(([^()]*+)\)\s*+=(?!=)")
STANDARD_FIELDS = frozenset(
    {"open", "high", "low", "close", "vwap", "volume", "amount", "turnover", "returns"}
)
# No column name starts with this character.
_PLACEHOLDER_PREFIX = "\0"
_PLACEHOLDER_LITERALS: dict[Param, Literal] = {Param.WINDOW: 20, Param.GROUP: ""}
_MAX_QUOTED_LENGTH = 80


def is_definition(line: str) -> bool:
    return _HEADER.match(normalize_punctuation(line)) is not None


def parse_definitions(definitions: Iterable[str]) -> Macros:
    """Return the operators, with the kind of each parameter. One may call another, in any order.

    Raises:
        FormulaError: If a definition is malformed, recursive or too large, shadows another name,
            or has a parameter that is unused or used as two kinds.
    """
    return _parse_definitions(tuple(dict.fromkeys(definitions)))


@lru_cache(maxsize=8)
def _parse_definitions(definitions: tuple[str, ...]) -> Macros:
    require_operator_count(definitions)
    macros: dict[str, Macro] = {}
    for macro in map(_parse_header, definitions):
        key = normalize_name(macro.name)
        if key in GOANT.spellings:
            raise FormulaError(f"The operator {macro.signature} shadows a built-in one. Rename it.")
        if macros.setdefault(key, macro) != macro:
            raise FormulaError(f"The operator {macro.name} has two different definitions.")
    return {key: _infer_kinds(macro, macros) for key, macro in macros.items()}


def _parse_header(definition: str) -> Macro:
    if len(definition) > MAX_LENGTH:
        raise FormulaError(
            f"An operator has {len(definition):,} characters (limit {MAX_LENGTH:,})."
        )
    if not (header := _HEADER.match(normalize_punctuation(definition))):
        quoted = repr(definition[:_MAX_QUOTED_LENGTH])
        raise FormulaError(f"{quoted} does not define an operator. {DEFINITION_HINT}")
    name, texts = header[1], header[2].split(",") if header[2].strip() else []
    if len(texts) > MAX_PARAMETER_COUNT:
        raise FormulaError(f"{name} has {len(texts)} parameters (limit {MAX_PARAMETER_COUNT}).")
    parameters: list[Parameter] = []
    for text in texts:
        try:
            parameters.append(_parse_parameter(text, parameters))
        except ValueError as problem:
            quoted = repr(text.strip()[:_MAX_QUOTED_LENGTH])
            raise FormulaError(f"The parameter {quoted} of {name} {problem}.") from None
    return Macro(name, tuple(parameters), definition[header.end() :].strip())


def _parse_parameter(text: str, earlier: list[Parameter]) -> Parameter:
    name, has_default, default_text = (part.strip() for part in text.partition("="))
    key = normalize_name(name)
    if not name.isidentifier():
        raise ValueError("is not a name")
    if key in STANDARD_FIELDS:
        raise ValueError("shadows the field of that name")
    if any(key == normalize_name(parameter.name) for parameter in earlier):
        raise ValueError("is repeated")
    if not has_default:
        if earlier and earlier[-1].default is not None:
            raise ValueError("needs a default, since it follows a parameter that has one")
        return Parameter(name)
    try:
        default = evaluate_constant(parse(default_text))
    except FormulaError:
        default = None
    if default is None:
        raise ValueError("must have a number as its default")
    return Parameter(name, default)


def expand_with_placeholders(macro: Macro, macros: Macros) -> tuple[Formula, dict[str, set[Param]]]:
    """Parse the body with a placeholder field for each parameter.

    Returns:
        The body, and the literals that each field's name is used as.
    """
    kinds: dict[str, set[Param]] = {}

    def record_kind(param: Param, argument: Formula) -> Literal | None:
        names = argument.fields
        is_name = param is not Param.GROUP or not argument.args
        if not (names and is_name and all(n.startswith(_PLACEHOLDER_PREFIX) for n in names)):
            return None
        for name in names:
            kinds.setdefault(name, set()).add(param)
        return _PLACEHOLDER_LITERALS.get(param, 0.5)

    variables = {
        normalize_name(parameter.name): make_field(_PLACEHOLDER_PREFIX + parameter.name)
        for parameter in macro.parameters
    }
    state = ParseState(macros, intercept_literal=record_kind, call_stack=[macro.name])
    try:
        return Parser(macro.body, GOANT, state, variables).parse_formula(), kinds
    except FormulaError as error:
        raise (error if len(state.call_stack) > 1 else macro.locate_error(error)) from None


def _infer_kinds(macro: Macro, macros: Macros) -> Macro:
    body, kinds_by_field = expand_with_placeholders(macro, macros)
    parameters = []
    for parameter in macro.parameters:
        field = _PLACEHOLDER_PREFIX + parameter.name
        kinds, is_operand = sorted(kinds_by_field.get(field, ())), field in body.fields
        subject = f"The parameter '{parameter.name}' of {macro.name}"
        if not (kinds or is_operand):
            raise FormulaError(f"{subject} is never used.")
        if Param.GROUP in kinds and (len(kinds) > 1 or is_operand or parameter.default is not None):
            raise FormulaError(f"{subject} is used both as a group and as a number.")
        # A number may serve twice, as in decay_exp(x, w, 1 - 1 / w). A window is the stricter use.
        kind = Param.WINDOW if Param.WINDOW in kinds else next(iter(kinds), None)
        parameters.append(parameter._replace(kind=kind))
    return replace(macro, parameters=tuple(parameters))
