"""The entry points of the readers: select a reader for each file, and return the rows."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from goant.errors import DataError
from goant.market.findings import LoadLog, format_examples
from goant.market.reading import binary, files
from goant.market.reading.combining import concatenate_rows
from goant.market.reading.conversion import TableConverter
from goant.market.reading.frames import convert_frame_to_table, split_wide_table
from goant.market.reading.header import NoHeaderError
from goant.market.reading.headings import normalize_heading
from goant.market.reading.naming import build_header_keys
from goant.market.reading.qlib import read_qlib
from goant.market.reading.raw_table import RawTable, concatenate_by_schema
from goant.market.reading.text import read_text_files
from goant.market.rows import Rows
from goant.market.settings import DataSettings
from goant.storage.atomic import write_atomically

type DataSource = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame

_PICKLE_REMEDY = "A pickle can run code when it is opened. Save it with DataFrame.to_parquet."
_UNSUPPORTED_FORMAT_REMEDIES = {
    ".xls": "Save it as .xlsx or CSV.",
    **dict.fromkeys((".pkl", ".pickle"), _PICKLE_REMEDY),
    ".h5": "Save it with DataFrame.to_parquet.",
    ".json": "Save it as CSV or Parquet.",
    ".tar": "Extract it and give the directory.",
}


def write_source(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` atomically, as Parquet that loads to the same panel.

    Raises:
        OutputError: If the file cannot be written.
    """
    with write_atomically(path) as temporary_path:
        pq.write_table(convert_frame_to_table(frame), temporary_path, compression="zstd")


def resolve_source_paths(source: DataSource) -> list[Path]:
    """Return the paths of a source that is not a DataFrame, or raise `DataError`."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Sequence) or not all(isinstance(p, str | os.PathLike) for p in paths):
        raise DataError("The data must be a path, a list of paths or a pandas DataFrame.")
    if not paths or "" in paths:
        raise DataError("The data path is empty. Give a file, a directory or a DataFrame.")
    return [Path(path).expanduser() for path in paths]


def read_bars(
    source: DataSource,
    settings: DataSettings,
    log: LoadLog,
    requested_columns: Collection[str] | None = None,
) -> Rows:
    """Read bars. A large Parquet file's custom columns are limited to `requested_columns`."""
    requested_keys = None
    if requested_columns is not None:
        names = (*requested_columns, *(renaming.source_name for renaming in settings.renamings))
        requested_keys = set(map(normalize_heading, names))
    return _read_rows(source, settings, log, TableConverter.convert_bars, requested_keys)


def read_values(source: DataSource, encoding: str) -> Rows:
    """Read a long table of a date, a symbol and any other columns, which keep their names."""
    settings = DataSettings(encoding=encoding)
    return _read_rows(source, settings, LoadLog(), TableConverter.convert_values)


def read_side_table(path: Path, settings: DataSettings, log: LoadLog) -> Rows:
    return _read_rows(path, settings, log, TableConverter.convert_side_table)


def _read_rows(
    source: DataSource,
    settings: DataSettings,
    log: LoadLog,
    convert: Callable[[TableConverter], Rows],
    requested_keys: Collection[str] | None = None,
) -> Rows:
    is_side_table = convert is TableConverter.convert_side_table
    skipped_files: list[NoHeaderError] = []
    if isinstance(source, pd.DataFrame):
        paths, raw_tables = [], iter([RawTable(convert_frame_to_table(source))])
    else:
        paths = resolve_source_paths(source)
        raw_tables = iter_raw_tables(paths, settings, requested_keys, log, skipped_files)
    parts = []
    for raw in concatenate_by_schema(chain.from_iterable(map(split_wide_table, raw_tables))):
        try:
            parts.append(convert(TableConverter(raw, settings, log, is_side_table=is_side_table)))
        except NoHeaderError as error:
            skipped_files.append(error)
    # A directory or workbook may contain notes and lists; a file given by path must contain data.
    messages = list(map(str, skipped_files))
    for message in messages:
        if not parts or any(message.startswith(f"{path} ") for path in paths):
            raise DataError(message)
    if messages:
        reasons = format_examples([message.split(". ")[0].rstrip(".") for message in messages])
        log.add_finding("files_passed_over", f"Files without data were skipped: {reasons}.")
    return concatenate_rows(parts)


def iter_raw_tables(
    paths: Sequence[Path],
    settings: DataSettings,
    requested_keys: Collection[str] | None,
    log: LoadLog,
    skipped_files: list[NoHeaderError],
) -> Iterator[RawTable]:
    header_keys = build_header_keys(settings.renamings)
    text_paths = []
    for path in files.list_data_files(paths):
        suffix = files.get_format_suffix(path)
        try:
            if suffix not in files.TEXT_SUFFIXES and path.is_dir():
                yield read_qlib(path)
            elif suffix in files.PARQUET_SUFFIXES:
                yield binary.read_parquet(path, requested_keys, log)
            elif suffix in files.FEATHER_SUFFIXES:
                yield binary.read_feather(path)
            elif suffix in files.WORKBOOK_SUFFIXES:
                yield from binary.read_workbook(path, header_keys.known)
            elif suffix in files.TDX_DAY_SUFFIXES:
                yield binary.read_tdx_day(path)
            elif remedy := _UNSUPPORTED_FORMAT_REMEDIES.get(suffix):
                raise DataError(f"{path} has the unsupported format {suffix}. {remedy}")
            else:
                text_paths.append(path)
        except NoHeaderError as error:
            skipped_files.append(error)
    yield from read_text_files(text_paths, header_keys, log, skipped_files, settings.encoding)
