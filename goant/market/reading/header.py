"""Find the header among the first rows of a text file or worksheet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from goant.errors import DataError
from goant.market.reading.headings import normalize_heading
from goant.market.reading.raw_table import LEVEL_SEPARATOR
from goant.market.reading.vendors import KNOWN_KEYS, get_heading_keys, get_vendor_keys

MAX_HEADER_ROWS = 60
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_NUMERIC_START = re.compile(r"$|\d(?!\. )")
_CLOSE_KEYS = get_heading_keys("close") | get_vendor_keys("close")
_SYMBOL_KEYS = get_heading_keys("symbol") | {"symbols", "tickers"}


class NoHeaderError(DataError):
    """A file is empty or is not a table of market data. Within a directory, it is skipped."""


@dataclass(frozen=True)
class HeaderKeys:
    """Normalised headings: `known` identify the header row, and `verbatim` stay strings."""

    known: Collection[str] = KNOWN_KEYS
    verbatim: Collection[str] = ()


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    first_data_row: int


def count_numbers(cells: Sequence[str]) -> int:
    return sum(_NUMBER.fullmatch(cell.strip(' "')) is not None for cell in cells)


def count_known_headings(cells: Sequence[str], known_keys: Collection[str]) -> int:
    keys = {normalize_heading(cell) for cell in cells if not _NUMERIC_START.match(cell)}
    return len(keys.intersection(known_keys))


def find_header(rows: Sequence[Sequence[str]], known_keys: Collection[str]) -> Header | None:
    """Select the row with the most known headings. Titles may precede it, and units follow it."""
    counts = [count_known_headings(row, known_keys) for row in rows]
    if not any(counts):
        return None
    index = counts.index(max(counts))
    header = _find_wide_header(rows, index) or Header(tuple(map(str.strip, rows[index])), index + 1)
    keys = {normalize_heading(name.split(LEVEL_SEPARATOR)[0]) for name in header.names}
    # Rows without a digit are skipped only in a price table: a list of tickers has no digits.
    if keys & _CLOSE_KEYS:
        for number in range(header.first_data_row, len(rows)):
            if re.search(r"\d", "".join(rows[number])):
                return Header(header.names, number)
    return header


def _find_wide_header(rows: Sequence[Sequence[str]], index: int) -> Header | None:
    """Detect a row of symbols below or above the fields, as yfinance and pandas write it."""
    fields = [cell.strip() for cell in rows[index]]
    for adjacent in (index + 1, index - 1):
        if not 0 <= adjacent < len(rows) or len(rows[adjacent]) != len(fields) or len(fields) < 3:
            continue
        symbols = [cell.strip() for cell in rows[adjacent]]
        next_row = max(index, adjacent) + 1
        date_index = _find_date_index(rows[next_row]) if next_row < len(rows) else None
        has_repeats = 2 * len(set(fields[1:])) < len(fields) and not re.search(r"\d", symbols[0])
        # CSMAR's second row translates the headings, of which the first is the symbol's.
        is_labelled = normalize_heading(symbols[0]) in _SYMBOL_KEYS
        is_labelled &= normalize_heading(fields[0]) not in _SYMBOL_KEYS
        if date_index is not None or (all(symbols[1:]) and (has_repeats or is_labelled)):
            pairs = zip(fields, symbols, strict=True)
            names = [LEVEL_SEPARATOR.join(filter(None, pair)) for pair in pairs]
            names[date_index or 0] = "date"
            return Header(tuple(names), next_row)
    return None


def _find_date_index(row: Sequence[str]) -> int | None:
    """Return the index of the date column, if `row` is a mostly empty row of index names."""
    indices = {normalize_heading(cell): index for index, cell in enumerate(row) if cell.strip()}
    date_keys = indices.keys() & get_heading_keys("date", "time")
    return indices[min(date_keys)] if date_keys and 2 * len(indices) <= len(row) else None
