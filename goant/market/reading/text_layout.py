"""Detect the header, the delimiter and the decimal mark of delimited text."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from goant.errors import DataError
from goant.market.reading.decoding import ENCODING_REMEDY
from goant.market.reading.header import (
    MAX_HEADER_ROWS,
    Header,
    HeaderKeys,
    NoHeaderError,
    count_known_headings,
    find_header,
)
from goant.market.reading.vendors import (
    detect_missing_header,
)

DELIMITERS = (",", "\t", ";", "|")
SAMPLE_BYTES = 1 << 18
MAX_COLUMNS = 50_000
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")
_DECIMAL_COMMA = re.compile(r"-?[\d.\s]*,(\d{1,2}|\d{4,})|-?(0|\d{4,}|\d+[.\s][\d.\s]+),\d{3}")
_DECIMAL_POINT = re.compile(r"-?[\d,]*\.(\d{1,2}|\d{4,})|-?(0|\d{4,})\.\d{3}|\d+,\d{3},[\d,.]+")
_AMBIGUOUS_COMMA = re.compile(r"-?\d{1,3},\d{3}")


@dataclass(frozen=True)
class TextLayout:
    """The column names, the separators, and the byte offset of the first data row."""

    names: tuple[str, ...]
    delimiter: str
    decimal: str
    body_offset: int


def detect_layout(path: Path, data: bytes | pa.Buffer, header_keys: HeaderKeys) -> TextLayout:
    """Detect the layout of the file `path` from the start of its UTF-8 contents, `data`.

    Raises:
        NoHeaderError: If the file is empty or has no known heading.
        DataError: If its decimal mark is ambiguous, or it has too many columns.
    """
    sample = bytes(data[:SAMPLE_BYTES])
    if b"\0" in sample[:16]:
        raise DataError(f"{path} has NUL bytes, so it is binary or UTF-16. {ENCODING_REMEDY}")
    if len(data) > SAMPLE_BYTES:
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1] or sample
    raw_lines = [match[0] for match in islice(LINE.finditer(sample), 4 * MAX_HEADER_ROWS)]
    lines = [line.decode(errors="replace").lstrip("\ufeff").rstrip("\r\n") for line in raw_lines]
    if not any(line.strip() for line in lines):
        raise NoHeaderError(f"{path} is empty.")
    head = lines[:MAX_HEADER_ROWS]
    known_counts = {
        mark: max(count_known_headings(_split_line(line, mark), header_keys.known) for line in head)
        for mark in (*DELIMITERS, " ")
        if any(mark in line for line in head) or mark == ","
    }
    delimiter = max(known_counts, key=known_counts.__getitem__)
    header = find_header([_split_line(line, delimiter) for line in head], header_keys.known)
    for index, mark in () if header else product(range(len(head)), DELIMITERS):
        if implied_names := detect_missing_header(_split_line(head[index], mark)):
            header, delimiter = Header(implied_names, index), mark
            break
    if header is None:
        first_line = next(line for line in lines if line.strip())[:80]
        raise NoHeaderError(
            f"{path} has no header row with known column names (date, symbol, open, high, low, "
            f"close, volume). It starts with {first_line!r}. Add a header, or map your columns "
            "with --column NAME=SOURCE."
        )
    body_offset = sum(map(len, raw_lines[: header.first_data_row]))
    body = [line for line in lines[header.first_data_row :] if line.strip()]
    # TDX uses tabs in its header and commas in its rows.
    if body and len(header.names) > 1 and delimiter not in body[0]:
        delimiter = max(DELIMITERS, key=body[0].count)
    rows = [_split_line(line, delimiter) for line in body]
    names = _fit_names(header.names, rows)
    if len(names) > MAX_COLUMNS or (body_offset == SAMPLE_BYTES and len(data) > SAMPLE_BYTES):
        raise DataError(
            f"{path} has over {MAX_COLUMNS:,} columns or a header of over {SAMPLE_BYTES:,} bytes. "
            "Save it as a long table or as Parquet."
        )
    decimal = detect_decimal_mark(path, [cell.strip() for row in rows for cell in row], delimiter)
    return TextLayout(names, delimiter, decimal, body_offset)


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _fit_names(names: tuple[str, ...], rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Pad or trim `names` if either the header or the rows end with a delimiter, but not both."""
    width = len(rows[0]) if rows else len(names)
    if width > len(names) and not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names + ("",) * (width - len(names))
    return names if any(names[width:]) else names[:width]


def detect_decimal_mark(path: Path, cells: Sequence[str], delimiter: str) -> str:
    comma_cells = [cell for cell in cells if "," in cell]
    if not comma_cells or any(map(_DECIMAL_POINT.fullmatch, cells)):
        return "."
    if any(map(_DECIMAL_COMMA.fullmatch, comma_cells)):
        return ","
    ambiguous = next(filter(_AMBIGUOUS_COMMA.fullmatch, comma_cells), None)
    if ambiguous and delimiter != ",":
        raise DataError(
            f"{path} has numbers like {ambiguous}, whose comma may mark decimals or thousands. "
            "Save it with a decimal point and no thousands separator."
        )
    return "."
