"""Match stock codes across vendor formats, and suggest corrections for misspelled names."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_STOCK_CODE = re.compile(
    r"(?:(?P<prefix>SH|SZ|BJ|SHSE|SZSE)[.#_]?)?(?P<digits>\d{6})"
    r"(?:[._](?P<suffix>SH|SS|SZ|BJ|XSHG|XSHE|XBEI|SSE|SZSE))?",
    re.IGNORECASE,
)
HONG_KONG_CODE = re.compile(r"HK[.:]?(\d{1,5})|(\d{1,5})[. ](?:HK|XHKG)(?: EQUITY)?", re.IGNORECASE)
_EXCHANGES = {"SS": "SH", "XSHG": "SH", "SSE": "SH", "SHSE": "SH", "XSHE": "SZ", "SZSE": "SZ"}
# By `get_symbol_key`. A bare code of a fund gets the default exchange, which is Beijing.
_MAINLAND_STOCK_KEY = re.compile(r"6\d{5}\.SH|(00\d|30\d)\d{3}\.SZ|(4[03]|8[2378]|92)\d{4}\.BJ")
# Indices, funds, bonds, repos and B-shares.
_MAINLAND_OTHER_KEY = re.compile(
    r"\d{6}\.SH|([12]\d|39|9\d)\d{4}\.SZ|(1[1256]|5\d|89|90|20)\d{4}\.BJ"
)
# The indices of Yahoo, Polygon and Wind, open-ended funds, and the test symbols of US exchanges.
_OTHER_SYMBOL = re.compile(r"\^.+|I:.+|\d{6}\.(CSI|[SWT]I|OF)|Z[A-Z]ZZT|[NZ]TEST(\.[A-Z])?")
# The codes of Hong Kong and of the US: 00700, 0700.HK, 105.AAPL, BRK.B.
_OVERSEAS_SYMBOL = re.compile(
    r"(?i:(HK\.?)?\d{5}|\d{4,5}\.HK)|(\d{3}\.)?[A-Z]{1,5}([._-][A-Z]{1,2})?"
)
_A_SHARE_DIGITS = re.compile(r"(60|68|00|30|43|83|87|92)\d{4}")


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return " Did you mean 'NAME'?" for the closest known name, or "" if none is close."""
    by_lowercase = {candidate.lower(): candidate for candidate in known_names}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return f" Did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


@lru_cache(maxsize=1 << 16)
def get_symbol_key(symbol: str) -> str:
    """Return a vendor-independent key: sh.600000 and 600000 both give 600000.SH."""
    match = _STOCK_CODE.fullmatch(symbol.zfill(6) if symbol.isdigit() else symbol)
    if not match:
        return symbol.upper()
    digits = match["digits"]
    default_exchange = "SH" if digits[0] == "6" else "SZ" if digits[0] in "03" else "BJ"
    exchange = (match["prefix"] or match["suffix"] or default_exchange).upper()
    return f"{digits}.{_EXCHANGES.get(exchange, exchange.replace('XBEI', 'BJ'))}"


def find_symbol_indices(symbols: Iterable[str], known_symbols: Sequence[str]) -> NDArray[np.intp]:
    """Return the index of each symbol in `known_symbols`, in any vendor format, or -1."""
    by_key = {get_symbol_key(symbol): index for index, symbol in enumerate(known_symbols)}
    by_name = {symbol: index for index, symbol in enumerate(known_symbols)}
    by_number = {_parse_hong_kong_number(s): index for index, s in enumerate(known_symbols)}
    by_number[None] = -1

    def find_index(symbol: str) -> int:
        index = by_name.get(symbol, by_key.get(get_symbol_key(symbol)))
        return by_number.get(_parse_hong_kong_number(symbol), -1) if index is None else index

    return np.array([*map(find_index, symbols)], np.intp)


def _parse_hong_kong_number(symbol: str) -> int | None:
    """Return 700 for 0700.HK, HK.00700 and 00700."""
    if match := HONG_KONG_CODE.fullmatch(symbol):
        return int(match[1] or match[2])
    return int(symbol) if symbol.isdecimal() and len(symbol) <= 5 else None


def are_a_shares(symbols: Collection[str]) -> bool:
    """Return whether over 80% of `symbols` are China A-share codes."""
    matches = filter(None, map(_STOCK_CODE.fullmatch, symbols))
    return sum(bool(_A_SHARE_DIGITS.fullmatch(m["digits"])) for m in matches) > 0.8 * len(symbols)


def is_overseas(symbol: str) -> bool:
    """Return whether `symbol` is spelled like a stock of Hong Kong or the US."""
    return _OVERSEAS_SYMBOL.fullmatch(symbol) is not None


def mark_other_instruments(symbols: Sequence[str]) -> NDArray[np.bool_]:
    """Mark the codes of indices, funds and bonds, provided that `symbols` also has stocks."""
    keys = [get_symbol_key(symbol) if len(symbol) >= 6 else symbol for symbol in symbols]
    is_stock, is_other, is_marked = (
        np.array([pattern.fullmatch(key) is not None for key in keys], bool)
        for pattern in (_MAINLAND_STOCK_KEY, _MAINLAND_OTHER_KEY, _OTHER_SYMBOL)
    )
    # Other markets have six-digit codes too, of which only some resemble mainland ones.
    if is_stock.any() and np.mean(is_stock | is_other | is_marked) > 0.8:
        is_marked |= is_other & ~is_stock
    return is_marked & ~is_marked.all()


def has_lost_leading_zeros(symbols: Collection[str]) -> bool:
    """Return whether `symbols` are A-share codes that were parsed as numbers: 1, 2415, 600519."""
    if not all(symbol.isdigit() for symbol in symbols) or all(len(s) < 6 for s in symbols):
        return False
    return are_a_shares([symbol.zfill(6) for symbol in symbols])
