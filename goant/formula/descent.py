"""The precedence-climbing parser that every dialect shares. The text is never executed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from goant.errors import FormulaError
from goant.formula import calls
from goant.formula.calls import Argument, CallError
from goant.formula.dialects.dialect import GOANT, UNARY_PRECEDENCE, BuildError, Dialect, Function
from goant.formula.dialects.registry import DIALECTS
from goant.formula.macro import Macro, Macros
from goant.formula.operators import MAX_LENGTH, Param
from goant.formula.tokens import Token, build_error_at, normalize_name, suggest_name, tokenize
from goant.formula.tree import Formula, Literal, make_call, make_field, make_number

MAX_NESTING = 100
MAX_SIZE = 2_000
MAX_EXPANDED_TOKENS = 10_000

_MIN_PRECEDENCE = -10
_QUOTES = ("'", '"')


@dataclass
class ParseState:
    """What a formula's parser shares with the parsers of the macros that it expands.

    Attributes:
        notes: The choices made where the text has two readings.
        intercept_literal: May supply a literal's value, instead of its argument's.
    """

    macros: Macros
    notes: list[str] = field(default_factory=list)
    intercept_literal: Callable[[Param, Formula], Literal | None] = lambda param, argument: None
    nesting: int = 0
    expanded_token_count: int = 0
    call_stack: list[str] = field(default_factory=list)


class Parser:
    """Parses `text` once. `variables` has a macro's arguments, by normalised name."""

    def __init__(
        self, text: str, dialect: Dialect, state: ParseState, variables: Mapping[str, Formula] = {}
    ) -> None:
        self._text, self._dialect, self._state = text, dialect, state
        tokens = tokenize(text, skips_comments=dialect.has_variables)
        self._tokens = tokens[::-1]
        self._overloads = dialect.create_overloads(tokens, state.notes)
        self._variables = dict(variables)
        self._unused_variables: dict[str, Token] = {}

    def parse_formula(self) -> Formula:
        if len(self._tokens) == 1:
            raise FormulaError("The formula is empty.")
        try:
            formula = self._parse_statements()
        except CallError as error:
            raise self._build_error(error.token, error.cause, error.hint) from None
        if self._next_token.kind != "end":
            raise self._build_unexpected_token_error("an operator or the end")
        for token in self._unused_variables.values():
            raise self._build_error(token, f"The variable '{token.text}' is never used")
        for name, reason in self._dialect.placeholders.items():
            if name in formula.fields:
                raise FormulaError(reason)
        return formula

    @property
    def _next_token(self) -> Token:
        return self._tokens[-1]

    def _is_at_symbol(self, symbol: str) -> bool:
        return self._next_token[:2] == ("symbol", symbol)

    def _accept_symbol(self, symbol: str) -> Token | None:
        return self._tokens.pop() if self._is_at_symbol(symbol) else None

    def _accept_assignment_target(self) -> Token | None:
        """Consume `name =`, unless `=` is a comparison in this dialect."""
        is_assignment = self._next_token.kind == "name" and self._tokens[-2][:2] == ("symbol", "=")
        if not is_assignment or "=" in self._dialect.infix:
            return None
        target, _ = self._tokens.pop(), self._tokens.pop()
        return target

    def _parse_statements(self) -> Formula:
        """Parse `a = ...; b = ...; result`. The last statement's value is the formula."""
        while True:
            target = self._accept_assignment_target() if self._dialect.has_variables else None
            formula = self._parse_expression()
            if not (self._accept_symbol(";") and target) or self._next_token.kind == "end":
                return formula
            key = normalize_name(target.text)
            self._variables[key], self._unused_variables[key] = formula, target

    def _parse_expression(self, min_precedence: float = _MIN_PRECEDENCE) -> Formula:
        """Parse operands joined by operators whose precedence exceeds `min_precedence`."""
        self._state.nesting += 1
        # One tree level takes at most two: an operand, and its parentheses or its call.
        if self._state.nesting > 2 * MAX_NESTING + 1:
            raise self._build_nesting_error(self._next_token)
        left = self._parse_operand()
        previous_precedence = None
        while self._next_token.kind in ("symbol", "name"):
            infix = self._dialect.infix.get(self._next_token.text.lower())
            if infix is None or infix.precedence <= min_precedence:
                break
            token = self._tokens.pop()
            if not infix.chains and infix.precedence == previous_precedence:
                raise self._build_error(token, f"'{token.text}' does not chain", "Add brackets.")
            right = self._parse_expression(infix.precedence)
            left = self._build_node(token, infix.build, left, right)
            previous_precedence = infix.precedence
        conditional = self._dialect.conditional if min_precedence == _MIN_PRECEDENCE else None
        if conditional and (question_mark := self._accept_symbol("?")):
            if_true = self._parse_expression()
            if not self._accept_symbol(":"):
                raise self._build_unexpected_token_error("':'")
            if_false = self._parse_expression()
            left = self._build_node(question_mark, conditional, left, if_true, if_false)
        self._state.nesting -= 1
        return left

    def _parse_operand(self) -> Formula:
        while self._accept_symbol("+"):
            pass
        token = self._next_token
        if self._accept_symbol("-"):
            operand = self._parse_expression(UNARY_PRECEDENCE)
            return self._build_node(token, make_call, "neg", operand)
        if self._accept_symbol("("):
            inner = self._parse_expression()
            self._expect_closing_bracket(token, "an operator or ')'")
            return inner
        if token.kind in ("symbol", "end"):
            raise self._build_unexpected_token_error("a field, a number or a function")
        self._tokens.pop()
        if token.kind == "number":
            if math.isinf(value := float(token.text)):
                raise self._build_error(token, f"The number {token.text} is too large")
            if self._next_token[:2] == ("name", self._dialect.window_suffix):
                self._tokens.pop()
            return make_number(value)
        if token.kind == "quoted":
            return make_field(token.text)
        if bracket := self._accept_symbol("("):
            return self._parse_call(token, bracket)
        if self._variables and (key := normalize_name(token.text)) in self._variables:
            self._unused_variables.pop(key, None)
            return self._variables[key]
        return self._build_node(token, self._dialect.read_name, token.text)

    def _expect_closing_bracket(self, bracket: Token, expected: str) -> None:
        if self._next_token.kind == "end":
            raise self._build_error(bracket, "This bracket is never closed")
        if not self._accept_symbol(")"):
            raise self._build_unexpected_token_error(expected)

    def _parse_call(self, token: Token, bracket: Token) -> Formula:
        key = normalize_name(token.text)
        name, macro = self._dialect.spellings.get(key), self._state.macros.get(key)
        if macro and name:
            cause = (
                f"The operator {macro.signature} shadows {name} of the {self._dialect.name} dialect"
            )
            raise self._build_error(token, cause, "Rename it.")
        if macro:
            return self._expand_macro(token, macro, self._parse_arguments(bracket, True))
        if name is None:
            raise self._build_unknown_function_error(token)
        if name in self._dialect.unsupported:
            raise self._build_unsupported_error(token, self._dialect.unsupported[name])
        arguments = self._parse_arguments(bracket, self._dialect.has_variables)
        overloads = self._overloads.get(name) or self._dialect.functions[name]
        overload = calls.select_overload(token, name, overloads, arguments)
        operands, literals, options = calls.bind_arguments(token, name, overload, arguments)
        values = [
            self._read_literal(name, overload, param, argument)
            for param, argument in zip(overload.params, literals, strict=True)
        ]
        return self._build_node(token, overload.build, *operands, *values, *options)

    def _parse_arguments(self, bracket: Token, allows_keywords: bool) -> list[Argument]:
        self._state.nesting += 1
        arguments: list[Argument] = []
        while not self._is_at_symbol(")") and (not arguments or self._accept_symbol(",")):
            token = self._next_token
            keyword = self._accept_assignment_target() if allows_keywords else None
            text = self._accept_quoted_text() if keyword else None
            value = self._parse_expression() if text is None else text
            arguments.append(Argument(token, keyword.text if keyword else None, value))
        self._expect_closing_bracket(bracket, "an operator, ',' or ')'")
        self._state.nesting -= 1
        return arguments

    def _accept_quoted_text(self) -> str | None:
        opening = self._next_token
        if opening.kind != "symbol" or opening.text not in _QUOTES:
            return None
        self._tokens.pop()
        while not (closing := self._accept_symbol(opening.text)):
            if self._tokens.pop().kind == "end":
                raise self._build_error(opening, "This quote is never closed")
        return self._text[opening.position + 1 : closing.position].strip()

    def _read_literal(
        self, name: str, overload: Function, param: Param, argument: Argument
    ) -> Literal:
        literal = self._state.intercept_literal(param, calls.require_formula(name, argument))
        if literal is not None:
            return literal
        floors = self._dialect.floors_windows
        return calls.read_literal(name, param, argument, overload.min_window, floors_windows=floors)

    def _expand_macro(self, token: Token, macro: Macro, arguments: list[Argument]) -> Formula:
        state, stack = self._state, self._state.call_stack
        if macro.name in stack:
            cycle = " -> ".join([*stack[stack.index(macro.name) :], macro.name])
            raise self._build_error(token, f"The operator {macro.name} is recursive: {cycle}")
        parser = Parser(macro.body, GOANT, state, macro.bind_arguments(token, arguments))
        state.expanded_token_count += len(parser._tokens)
        if state.expanded_token_count > MAX_EXPANDED_TOKENS:
            cause = f"The operators expand to more than {MAX_EXPANDED_TOKENS:,} tokens"
            raise self._build_error(token, cause)
        stack.append(macro.name)
        state.nesting += 1
        try:
            formula = parser.parse_formula()
        except FormulaError as error:
            # The innermost operator is the one whose body the message quotes.
            raise (error if stack[-1] != macro.name else macro.locate_error(error)) from None
        stack.pop()
        state.nesting -= 1
        return formula

    def _build_node(self, token: Token, build: Callable[..., Formula], *arguments: Any) -> Formula:
        try:
            formula = build(*arguments)
        except BuildError as reason:
            raise self._build_unsupported_error(token, str(reason)) from None
        if formula.depth > MAX_NESTING:
            raise self._build_nesting_error(token)
        if formula.size > MAX_SIZE or len(formula.text) > MAX_LENGTH:
            limits = f"The limits are {MAX_SIZE:,} nodes and {MAX_LENGTH:,} characters."
            raise self._build_error(token, "The formula is too large", limits)
        return formula

    def _build_error(self, token: Token, cause: str, hint: str = "") -> FormulaError:
        return build_error_at(self._text, token.position, cause, hint)

    def _build_unsupported_error(self, token: Token, reason: str) -> FormulaError:
        return self._build_error(token, f"GoAnt cannot compute '{token.text}'", reason)

    def _build_nesting_error(self, token: Token) -> FormulaError:
        return self._build_error(token, f"The formula is nested more than {MAX_NESTING} deep")

    def _build_unexpected_token_error(self, expected: str) -> FormulaError:
        token = self._next_token
        if token.kind == "end":
            return self._build_error(token, f"The formula ends where {expected} should follow")
        if token.kind == "symbol" and token.text in self._dialect.unsupported:
            return self._build_unsupported_error(token, self._dialect.unsupported[token.text])
        is_quotable = token.kind == "name" or token.text in "'\"[]"
        hint = "Enclose a name with special characters in `backticks`." if is_quotable else ""
        return self._build_error(token, f"Expected {expected}, not {token.text!r}", hint)

    def _build_unknown_function_error(self, token: Token) -> FormulaError:
        name = normalize_name(token.text)
        other_dialects = [d.name for d in DIALECTS.values() if name in d.spellings]
        macro_names = (macro.name for macro in self._state.macros.values())
        hints = [suggest_name(token.text, [*self._dialect.functions, *macro_names])]
        if other_dialects:
            hints.append(f"It exists in the {' dialect and the '.join(other_dialects)} dialect.")
        return self._build_error(token, f"Unknown operator '{token.text}'", " ".join(hints).strip())
