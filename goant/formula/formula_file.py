"""Formula files: one formula per line, as `name: formula` or without a name, or AlphaGen's JSON."""

import json
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from goant.errors import FormulaError
from goant.formula.definitions import DEFINITION_HINT, is_definition, parse_definitions
from goant.formula.dialects.alphagen import ALPHAGEN
from goant.formula.dialects.dialect import GOANT
from goant.formula.dialects.registry import detect_dialects, get_dialect
from goant.formula.formula_table import convert_table
from goant.formula.library import load_builtin_library
from goant.formula.operators import MAX_LENGTH
from goant.formula.parser import parse
from goant.formula.settings import is_operator_path
from goant.formula.tokens import normalize_punctuation, tokenize
from goant.formula.tree import Formula

MAX_FILE_BYTES = 20_000_000

_MAX_QUOTED_LENGTH = 80
# A name has no `?` or backtick, so a colon in `c ? a : b` or in a quoted column never matches.
_NAMED_LINE = re.compile(r"([^:\uff1a?\uff1f`]*)[:\uff1a](.*)", re.DOTALL)
_COMMENT_AFTER_CODE = re.compile(r"[;)]\s*#|/\*")


@dataclass
class FormulaCollection:
    """The valid formulas of a file or list, by name and in order.

    Attributes:
        errors: The message of each invalid entry, which starts with its line number.
        notes: The choices made where the text has two readings.
        line_numbers: The first line of each of `formulas`.
    """

    formulas: dict[str, Formula] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    line_numbers: dict[str, int] = field(default_factory=dict)

    def require_valid(self) -> dict[str, Formula]:
        """Return `formulas`, or raise the first of `errors` as a `FormulaError`."""
        if self.errors:
            raise FormulaError(self.errors[0])
        return self.formulas


class _Entry(NamedTuple):
    line_number: int
    name: str
    text: str


def read_collection(
    path: str | PathLike[str],
    dialect: str = "goant",
    operators: Sequence[str] = (),
    *,
    encoding: str = "utf-8",
) -> FormulaCollection:
    """Read a formula file or an AlphaGen pool. `operators` has the user's definitions.

    If no file exists at `path`, `alpha158` and `alpha101` select the built-in libraries.

    Raises:
        FormulaError: If the file is unreadable, too large, not in `encoding`, or has no valid
            formula.
    """
    if library := load_builtin_library(path):
        return FormulaCollection(dict(library.formulas))
    text = _read_text(path, encoding)
    try:
        if text.lstrip().startswith("{") or '"exprs"' in text:
            entries = [_Entry(n, "", x) for n, x in enumerate(_list_pool_expressions(text), 1)]
            collection = _parse_entries(entries, ALPHAGEN.name, operators, "Expression")
        else:
            collection = parse_collection(convert_table(text.splitlines()), dialect, operators)
    except FormulaError as error:
        raise FormulaError(f"{path}: {error}") from None
    collection.errors = [f"{path}: {error}" for error in collection.errors]
    if not collection.formulas:
        raise FormulaError(next(iter(collection.errors), f"{path} contains no formulas."))
    return collection


def read_formulas(
    path: str | PathLike[str],
    dialect: str = "goant",
    operators: Sequence[str] = (),
    *,
    encoding: str = "utf-8",
) -> dict[str, Formula]:
    """Like `read_collection`, but raise `FormulaError` for any invalid line."""
    return read_collection(path, dialect, operators, encoding=encoding).require_valid()


def read_definitions(source: str | PathLike[str], *, encoding: str = "utf-8") -> list[str]:
    """Return the operators' definitions in `source`, which is a text or a file's path.

    Each line has one definition. An indented line may continue the previous one.

    Raises:
        FormulaError: If the file is unreadable, or `source` is empty or has any other line.
    """
    is_file = is_operator_path(source)
    content = _read_text(source, encoding) if is_file else str(source)
    subject = str(source) if is_file else f"operators={content[:_MAX_QUOTED_LENGTH]!r}"
    definitions: list[list[str]] = []
    for line_number, line in enumerate(content.splitlines(), 1):
        if not (text := line.strip()) or text.startswith("#"):
            continue
        if is_definition(text):
            definitions.append([text])
        elif definitions and line[0].isspace():
            definitions[-1].append(text)
        else:
            raise FormulaError(
                f"{subject}: Line {line_number} does not define an operator. {DEFINITION_HINT}"
            )
    if not definitions:
        raise FormulaError(f"{subject} contains no operators.")
    return list(map(" ".join, definitions))


def _read_text(path: str | PathLike[str], encoding: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise FormulaError(f"{path}: The file exceeds the limit of {MAX_FILE_BYTES:,} bytes.")
        return content.decode(encoding).lstrip("\ufeff")
    except OSError as error:
        raise FormulaError(f"Cannot read the formula file {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise FormulaError(
            f"Cannot decode {path} with encoding={encoding!r} ({error}). Save it as UTF-8, or "
            "set --encoding, for example to gb18030 or utf-16."
        ) from None


def parse_collection(
    lines: Iterable[str], dialect: str = "goant", operators: Sequence[str] = ()
) -> FormulaCollection:
    """Parse one formula per line, skipping blank lines and `#` comments.

    The n-th formula is named `f<n>` unless its line starts with `name:`. In GoAnt's dialect, a
    line may define an operator. In one with variables, a line that ends in an assignment is
    continued by the next, unless that is blank or named.

    Raises:
        FormulaError: If `dialect` or a definition is invalid.
    """
    has_variables, lines = get_dialect(dialect).has_variables, list(lines)
    entries: list[_Entry] = []
    definitions, is_continued = list(operators), False
    for line_number, line in enumerate(lines, 1):
        text = line.lstrip("\ufeff").strip()
        if not text or text.startswith("#"):
            is_continued &= bool(text)
        elif dialect == GOANT.name and is_definition(text):
            definitions.append(text)
        else:
            name, text = split_name(text)
            if is_continued and not name and len(entries[-1].text) <= MAX_LENGTH:
                entries[-1] = entries[-1]._replace(text=f"{entries[-1].text}\n{text}")
            else:
                entries.append(_Entry(line_number, name, text))
            is_continued = has_variables and _ends_in_assignment(text)
    return _parse_entries(entries, dialect, definitions, "Line" if len(lines) > 1 else None)


def parse_named_formulas(
    lines: Iterable[str], dialect: str = "goant", operators: Sequence[str] = ()
) -> dict[str, Formula]:
    """Like `parse_collection`, but raise `FormulaError` for any invalid line."""
    return parse_collection(lines, dialect, operators).require_valid()


def split_name(line: str) -> tuple[str, str]:
    """Return the name of `line`, which may be empty, and its formula."""
    match = _NAMED_LINE.match(line)
    if not match or _COMMENT_AFTER_CODE.search(match[1]):
        return "", line
    return match[1].strip(), match[2].strip()


def _ends_in_assignment(line: str) -> bool:
    """Test whether the last statement of `line` is `name = value;`."""
    if "=" not in normalize_punctuation(line) or len(line) > MAX_LENGTH:
        return False
    try:
        texts = [token.text for token in tokenize(line, skips_comments=True)[:-1]]
    except FormulaError:
        return False
    start = max((index + 1 for index, text in enumerate(texts[:-1]) if text == ";"), default=0)
    return texts[-1:] == [";"] and texts[start + 1 : start + 2] == ["="]


def _list_pool_expressions(text: str) -> list[str]:
    try:
        expressions = json.loads(text).get("exprs")
    except (ValueError, RecursionError) as error:
        raise FormulaError(f"The file is not valid JSON: {error}.") from None
    if not (isinstance(expressions, list) and all(isinstance(x, str) for x in expressions)):
        raise FormulaError('A JSON file must be an AlphaGen pool, with a list of texts as "exprs".')
    return expressions


def _parse_entries(
    entries: Sequence[_Entry], declared: str, operators: Sequence[str], label: str | None
) -> FormulaCollection:
    """Parse `entries`. An error starts with `label` and the entry's number, if there is a label."""
    macros, collection = parse_definitions(operators), FormulaCollection()
    dialects = detect_dialects([entry.text for entry in entries], declared, set(macros))
    for other in set(dialects) - {declared}:
        collection.notes.append(
            f"{dialects.count(other)} of {len(entries)} formulas are read in the {other} dialect, "
            f"since {declared} lacks some of their syntax."
        )
    line_by_name = {entry.name: entry.line_number for entry in reversed(entries)}
    for index, (entry, dialect) in enumerate(zip(entries, dialects, strict=True), 1):
        name, notes = entry.name or _make_unique_name(f"f{index}", line_by_name), list[str]()
        try:
            if entry.name and line_by_name[name] != entry.line_number:
                cause = f"the name {name!r} is also on line {line_by_name[name]}"
                raise FormulaError(f"{cause}. Names must be unique.")
            collection.formulas[name] = parse(entry.text, dialect, macros, notes)
            collection.line_numbers[name] = entry.line_number
        except FormulaError as error:
            collection.errors.append(
                f"{label} {entry.line_number}: {error}" if label else str(error)
            )
        collection.notes += (f"{name}: {note}" for note in notes)
    return collection


def _make_unique_name(name: str, reserved_names: Container[str]) -> str:
    while name in reserved_names:
        name += "_"
    return name
