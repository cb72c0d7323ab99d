"""Read the binary formats: Parquet, Feather, Excel workbooks and TDX .day files."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

from goant.errors import DataError
from goant.market.findings import LoadLog
from goant.market.memory import require_memory
from goant.market.reading import files, vendors
from goant.market.reading.feather import count_decompressed_bytes
from goant.market.reading.frames import convert_frame_to_table
from goant.market.reading.header import MAX_HEADER_ROWS, NoHeaderError, find_header
from goant.market.reading.headings import normalize_heading
from goant.market.reading.raw_table import CELL_BYTES, RawTable
from goant.market.reading.text_layout import detect_decimal_mark
from goant.market.rows import PRICE_FIELDS

# A smaller table does not justify a memory check or threads.
_SMALL_TABLE_BYTES = 1 << 24
LARGE_TABLE_BYTES = 1 << 29
_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_TDX_FIELDS = ("date", *PRICE_FIELDS, "amount", "volume", "reserved")
_TDX_RECORD = np.dtype([(name, "<f4" if name == "amount" else "<u4") for name in _TDX_FIELDS])
# Funds, bonds and Shanghai B-shares are quoted to three decimals.
_TDX_THREE_DECIMALS = re.compile(r"sh[159]\d{5}|sz1\d{5}", re.IGNORECASE)


def read_parquet(path: Path, requested_keys: Collection[str] | None, log: LoadLog) -> RawTable:
    """Read `path`. If it is large, skip the float columns that are neither known nor requested."""
    with files.translate_read_errors(path):
        file = open_parquet(path)
        row_count, schema, names = file.metadata.num_rows, file.schema_arrow, None
        required_bytes = CELL_BYTES * row_count * file.metadata.num_columns
        if requested_keys is not None and required_bytes > LARGE_TABLE_BYTES:
            floats = (field.name for field in schema if pa.types.is_floating(field.type))
            custom = (n for n in floats if n.isidentifier() and not vendors.is_known_heading(n))
            unread = [name for name in custom if normalize_heading(name) not in requested_keys]
            log.unread_columns += unread
            names = [name for name in schema.names if name not in unread]
            required_bytes = CELL_BYTES * row_count * len(names)
        if required_bytes > _SMALL_TABLE_BYTES:
            require_memory(required_bytes, f"Reading the {row_count:,} rows of {path}")
        table = file.read(names, use_threads=required_bytes > _SMALL_TABLE_BYTES)
        return RawTable.from_file(_flatten_headings(table), path)


def open_parquet(path: Path, **options: Any) -> pq.ParquetFile:
    """Open `path` with dictionary-encoded strings, if its pages are within the expansion limit."""
    metadata = pq.read_metadata(path)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    files.require_expansion_limit(path, sum(group.total_byte_size for group in row_groups))
    string_columns = _list_string_columns(metadata.schema.to_arrow_schema())
    return pq.ParquetFile(path, metadata=metadata, read_dictionary=string_columns, **options)


def _list_string_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.type in _STRING_TYPES]


def read_feather(path: Path) -> RawTable:
    with files.translate_read_errors(path):
        files.require_expansion_limit(path, decompressed_bytes := count_decompressed_bytes(path))
        if (size := max(decompressed_bytes, path.stat().st_size)) > _SMALL_TABLE_BYTES:
            require_memory(2 * size, f"Reading {path}")
        return RawTable.from_file(_flatten_headings(pyarrow.feather.read_table(path)), path)


def _flatten_headings(table: pa.Table) -> pa.Table:
    """pandas stores two-level headings as stringified tuples, which only pandas can restore."""
    if any(name.startswith("(") for name in table.schema.names) and table.schema.pandas_metadata:
        return convert_frame_to_table(table.to_pandas(use_threads=False))
    return table


def read_tdx_day(path: Path) -> RawTable:
    with files.open_binary(path) as stream:
        data = stream.read(files.get_expansion_limit(path) + 1 if files.is_compressed(path) else -1)
        files.require_expansion_limit(path, len(data))
    if not data:
        raise NoHeaderError(f"{path} is empty.")
    if len(data) % _TDX_RECORD.itemsize:
        raise DataError(f"{path} is truncated or is not a TDX .day file of 32-byte records.")
    records = np.frombuffer(data, _TDX_RECORD)
    price_scale = 1000 if _TDX_THREE_DECIMALS.match(path.name) else 100
    columns = {
        "date": records["date"],
        **{name: records[name] / price_scale for name in PRICE_FIELDS},
        "volume": records["volume"],
        "amount": records["amount"].astype(np.float64),
    }
    return RawTable.from_file(pa.table(columns), path)


def read_workbook(
    path: Path,
    known_keys: Collection[str],
    *,
    max_rows: int | None = None,
    worksheet_name: str | None = None,
) -> Iterator[RawTable]:
    """Yield each visible worksheet that has a header with one of `known_keys`.

    If there are several, the file of each is `path / title`, so that a title can be a symbol.

    Raises:
        NoHeaderError: If no worksheet has a header and data rows.
        DataError: If the workbook is unreadable.
    """
    tables = {}
    for title, rows in _read_worksheets(path, max_rows, worksheet_name).items():
        head = [["" if c is None else str(c) for c in row] for row in rows[:MAX_HEADER_ROWS]]
        header = find_header(head, known_keys)
        if header and (body := rows[header.first_data_row :]):
            arrays = [
                _convert_cells([row[index] if index < len(row) else None for row in body])
                for index in range(len(header.names))
            ]
            tables[title] = pa.Table.from_arrays(arrays, list(header.names))
    if not tables:
        raise NoHeaderError(f"{path} has no worksheet with a header and data rows.")
    for title, table in tables.items():
        columns = table.slice(0, MAX_HEADER_ROWS).columns
        texts = [c.strip() for column in columns for c in column.to_pylist() if isinstance(c, str)]
        source_path = path / title if len(tables) > 1 else path
        yield RawTable(table, [source_path], [len(table)], detect_decimal_mark(path, texts, ","))


def _read_worksheets(
    path: Path, max_rows: int | None, worksheet_name: str | None
) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl

    with files.open_binary(path) as stream:
        with zipfile.ZipFile(stream) as archive:
            files.require_expansion_limit(path, sum(item.file_size for item in archive.infolist()))
        try:
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            worksheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            for sheet in worksheets:
                # Some writers store wrong dimensions, which would truncate the table.
                sheet.reset_dimensions()
            return {
                sheet.title: list(islice(sheet.iter_rows(values_only=True), max_rows))
                for sheet in worksheets
                if worksheet_name in (None, sheet.title)
            }
        except (KeyError, ValueError, SyntaxError) as error:
            raise DataError(f"{path} is not a readable .xlsx workbook.") from error


def _convert_cells(values: list[Any]) -> pa.Array:
    types = {float if type(value) is int else type(value) for value in values} - {type(None)}
    if types == {float}:
        return pa.array([None if value is None else float(value) for value in values])
    if types == {bool}:
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())
