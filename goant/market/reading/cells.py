"""Parse an Arrow column of any type as numbers, booleans or categories."""

import re
import unicodedata
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from goant.errors import DataError
from goant.market.rows import Codes, Column, FloatArray, Mask

_MISSING_TEXTS = {"", "-", "--", "—", "na", "n/a", "nan", "nat", "null", "none", "nil", "<na>", "."}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "是"), 1.0)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "否"), 0.0)
_SUFFIX_SCALES = {"": 1, "%": 1, "K": 1e3, "M": 1e6, "B": 1e9, "万": 1e4, "亿": 1e8}
_ACCOUNTING_NEGATIVE = re.compile(r"^\((\d.*)\)$|^(\d.*)-$")
_NOTE = re.compile(r"\D*|.*\b(dividend|splits?)\b.*", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0 ]+[!?]?")


def _compile_number_pattern(thousands: str, decimal: str) -> re.Pattern[str]:
    integer = rf"\d{{1,3}}(?:[{thousands} ']\d{{2,3}})*[{thousands} ']\d{{3}}|\d*"
    return re.compile(
        rf"([-+]?)[$¥€£]?\s?({integer})(?:[{decimal}](\d*))?([eE][-+]?\d+)?\s?([%KMB万亿]?)[元€]?"
    )


_NUMBER_PATTERNS = {".": _compile_number_pattern(",", "."), ",": _compile_number_pattern(".", ",")}


class CellError(Exception):
    """The cell `text` at index `row` is not a number. The caller adds the file and column."""

    def __init__(self, row: int, text: str) -> None:
        self.row, self.text = row, text


def dictionary_encode(column: pa.ChunkedArray) -> tuple[Codes, pa.Array]:
    """Return a code per row, and the distinct values (including null) in order of appearance."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.string()) if pa.types.is_null(column.type) else column
        column = column.dictionary_encode()
    column = column.unify_dictionaries()
    values = column.chunk(0).dictionary
    chunks = [chunk.indices.cast(pa.int32()) for chunk in column.chunks]
    if column.null_count:
        chunks = [chunk.fill_null(len(values)) for chunk in chunks]
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    if values.type in (pa.binary(), pa.large_binary(), pa.large_string(), pa.string_view()):
        try:
            values = values.cast(pa.string())
        except pa.ArrowInvalid as error:
            raise DataError("A binary column is not UTF-8 text. Decode or drop it.") from error
    return np.concatenate([chunk.to_numpy() for chunk in chunks]), values


def normalize_symbol(cell: Any) -> str:
    """Return a symbol without spreadsheet artefacts: '000001, ="000001", 600,000, 600000.0."""
    if isinstance(cell, float):
        return "" if np.isnan(cell) else f"{cell:.15g}"
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell)).strip().strip("='\"")
    if not text[:1].isdigit():
        return text
    if re.fullmatch(r"(\d{3}\.|\d{1,3}[, ])\d{3}", text):
        return text[:-4] + text[-3:]
    return text.removesuffix(".0") if re.fullmatch(r"\d+\.0", text) else text


def parse_numbers(column: pa.ChunkedArray, decimal: str) -> FloatArray:
    """Parse `column` with the decimal mark `decimal`. Empty and non-finite cells give NaN.

    Raises:
        CellError: If a cell is neither a number nor empty.
    """
    if _is_numeric_type(column.type) or pa.types.is_boolean(column.type):
        return _copy_as_floats(column)
    if decimal == "." and column.type == pa.string():
        with suppress(pa.ArrowException):
            return _copy_as_floats(column.cast(pa.float64()))
    codes, values = dictionary_encode(column)
    if decimal == ".":
        with suppress(pa.ArrowException):
            return _copy_as_floats(pa.chunked_array([values.cast(pa.float64())]))[codes]
    numbers = np.empty(len(values))
    for code, value in enumerate(values.to_pylist()):
        number = _parse_number(_normalize_text(value), decimal)
        if number is None and (codes == code).any():
            raise CellError(int(np.argmax(codes == code)), str(value))
        numbers[code] = np.nan if number is None or np.isinf(number) else number
    return numbers[codes]


def parse_column(column: pa.ChunkedArray, decimal: str) -> Column | None:
    """Parse as booleans, numbers or categories, whichever fits all cells, or None if nested."""
    if pa.types.is_nested(column.type):
        return None
    if pa.types.is_boolean(column.type):
        return pc.fill_null(column, False).to_numpy()
    if _is_numeric_type(column.type):
        return _copy_as_floats(column)
    codes, values = dictionary_encode(column)
    texts = [_normalize_text(value) for value in values.to_pylist()]
    non_empty = [text for text in texts if text.lower() not in _MISSING_TEXTS]
    # Single letters may be categories, unless they are one true and one false value.
    words = {text.lower() for text in non_empty}
    if words and words <= _BOOLEANS.keys() and len(words) <= 2:
        return np.array([_BOOLEANS.get(text.lower()) == 1 for text in texts])[codes]
    # Digit strings in a DataFrame stay strings, so that "0101" and "0102" remain industries.
    is_identifier = bool(non_empty) and all(text.isdigit() for text in non_empty)
    if not is_identifier and all(_parse_number(text, decimal) is not None for text in non_empty):
        return parse_numbers(column, decimal)
    categories = sorted(set(non_empty))
    return pd.Categorical.from_codes(pd.Index(categories).get_indexer(texts)[codes], categories)


def mark_stray_words(column: pd.Categorical) -> Mask:
    """Mark the cells that are not numbers, if most cells or most distinct values are numbers."""
    texts, no_words = list(column.categories), np.zeros(len(column), bool)
    # Codes have a leading zero, or one length and a digit each: 0101, 68389X10, 130A0.
    is_fixed_width = len({*map(len, texts)}) == 1 and all(re.search(r"\d", t) for t in texts)
    if (is_fixed_width and all(map(str.isalnum, texts))) or any(re.match(r"0\d", t) for t in texts):
        return no_words
    is_word = np.array([not _is_number_text(text) for text in texts] + [False])
    cells = is_word[column.codes]
    is_minority = 2 * is_word.sum() <= len(texts) or 2 * cells.sum() <= (column.codes >= 0).sum()
    return cells if is_minority else no_words


def _is_number_text(text: str) -> bool:
    has_digit = re.search(r"\d", text) is not None
    return has_digit and any(_parse_number(text, decimal) is not None for decimal in ".,")


def mark_notes(column: pa.ChunkedArray) -> tuple[Mask, Mask]:
    """Mark the cells with a note, such as "halted" or "0.24 Dividend", and those with a value."""
    if not is_text(column):
        return np.zeros(len(column), bool), pc.is_valid(column).to_numpy()
    codes, values = dictionary_encode(column)
    texts = [_normalize_text(value) for value in values.to_pylist()]
    has_no_number = np.array([_NOTE.fullmatch(text) is not None for text in texts])
    is_note = has_no_number.copy()
    is_note[is_note] = [_parse_number(text, ".") is None for text in compress(texts, is_note)]
    return is_note[codes], ~has_no_number[codes]


def clear_cells(column: pa.ChunkedArray, mask: Mask) -> pa.ChunkedArray:
    """Replace the text in the cells that `mask` marks with null."""
    if not is_text(column):
        return column
    return pc.if_else(mask, pa.scalar(None, pa.string()), column.cast(pa.string()))


def is_text(column: pa.ChunkedArray) -> bool:
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return value_type in (pa.string(), pa.large_string())


def _is_numeric_type(data_type: pa.DataType) -> bool:
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)
    return any(check(data_type) for check in checks)


def _copy_as_floats(column: pa.ChunkedArray) -> FloatArray:
    """Return a writable copy with NaN for non-finite values. float32 stays float32."""
    dtype = np.dtype(np.float32 if column.type == pa.float32() else np.float64)
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        column = column.cast(pa.float64())
    numbers: FloatArray = np.empty(len(column), dtype)
    start = 0
    for chunk in column.chunks:
        view = numbers[start : start + len(chunk)]
        view[:] = chunk.to_numpy(zero_copy_only=False)
        view[np.isinf(view)] = np.nan
        start += len(chunk)
    return numbers


def _normalize_text(value: Any) -> str:
    return "" if value is None else unicodedata.normalize("NFKC", str(value)).strip().strip('"')


def _parse_number(text: str, decimal: str) -> float | None:
    lowercase = text.lower()
    is_infinite = lowercase.lstrip("+-") in ("inf", "infinity")
    if is_infinite or lowercase in _MISSING_TEXTS or _SPREADSHEET_ERROR.fullmatch(text):
        return np.nan
    if lowercase in _BOOLEANS:
        return _BOOLEANS[lowercase]
    text = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", text.replace("\N{MINUS SIGN}", "-"))
    # Scientific notation has no thousands separators, so its point is a decimal point.
    decimal = "." if "e" in lowercase and "," not in text else decimal
    match = _NUMBER_PATTERNS[decimal].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return None
    sign, integer, fraction, exponent, suffix = match.groups("")
    digits = re.sub(r"\D", "", integer)
    return float(f"{sign}0{digits}.{fraction}{exponent}") * _SUFFIX_SCALES[suffix]
