"""Read a source of bars in chunks, so that memory does not depend on its size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from goant.errors import DataError
from goant.market.books.sources import BatchStream, open_streams
from goant.market.findings import LoadLog, format_examples
from goant.market.reading import files
from goant.market.reading.conversion import TableConverter
from goant.market.reading.frames import split_wide_table
from goant.market.reading.header import NoHeaderError
from goant.market.reading.raw_table import RawTable, concatenate_by_schema
from goant.market.reading.source import iter_raw_tables
from goant.market.rows import Rows
from goant.market.settings import DataSettings

CHUNK_CELLS = 1 << 23
# A lower bound on the bytes of one value in a text or Feather file, and in a compressed one.
_CELL_BYTES, _COMPRESSED_CELL_BYTES = 6, 2
_STREAMED_SUFFIXES = files.TEXT_SUFFIXES | files.PARQUET_SUFFIXES | files.FEATHER_SUFFIXES


@dataclass
class _FileChunk(RawTable):
    """The rows of one file from `first_row` on."""

    first_row: int = 0

    def format_row_location(self, row: int) -> str:
        return super().format_row_location(self.first_row + row)


def estimate_cell_count(path: Path) -> int:
    """Estimate the number of values in a file, from its metadata or its size."""
    with files.translate_read_errors(path):
        if files.get_format_suffix(path) in files.PARQUET_SUFFIXES:
            metadata = pq.read_metadata(path)
            return metadata.num_rows * metadata.num_columns
        cell_bytes = _COMPRESSED_CELL_BYTES if files.is_compressed(path) else _CELL_BYTES
        return path.stat().st_size // cell_bytes


def iter_bar_chunks(paths: Sequence[Path], settings: DataSettings, log: LoadLog) -> Iterator[Rows]:
    """Yield the rows of the files `paths`, about `CHUNK_CELLS` values at a time, in any order.

    Raises:
        DataError: If a file is unreadable, or none has bars.
    """
    large_paths = {
        path: None
        for path in paths
        if files.get_format_suffix(path) in _STREAMED_SUFFIXES
        and estimate_cell_count(path) > CHUNK_CELLS
    }
    skipped_files: list[NoHeaderError] = []
    small_paths = [path for path in paths if path not in large_paths]
    small_tables = iter_raw_tables(small_paths, settings, None, log, skipped_files)
    tables = chain(
        _merge_small_tables(chain.from_iterable(map(split_wide_table, small_tables))),
        *(_split_large_file(path, settings) for path in large_paths),
    )
    has_rows = False
    for table in tables:
        try:
            rows = TableConverter(table, settings, log).convert_bars()
        except NoHeaderError as error:
            skipped_files.append(error)
        else:
            has_rows = True
            yield rows
    if not has_rows:
        raise skipped_files[0] if skipped_files else DataError(f"{paths[0]} has no data rows.")
    if skipped_files:
        reasons = format_examples([str(e).split(". ")[0].rstrip(".") for e in skipped_files])
        log.add_finding("files_passed_over", f"Files without data were skipped: {reasons}.")


def _merge_small_tables(tables: Iterator[RawTable]) -> Iterator[RawTable]:
    pending, cell_count = [], 0
    for raw in tables:
        pending.append(raw)
        cell_count += raw.table.num_rows * raw.table.num_columns
        if cell_count >= CHUNK_CELLS:
            merged, pending, cell_count = concatenate_by_schema(pending), [], 0
            yield from merged
    yield from concatenate_by_schema(pending)


def _split_large_file(path: Path, settings: DataSettings) -> Iterator[RawTable]:
    [stream] = open_streams(path, settings)
    assert isinstance(stream, BatchStream)
    first_row = 0
    for batches in _group_batches(stream):
        table = pa.Table.from_batches(batches)
        yield _FileChunk(table, [path], [len(table)], stream.decimal_mark, first_row)
        first_row += len(table)


def _group_batches(stream: BatchStream) -> Iterator[list[pa.RecordBatch]]:
    """Group consecutive batches of one schema: each block of a text file infers its own types."""
    batches, row_count = list[pa.RecordBatch](), 0
    for batch in filter(len, stream.read_batches(list(dict.fromkeys(stream.columns)))):
        is_full = row_count * batch.num_columns >= CHUNK_CELLS
        if batches and (is_full or batch.schema != batches[0].schema):
            yield batches
            batches, row_count = [], 0
        batches.append(batch)
        row_count += len(batch)
    if batches:
        yield batches
