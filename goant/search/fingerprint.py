"""Identifies a data set across appended days, rescaled prices, universes and file formats.

A token is a hash of one symbol's daily returns in one calendar month, rounded to whole percents.
Two data sets match if they share a token. The symbols and tokens with the smallest hashes are
sampled, so overlapping data sets sample the same ones.
"""

import hashlib
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import date

import numpy as np
from numpy.typing import NDArray

from goant.market.loading import Market
from goant.market.panel import Panel
from goant.market.rows import Rows
from goant.search.records import Record

_MAX_SYMBOLS = 64
_MAX_TOKENS = 1024
# A month with fewer changes of its rounded return could occur in unrelated data.
_MIN_CHANGES = 8
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(Record):
    """`data_set` is the ledger's key, and `tokens` is an array of uint64 in base 64."""

    data_set: str
    last_date: date
    tokens: str = ""

    def matches_tokens(self, other_tokens: str) -> bool:
        own, other = (np.frombuffer(b64decode(t), "<u8") for t in (self.tokens, other_tokens))
        return bool(np.isin(own, other).any())


def compute_fingerprint(market: Market, data_set: str | None = None) -> Fingerprint:
    """Fingerprint all dates of `market`. `data_set` defaults to a hash of the tokens."""
    tokens = select_tokens(hash_symbols(market.rows))
    return Fingerprint(
        data_set=data_set
        or hashlib.sha256(repr(market.rows.symbols).encode() + tokens).hexdigest()[:16],
        last_date=market.last_date,
        tokens=b64encode(tokens).decode(),
    )


def hash_symbols(rows: Rows) -> dict[int, NDArray[np.uint64]]:
    """Return the tokens of the sampled symbols, by the hash of their name."""
    days, tokens = rows.times.astype("datetime64[D]"), {}
    seeds = sorted((zlib.crc32(name.encode()), code) for code, name in enumerate(rows.symbols))
    for seed, code in seeds[:_MAX_SYMBOLS]:
        span = rows.get_symbol_slice(code)
        factors = rows["adj_factor"][span] if "adj_factor" in rows else 1
        tokens[seed] = _hash_months(
            seed, days[rows.time_codes[span]], rows["close"][span] * factors
        )
    return tokens


def select_tokens(tokens: Mapping[int, NDArray[np.uint64]]) -> bytes:
    """Sample the result of `hash_symbols`, or the union of its results on disjoint symbols."""
    arrays = [tokens[seed] for seed in sorted(tokens)[:_MAX_SYMBOLS]]
    return np.unique(np.concatenate(arrays))[:_MAX_TOKENS].astype("<u8").tobytes()


def hash_closes(panel: Panel) -> str:
    """Return a key of the development closes that other fields and settings do not change."""
    closes = np.nan_to_num(panel.fields["close"][:: max(1, len(panel.times) // 64)])
    return hashlib.sha256(repr(panel.symbols).encode() + closes.tobytes()).hexdigest()[:16]


@np.errstate(all="ignore")
def _hash_months(
    seed: int, days: NDArray[np.datetime64], closes: NDArray[np.floating]
) -> NDArray[np.uint64]:
    is_last_bar = np.append(days[1:] != days[:-1], True)
    days, closes = days[is_last_bar][1:], closes[is_last_bar].astype(np.float64)
    if not len(days):
        return np.empty(0, np.uint64)
    # The offset keeps the common returns of exactly 0% and 10% away from a rounding boundary.
    percents = np.nan_to_num(np.floor(100 * closes[1:] / closes[:-1] + 0.001)).clip(0, 999)
    hashes = (1000 * days.view(np.int64) + percents.astype(np.int64)).view(np.uint64) + (seed << 32)
    for _ in range(2):
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> 32
    month_starts = np.unique(days.astype("datetime64[M]"), return_index=True)[1]
    change_counts = np.add.reduceat(np.diff(percents, prepend=0) != 0, month_starts, dtype=np.intp)
    return np.add.reduceat(hashes, month_starts)[change_counts >= _MIN_CHANGES]
