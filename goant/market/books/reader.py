"""Convert each source's Arrow batches to `SnapshotBatch`, with shared symbol codes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from goant.errors import DataError
from goant.market.books import databento, lobster, sessions
from goant.market.books.layouts import HALTED_PHASE, BookLayout, detect_book_layout
from goant.market.books.sessions import A_SHARE_HOURS, ALL_DAY_HOURS, DAY
from goant.market.books.snapshots import SnapshotBatch
from goant.market.books.sources import BatchStream
from goant.market.books.timestamps import NO_TIME, parse_dates, parse_timestamps
from goant.market.reading.cells import CellError, dictionary_encode, normalize_symbol, parse_numbers
from goant.market.reading.files import parse_partition_keys, parse_path_date, parse_symbol_from_path
from goant.market.rows import remap_codes
from goant.market.rules_schema import load_market_rules
from goant.market.settings import DataSettings
from goant.market.symbols import are_a_shares

PLACEHOLDER_DAY = np.datetime64("2000-01-03")
MISSING_DATE_MESSAGE = (
    "{} has times of day but no date. Add a `date` column, or put the date in the name of the "
    "file or its directory, as in 20240131."
)
_NO_SYMBOL = -1
# Funds and bonds have the same trading hours as shares.
_CHINESE_LISTING = re.compile(r"S[HZ]\W?\d{6}|\d{6}\.(S[HZS]|XSH[GE])", re.IGNORECASE)
# Every batch of a full-market file repeats thousands of symbols.
_normalize_symbol_cached = lru_cache(maxsize=1 << 16, typed=True)(normalize_symbol)


class SnapshotReader:
    """One pass over the sources. `read_batches` updates the attributes as it runs."""

    def __init__(self, streams: Sequence[BatchStream], settings: DataSettings) -> None:
        self._streams = streams
        self._settings = settings
        # Thousands of files may share one header.
        headers = {tuple(stream.columns): stream.name for stream in reversed(streams)}
        layouts = {h: detect_book_layout(h, settings.renamings, headers[h]) for h in headers}
        self.layouts = [layouts[tuple(stream.columns)] for stream in streams]
        self.schema = self.layouts[0].schema
        for stream, layout in zip(streams, self.layouts, strict=True):
            if layout.schema != self.schema:
                raise DataError(
                    f"{stream.name} has {layout.schema}, but {streams[0].name} has "
                    f"{self.schema}. All files must have the same columns."
                )
        self.symbol_codes: dict[str, int] = {}
        self.trading_hours: list[int] = []  # by symbol code
        self.missing_key_counts: Counter[tuple[int, str]] = Counter()  # as in `BookLog`
        self.is_simulated = self.is_undated = self.has_time_of_day = False
        self._venues: dict[int, str] = {}  # by symbol code
        self._price_divisor: float | None = None  # of the current stream

    def read_batches(self) -> Iterator[SnapshotBatch]:
        """Yield non-empty batches, without the rows that lack a time or a symbol."""
        for stream, layout in zip(self._streams, self.layouts, strict=True):
            self._price_divisor = None
            for batch in stream.read_batches(layout.columns):
                if len(batch) and len(snapshots := self._convert_batch(batch, stream, layout)):
                    yield snapshots

    def _convert_batch(
        self, batch: pa.RecordBatch, stream: BatchStream, layout: BookLayout
    ) -> SnapshotBatch:
        symbol = self._encode_symbols(batch, stream, layout)
        time = self._parse_times(batch, stream, layout, symbol)
        has_keys = (time != NO_TIME) & (symbol != _NO_SYMBOL)
        if not has_keys.all():
            days = (time[~has_keys] // DAY).tolist()
            self.missing_key_counts.update((day, "no time or symbol") for day in days)
            batch, time, symbol = batch.filter(has_keys), time[has_keys], symbol[has_keys]
        if not len(batch):
            return SnapshotBatch(time, symbol, has_keys[:0], {}, [])
        self.has_time_of_day = self.has_time_of_day or bool((time % DAY).any())
        if "venue" in layout.roles:
            self._require_one_venue(batch, stream, layout.roles["venue"], symbol)

        is_halted = np.zeros(len(batch), np.bool_)
        if "phase" in layout.roles:
            phases, codes = _factorize_text(batch[layout.roles["phase"]])
            is_halted = np.array([bool(HALTED_PHASE.fullmatch(phase)) for phase in phases])[codes]
        if "simulated" in layout.roles and not self.is_simulated:
            flags, _ = _factorize_text(batch[layout.roles["simulated"]])
            self.is_simulated = any(flag.lower() in ("true", "1") for flag in flags)
        read_floats = partial(_read_floats, batch, stream, layout)
        trades = {name: read_floats(column) for name, column in layout.trade_columns.items()}
        book = list(map(read_floats, layout.book_columns))
        dtype = np.result_type(*book)
        book = [values.astype(dtype, copy=False) for values in book]
        snapshots = SnapshotBatch(time, symbol, is_halted, trades, book)
        if layout.vendor == databento.VENDOR:
            return self._decode_databento(snapshots, batch, stream, layout)
        return snapshots

    def _decode_databento(
        self,
        snapshots: SnapshotBatch,
        batch: pa.RecordBatch,
        stream: BatchStream,
        layout: BookLayout,
    ) -> SnapshotBatch:
        book, trades = list(snapshots.book), dict(snapshots.trades)
        types = [batch[column].type for column in layout.price_columns]
        renaming = layout.renamings.get(layout.price_columns[0])
        self._price_divisor = self._price_divisor or databento.find_price_divisor(
            book[::2],
            types,
            stream.name,
            is_mapped={*layout.price_columns} <= layout.renamings.keys(),
        )
        divisor = self._price_divisor or 1.0
        book[::2] = [databento.decode_prices(prices, divisor) for prices in book[::2]]
        # A scale that `--column` gives to the quotes applies to the trades too.
        divisor /= renaming.scale if renaming else 1
        if "action" in layout.roles:
            actions, codes = _factorize_text(batch[layout.roles["action"]])
            is_trade = np.array([a.upper() == databento.TRADE_ACTION for a in actions])[codes]
            price = databento.decode_prices(
                _read_floats(batch, stream, layout, layout.roles["price"]), divisor
            )
            size = _read_floats(batch, stream, layout, layout.roles["size"])
            trades |= databento.compute_trades(
                is_trade, price, size, snapshots.symbol, snapshots.time
            )
        elif "last" in trades:
            trades["last"] = databento.decode_prices(trades["last"], divisor)
        return replace(snapshots, trades=trades, book=book)

    def _require_one_venue(
        self, batch: pa.RecordBatch, stream: BatchStream, column: str, symbol: NDArray[np.int32]
    ) -> None:
        venues, codes = _factorize_text(batch[column])
        for code, index in zip(*_factorize_pairs(symbol, codes, len(venues))[1:], strict=True):
            if (venue := venues[index]) and self._venues.setdefault(code, venue) != venue:
                raise DataError(
                    f"{stream.name} has a book of {list(self.symbol_codes)[code]} from {column} "
                    f"{venue}, and there is another from {self._venues[code]}. Keep one venue, or "
                    f"read each as its own symbol with --column venue={column}."
                )

    def _encode_symbols(
        self, batch: pa.RecordBatch, stream: BatchStream, layout: BookLayout
    ) -> NDArray[np.int32]:
        if "symbol" in layout.roles:
            names, batch_codes = _factorize_text(batch[layout.roles["symbol"]])
        elif path := stream.path:
            names = [parse_partition_keys(path).get("symbol") or parse_symbol_from_path(path)]
            batch_codes = np.zeros(len(batch), np.int32)
        else:
            raise DataError("The DataFrame has quotes but no `symbol` column.")
        if layout.roles.get("venue") in layout.renamings:
            venues, venue_codes = _factorize_text(batch[layout.roles["venue"]])
            batch_codes, *indices = _factorize_pairs(batch_codes, venue_codes, len(venues))
            pairs = zip(*indices, strict=True)
            names = [names[name] and f"{names[name]}@{venues[venue]}" for name, venue in pairs]
        for name in names:
            if name and name not in self.symbol_codes:
                self.symbol_codes[name] = len(self.symbol_codes)
                self.trading_hours.append(self._get_trading_hours(name, stream, layout))
        codes = np.array([self.symbol_codes.get(name, _NO_SYMBOL) for name in names], np.intp)
        return remap_codes(batch_codes, codes)

    def _get_trading_hours(self, symbol: str, stream: BatchStream, layout: BookLayout) -> int:
        if stream.vendor == lobster.VENDOR:
            return sessions.NASDAQ_HOURS
        if layout.vendor == databento.VENDOR:  # its numeric ids are not A-share codes
            return ALL_DAY_HOURS
        is_chinese = are_a_shares([symbol]) or _CHINESE_LISTING.fullmatch(symbol)
        market = self._settings.market or ("cn" if is_chinese else "plain")
        return A_SHARE_HOURS if load_market_rules(market).base == "cn" else ALL_DAY_HOURS

    def _parse_times(
        self, batch: pa.RecordBatch, stream: BatchStream, layout: BookLayout, symbol: np.ndarray
    ) -> NDArray[np.int64]:
        column, date_format = layout.roles["time"], self._settings.date_format
        label = _describe_column(column, stream)
        time, has_date, is_utc = parse_timestamps(batch[column], label, date_format)
        if has_date and not is_utc:
            return time
        if has_date:
            is_a_share = np.array([*self.trading_hours, ALL_DAY_HOURS]) == A_SHARE_HOURS
            offset = is_a_share[symbol] * sessions.A_SHARE_UTC_OFFSET
        elif "date" in layout.roles:
            column = layout.roles["date"]
            offset = parse_dates(batch[column], _describe_column(column, stream), date_format)
        else:
            offset = self._get_stream_date(stream)
        return np.where((time == NO_TIME) | (offset == NO_TIME), NO_TIME, time + offset)

    def _get_stream_date(self, stream: BatchStream) -> int:
        if stream.path and (date := parse_path_date(stream.path)) is not None:
            return date
        if len(self._streams) > 1:
            raise DataError(MISSING_DATE_MESSAGE.format(stream.name))
        self.is_undated = True
        return int(PLACEHOLDER_DAY.astype(np.int64)) * DAY


def _describe_column(column: str, stream: BatchStream) -> str:
    return f"Column {column} of {stream.path or 'the DataFrame'}"


def _factorize_text(column: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct strings of `column`, and each row's index into them."""
    from goant.market.books.kernels.encoding import encode_short_strings  # loads Numba

    codes, values = encode_short_strings(column) or dictionary_encode(pa.chunked_array([column]))
    return [_normalize_symbol_cached(value) for value in values.to_pylist()], codes


def _factorize_pairs(
    first: NDArray[np.int32], second: NDArray[np.int32], second_count: int
) -> tuple[NDArray[np.int32], list[int], list[int]]:
    """Return each row's index into the distinct pairs of codes, and the two codes of each pair."""
    codes, pairs = pd.factorize(first.astype(np.int64) * second_count + second)
    return codes.astype(np.int32), (pairs // second_count).tolist(), (pairs % second_count).tolist()


def _read_floats(
    batch: pa.RecordBatch, stream: BatchStream, layout: BookLayout, column: str
) -> NDArray[Any]:
    cells = batch[column]
    if cells.type in (pa.float32(), pa.float64()):
        values = cells.to_numpy(zero_copy_only=False)
    else:
        try:
            values = parse_numbers(pa.chunked_array([cells]), stream.decimal_mark)
        except CellError as error:
            label = _describe_column(column, stream)
            raise DataError(f"{label} contains {error.text!r}, which is not a number.") from error
    return values * layout.renamings[column].scale if column in layout.renamings else values
