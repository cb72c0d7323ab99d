"""Read LOBSTER's headerless message and orderbook files in lockstep, into GoAnt's layout."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from goant.errors import DataError
from goant.market.books.sessions import SECOND
from goant.market.books.snapshots import BATCH_ROWS, MAX_LEVELS, TEXT_BLOCK_SIZE
from goant.market.reading.decoding import read_utf8_blocks

VENDOR = "LOBSTER"
_FILE_NAME = re.compile(
    r"(?P<symbol>.+)_(?P<date>\d{4}-\d\d-\d\d)_\d+_\d+_(?P<kind>message|orderbook)_(?P<levels>\d+)"
    r"\.csv(\.\w+)?"
)
_MESSAGE_COLUMNS = ["seconds", "event", "order", "size", "price"]
_LEVEL_COLUMNS = ("ask_px", "ask_sz", "bid_px", "bid_sz")
_PRICE_SCALE = 10_000
_VISIBLE_TRADE, _HIDDEN_TRADE, _CROSS_TRADE, _HALT = 4, 5, 6, 7
_TRADING_RESUMES = 1  # the price of a halt message; -1 halts, and 0 resumes only quoting


def get_orderbook_path(path: Path) -> Path | None:
    """Return the orderbook file of the pair that includes `path`; None if it is not LOBSTER's."""
    return _get_paired_path(path, "orderbook") if _FILE_NAME.fullmatch(path.name) else None


def list_columns(path: Path) -> list[str]:
    return ["time", "symbol", "phase", "last", "cum_volume", "cum_amount", *_list_levels(path)]


def read_batches(path: Path, encoding: str) -> Iterator[pa.RecordBatch]:
    """Yield the columns of `list_columns`. Raises `DataError` for an invalid or unpaired file."""
    name = _parse_file_name(path)
    message_chunks = _read_chunks(_get_paired_path(path, "message"), _MESSAGE_COLUMNS, encoding)
    book_chunks = _read_chunks(path, _list_levels(path), encoding)
    volume, amount, was_halted = 0.0, 0.0, False
    for messages, books in zip_longest(message_chunks, book_chunks):
        if messages is None or books is None or len(books) != len(messages):
            raise DataError(f"{path} and its message file differ in length; their rows must match.")
        is_trade = messages["event"].isin([_VISIBLE_TRADE, _HIDDEN_TRADE, _CROSS_TRADE])
        last = messages["price"].where(is_trade) / _PRICE_SCALE
        volumes = volume + messages["size"].where(is_trade, 0).cumsum()
        amounts = amount + (messages["size"] * last).fillna(0).cumsum()
        halt_flags = (messages["price"] != _TRADING_RESUMES).astype(float)
        halt_flags = halt_flags.where(messages["event"] == _HALT).ffill()
        is_halted = halt_flags.fillna(float(was_halted)) == 1
        volume, amount, was_halted = volumes.iloc[-1], amounts.iloc[-1], is_halted.iloc[-1]
        time_of_day = np.rint(messages["seconds"].to_numpy() * SECOND).astype("timedelta64[ns]")
        columns = {
            "time": np.datetime64(name["date"], "ns") + time_of_day,
            "symbol": pa.repeat(name["symbol"], len(books)),
            "phase": pa.array(["TRADE", "HALT"]).take(is_halted.to_numpy(np.int8)),
            "last": last.to_numpy(),
            "cum_volume": volumes.to_numpy(),
            "cum_amount": amounts.to_numpy(),
        }
        for column in books:
            columns[column] = books[column].to_numpy() / (_PRICE_SCALE if "px" in column else 1)
        yield pa.record_batch(columns)


def _parse_file_name(path: Path) -> re.Match[str]:
    match = _FILE_NAME.fullmatch(path.name)
    assert match
    return match


def _get_paired_path(path: Path, kind: str) -> Path:
    start, end = _parse_file_name(path).span("kind")
    return path.with_name(path.name[:start] + kind + path.name[end:])


def _list_levels(path: Path) -> list[str]:
    level_count = min(int(_parse_file_name(path)["levels"]), MAX_LEVELS)
    return [f"{name}{level + 1}" for level in range(level_count) for name in _LEVEL_COLUMNS]


def _read_chunks(path: Path, names: list[str], encoding: str) -> Iterator[pd.DataFrame]:
    """Yield BATCH_ROWS rows at a time, so that the chunks of the two files are aligned."""
    if not path.exists():
        raise DataError(f"LOBSTER files come in pairs, but {path} does not exist.")
    frames: list[pd.DataFrame] = []
    for block in filter(bytes.strip, read_utf8_blocks(path, encoding, TEXT_BLOCK_SIZE)):
        try:
            frame = pd.read_csv(BytesIO(block), header=None, usecols=range(len(names)), dtype=float)
        except ValueError as error:
            raise DataError(
                f"{path} is not in LOBSTER's format (comma-separated numbers, no header): {error}"
            ) from error
        frames.append(frame.set_axis(names, axis=1))
        while sum(map(len, frames)) > BATCH_ROWS:
            rows = pd.concat(frames, ignore_index=True)
            yield rows[:BATCH_ROWS]
            frames = [rows[BATCH_ROWS:]]
    if frames:
        yield pd.concat(frames, ignore_index=True)
