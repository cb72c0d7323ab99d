"""Convert formulas that a spreadsheet saved to the lines of a formula file."""

import csv
import re

from goant.formula.tokens import normalize_name

_FORMULA_HEADINGS = ("formula", "expression", "expr", "公式", "表达式")
_NAME_HEADINGS = ("name", "id", "alpha", "factor", "名称", "因子")
_MAX_HEADER_LINES = 10
# Two cells as the clipboard gives them. An operator between spaces continues a formula instead.
_NAME_AND_FORMULA = re.compile(r"\w[\w#. ]*\t(?![-+*/<>=]+\s)[^\t]+")
_QUOTED_CELL = re.compile(r'\s*"([^"]*)",?\s*')


def convert_table(lines: list[str]) -> list[str]:
    """Return `lines` as `name: formula` or bare formulas, with their line numbers kept.

    The lines may be a table with a formula column, a name and a formula separated by a tab, or
    quoted cells. Any other line is unchanged.
    """
    for index, line in enumerate(lines[:_MAX_HEADER_LINES]):
        for delimiter in ",\t;":
            headings = list(map(normalize_name, _split_cells(line, delimiter)))
            if (formula_index := _find_column(headings, _FORMULA_HEADINGS)) is None:
                continue
            # In `f(x, expr, w)`, the word is an argument.
            is_code = any(heading.count("(") != heading.count(")") for heading in headings)
            if not (is_code or "=" in line or line.lstrip().startswith("#")):
                name_index = _find_column(headings, _NAME_HEADINGS)
                rows = (_split_cells(row, delimiter) for row in lines[index + 1 :])
                body = [_format_row(row, len(headings), name_index, formula_index) for row in rows]
                return [""] * (index + 1) + body
    if all(_NAME_AND_FORMULA.fullmatch(line) for line in lines if line.strip()):
        return [line.replace("\t", ": ") if line.strip() else "" for line in lines]
    return [match[1] if (match := _QUOTED_CELL.fullmatch(line)) else line for line in lines]


def _split_cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _find_column(headings: list[str], names: tuple[str, ...]) -> int | None:
    return next((headings.index(name) for name in names if name in headings), None)


def _format_row(cells: list[str], width: int, name_index: int | None, formula_index: int) -> str:
    """Cells beyond `width` come from the commas of an unquoted formula, and are joined to it."""
    stop = formula_index + 1 + max(len(cells) - width, 0)
    cells = [*cells[:formula_index], ",".join(cells[formula_index:stop]), *cells[stop:]]
    cells += [""] * width
    name, formula = "" if name_index is None else cells[name_index], cells[formula_index]
    return f"{name}: {formula}" if name and formula else formula
