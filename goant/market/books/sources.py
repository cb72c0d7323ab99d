"""Open files and DataFrames as streams of Arrow batches, without loading an entire file."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from goant.errors import DataError
from goant.market.books import lobster
from goant.market.books.layouts import build_header_keys, has_book_columns
from goant.market.books.snapshots import BATCH_ROWS, TEXT_BLOCK_SIZE
from goant.market.reading import binary, files
from goant.market.reading.decoding import read_utf8_blocks
from goant.market.reading.feather import count_decompressed_bytes
from goant.market.reading.header import MAX_HEADER_ROWS, HeaderKeys, NoHeaderError
from goant.market.reading.text import parse_body
from goant.market.reading.text_layout import SAMPLE_BYTES, TextLayout, detect_layout
from goant.market.settings import DataSettings

type _SingleSource = str | os.PathLike[str] | pd.DataFrame
type BookSource = _SingleSource | Sequence[_SingleSource]

_FRAME_BATCH_ROWS = 4 * BATCH_ROWS
_MAX_PROBED_FILES = 3


@dataclass(frozen=True)
class BatchStream:
    """`read_batches(columns)` starts a new pass. `vendor` is set if the file format implies it."""

    path: Path | None
    columns: Sequence[str]
    read_batches: Callable[[list[str]], Iterable[pa.RecordBatch]]
    decimal_mark: str = "."
    vendor: str | None = None

    @property
    def name(self) -> str:
        return str(self.path) if self.path else "The DataFrame"


def is_book(source: BookSource, settings: DataSettings | None = None) -> bool:
    """Whether the DataFrame, or the first file with a header, contains order-book snapshots."""
    settings = settings or DataSettings()
    with suppress(DataError):  # the bar reader reports the error
        for stream in islice(open_streams(source, settings), _MAX_PROBED_FILES):
            if isinstance(stream, BatchStream):
                return has_book_columns(stream.columns, settings.renamings)
    return False


def open_streams(
    source: BookSource, settings: DataSettings
) -> Iterator[BatchStream | NoHeaderError]:
    """Yield a stream per table, or the error for a file in a directory that contains no table."""
    sources = [source] if isinstance(source, str | os.PathLike | pd.DataFrame) else source
    keys = build_header_keys(settings.renamings)
    seen_paths: set[Path] = set()
    for item in sources:
        if isinstance(item, pd.DataFrame):
            yield _open_frame(item)
            continue
        for listed_path in files.list_data_files([Path(item).expanduser()]):
            path = lobster.get_orderbook_path(listed_path) or listed_path
            if path.resolve() in seen_paths:
                continue
            seen_paths.add(path.resolve())
            try:
                if files.get_format_suffix(path) in files.WORKBOOK_SUFFIXES:
                    yield from _open_workbook(path, keys)
                else:
                    yield _open_file(path, keys, settings.encoding)
            except NoHeaderError as error:
                if listed_path == Path(item):
                    raise
                yield error


def _open_frame(frame: pd.DataFrame) -> BatchStream:
    columns = [(str(name), values.array) for name, values in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = name or ("time" if isinstance(values, pd.DatetimeIndex) else None)
        if name and name not in frame.columns:
            columns.append((str(name), values.array))

    def read_batches(names: list[str]) -> Iterator[pa.RecordBatch]:
        arrays = {name: _unwrap_numpy(values) for name, values in columns if name in names}
        for start in range(0, len(frame), _FRAME_BATCH_ROWS):
            rows = slice(start, start + _FRAME_BATCH_ROWS)
            yield from pa.table({n: _convert_to_arrow(arrays[n][rows]) for n in names}).to_batches()

    return BatchStream(None, [name for name, _ in columns], read_batches)


def _unwrap_numpy(values: Any) -> Any:
    """Return a numeric array's ndarray, which Arrow wraps without copying it to set nulls."""
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)
    is_wrapper = isinstance(values, pd.arrays.NumpyExtensionArray | pd.arrays.DatetimeArray)
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiM"
    return np.asarray(values) if is_wrapper and is_numeric else values


def _convert_to_arrow(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray | pd.arrays.ArrowExtensionArray):
        return pa.array(values)
    try:
        return pa.array(pd.Series(values, copy=False))
    except pa.ArrowException:
        return pa.array(pd.Series(values).astype("string"))


def _open_file(path: Path, keys: HeaderKeys, encoding: str) -> BatchStream:
    suffix = files.get_format_suffix(path)
    if lobster.get_orderbook_path(path):
        names = lobster.list_columns(path)
        return BatchStream(
            path, names, lambda _: lobster.read_batches(path, encoding), vendor=lobster.VENDOR
        )
    with files.translate_read_errors(path):
        if suffix in files.PARQUET_SUFFIXES:
            return BatchStream(path, pq.read_schema(path).names, partial(_read_parquet, path))
        if suffix in files.FEATHER_SUFFIXES:
            with pa.OSFile(str(path)) as file:
                names = pa.ipc.open_file(file).schema.names
            return BatchStream(path, names, partial(_read_feather, path))
    if path.is_dir() or suffix in files.TDX_DAY_SUFFIXES:
        raise DataError(f"{path} cannot be read as an order book. Use CSV, Parquet or Feather.")
    with closing(read_utf8_blocks(path, encoding, SAMPLE_BYTES)) as blocks:
        layout = detect_layout(path, next(blocks, b""), keys)
    read_batches = partial(_read_text, path, encoding, layout, keys)
    return BatchStream(path, layout.names, read_batches, layout.decimal)


def _open_workbook(path: Path, keys: HeaderKeys) -> Iterator[BatchStream]:
    def read_batches(worksheet_name: str | None, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for worksheet in binary.read_workbook(path, keys.known, worksheet_name=worksheet_name):
            yield from worksheet.table.select(columns).to_batches()

    for sample in binary.read_workbook(path, keys.known, max_rows=2 * MAX_HEADER_ROWS):
        [origin] = sample.files
        read_worksheet = partial(read_batches, None if origin == path else origin.name)
        yield BatchStream(origin, sample.table.schema.names, read_worksheet, sample.decimal)


def _read_parquet(path: Path, columns: list[str]) -> Iterator[pa.RecordBatch]:
    # By default Arrow prefetches entire row groups, so memory would grow with their size.
    options = {"pre_buffer": False, "buffer_size": 1 << 18}
    with files.translate_read_errors(path), binary.open_parquet(path, **options) as file:
        # Assume 4 bytes per value: the metadata gives only the run-length encoded size.
        files.require_expansion_limit(path, 4 * len(columns) * file.metadata.num_rows)
        yield from file.iter_batches(BATCH_ROWS, columns=columns)


def _read_feather(path: Path, columns: list[str]) -> Iterator[pa.RecordBatch]:
    with files.translate_read_errors(path), pa.OSFile(str(path)) as file:
        files.require_expansion_limit(path, count_decompressed_bytes(path))
        reader = pa.ipc.open_file(file)
        for index in range(reader.num_record_batches):
            yield reader.get_batch(index).select(columns)


def _read_text(
    path: Path, encoding: str, layout: TextLayout, keys: HeaderKeys, columns: list[str]
) -> Iterator[pa.RecordBatch]:
    for block in read_utf8_blocks(path, encoding, TEXT_BLOCK_SIZE):
        if block[layout.body_offset :].strip():
            with files.translate_read_errors(path):
                table, skipped_count = parse_body(path, block, layout, keys, encoding)
            yield from table.select(columns).to_batches()
            # Lines that are not data become rows without a time, which the reader counts.
            yield pa.record_batch({name: pa.nulls(skipped_count, pa.string()) for name in columns})
        layout = replace(layout, body_offset=0)
