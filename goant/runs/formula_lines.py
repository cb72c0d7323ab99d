"""Errors in lines of formulas, located in the text as the user typed it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from goant.errors import FormulaError
from goant.formula.formula_file import FormulaCollection, split_name
from goant.formula.frequency import list_reductions
from goant.formula.parser import bind_names
from goant.market.loading import DataSource
from goant.runs.scoring import list_columns
from goant.search.context import EvaluationContext
from goant.search.settings import RunSettings

_LINE_PREFIX = re.compile(r"Line (\d+): ")
_POSITION = re.compile(r" \(position (\d+)\)")
_QUOTED_NAME = re.compile(r"'(.+?)'")


class LineError(NamedTuple):
    """`line` and `column` count from 1. `column` is None if the error has no position."""

    line: int
    column: int | None
    text: str
    message: str


def locate_syntax_error(lines: Sequence[str], error: str) -> LineError:
    """Locate `error`, one of the errors of `parse_collection(lines)`."""
    prefix = _LINE_PREFIX.match(error)
    line_number, error = (int(prefix[1]), error[prefix.end() :]) if prefix else (1, error)
    position = _POSITION.search(error)
    if position is None:
        return LineError(line_number, None, lines[line_number - 1], _get_cause(error))
    # The position is in the formula, which lacks the name and the indentation, and may span lines.
    offset = int(position[1])
    for index in range(line_number - 1, len(lines)):
        text = lines[index].lstrip("\ufeff").strip()
        if text.startswith("#"):
            continue
        text = split_name(text)[1] if index < line_number else text
        start = len(lines[index].rstrip()) - len(text)
        if offset <= len(text) + 1:
            return LineError(index + 1, start + offset, lines[index], _get_cause(error))
        offset -= len(text) + 1
    return LineError(line_number, None, lines[line_number - 1], _get_cause(error))


def find_data_errors(
    lines: Sequence[str], collection: FormulaCollection, data: DataSource, settings: RunSettings
) -> dict[str, LineError]:
    """Return, by name, the error of each formula that reads something that `data` lacks."""
    columns = list_columns(collection.formulas.values())
    market = EvaluationContext(data, settings, extra_columns=columns).market
    has_intraday_data = settings.intraday or settings.bar or market.schema.intraday
    errors = {}
    for name, formula in collection.formulas.items():
        line_number = collection.line_numbers[name]
        line = lines[line_number - 1]
        try:
            if not has_intraday_data and (reductions := list(list_reductions([formula]))):
                operator = reductions[0].op
                raise FormulaError(f"'{operator}' requires intraday data. Pass it with --intraday.")
            bind_names(
                formula, market.numeric_columns, market.group_columns, market.intraday_columns
            )
        except FormulaError as error:
            cause = _get_cause(str(error))
            errors[name] = LineError(line_number, _find_quoted_name(line, cause), line, cause)
    return errors


def _get_cause(error: str) -> str:
    """Remove the position and the excerpt, which refer to the formula and not to its line."""
    return _POSITION.sub("", error.partition("\n")[0])


def _find_quoted_name(line: str, cause: str) -> int | None:
    """Return the column in `line` of the first name that `cause` quotes."""
    if (name := _QUOTED_NAME.search(cause)) is None:
        return None
    start = len(line.rstrip()) - len(split_name(line.strip())[1])
    pattern = re.compile(rf"(?<!\w){re.escape(name[1])}(?!\w)", re.IGNORECASE)
    return match.start() + 1 if (match := pattern.search(line, start)) else None
