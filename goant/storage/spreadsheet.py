"""CSV files in which text stays text when a spreadsheet opens them."""

from pathlib import Path

import pandas as pd

from goant.storage.atomic import write_text_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_cell(cell: object) -> object:
    # Spreadsheets read what follows an apostrophe as text.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def format_csv(table: pd.DataFrame) -> str:
    escaped = table.rename(columns=_escape_cell)
    for name in escaped.select_dtypes(exclude=["number", "bool", "datetime"]):
        escaped[name] = escaped[name].map(_escape_cell)
    return escaped.to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    write_text_atomically(path, format_csv(table))
