"""The tokenizer, and errors that point at a position in formula text."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from goant.errors import FormulaError


class Token(NamedTuple):
    kind: Literal["name", "quoted", "number", "symbol", "end"]
    text: str
    position: int


# One-to-one substitutes for ASCII from word processors, PDFs and Chinese input methods.
_HOMOGLYPHS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212), ord("-")),
    **dict.fromkeys((0x00D7, 0x2217), ord("*")),
    **dict.fromkeys((0x200B, 0xFEFF), ord(" ")),
    0x00F7: ord("/"),
    0x3001: ord(","),
}
_UNICODE_OPERATORS = {"\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_SYMBOL = re.compile(r"[<>=!]=|&&|\|\||\*\*|\.[*/^]|.", re.DOTALL)
_QUOTED = re.compile(r"`((?:[^`]|``)*+)`")
_COMMENT = re.compile(r"#.*|/\*(?s:.*?)(?:\*/|\Z)")
_EXCERPT_RADIUS = 60
_MAX_CAUSE_LENGTH = 200


def normalize_punctuation(text: str) -> str:
    """Replace full-width and typographic characters by ASCII, keeping every position."""
    return text.translate(_HOMOGLYPHS)


def tokenize(text: str, *, skips_comments: bool = False) -> list[Token]:
    """Return the tokens and a final `end` token. An unknown character becomes a symbol token."""
    normalized = normalize_punctuation(text)
    tokens = []
    start = 0
    while start < len(text):
        if normalized[start].isspace():
            end = start + 1
        elif skips_comments and (comment := _COMMENT.match(normalized, start)):
            end = comment.end()
        elif text[start] == "`":
            if not (quoted := _QUOTED.match(text, start)):
                raise build_error_at(text, start, "This backtick is never closed")
            end = quoted.end()
            tokens.append(Token("quoted", quoted[1].replace("``", "`"), start))
        elif digits := _NUMBER.match(normalized, start):
            end = digits.end()
            tokens.append(Token("number", digits[0], start))
        elif (end := _find_name_end(text, start)) > start:
            tokens.append(Token("name", text[start:end], start))
        else:
            symbol = _SYMBOL.findall(normalized, start, start + 2)[0]
            end = start + len(symbol)
            tokens.append(Token("symbol", _UNICODE_OPERATORS.get(symbol, symbol), start))
        start = end
    return [*tokens, Token("end", "", len(text.rstrip()))]


def list_called_names(tokens: Iterable[Token]) -> set[str]:
    """Return the normalised names that an opening bracket follows."""
    pairs = pairwise(tokens)
    return {normalize_name(a.text) for a, b in pairs if a.kind == "name" and b.text == "("}


def _find_name_end(text: str, start: int) -> int:
    """Match an identifier, or a name of another dialect: `$close`, `IndClass.sector`."""
    end = start + (text[start] == "$")
    if not text[end : end + 1].isidentifier():
        return start
    while end < len(text) and (
        ("_" + text[end]).isidentifier()
        or (text[end] == "." and text[end + 1 : end + 2].isidentifier())
    ):
        end += 1
    return end


def build_error_at(text: str, position: int, cause: str, hint: str = "") -> FormulaError:
    """Return an error that quotes `text` around `position`, with a caret under it."""
    start, end = max(0, position - _EXCERPT_RADIUS), position + _EXCERPT_RADIUS
    before = ("..." if start else "") + _replace_unprintable(text[start:position])
    after = _replace_unprintable(text[position:end]) + ("..." if end < len(text) else "")
    display_width = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in before)
    if len(cause) > _MAX_CAUSE_LENGTH:  # It may quote a long token or argument.
        cause = cause[:_MAX_CAUSE_LENGTH] + "..."
    headline = _replace_unprintable(f"{cause} (position {position + 1}). {hint}").rstrip()
    return FormulaError(f"{headline}\n  {before}{after}\n  {' ' * display_width}^")


def _replace_unprintable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case or width."""
    return unicodedata.normalize("NFKC", name).casefold()


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return "Did you mean ...?" with the closest candidate, or "" if none is close."""
    by_normalized = {normalize_name(candidate): candidate for candidate in candidates}
    query = normalize_name(name)
    if f"ts_{query}" in by_normalized:
        query = f"ts_{query}"
    matches = difflib.get_close_matches(query, by_normalized, n=1)
    return f"Did you mean '{by_normalized[matches[0]]}'?" if matches else ""
