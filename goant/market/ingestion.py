"""Classify the parts of a source as bars, order books and side tables, and read them."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.market.books import BookLog, book_bars, is_book
from goant.market.books.fields import FIELD_UNITS
from goant.market.books.sessions import DAY, parse_bar_length
from goant.market.columns import is_trading_column
from goant.market.findings import LoadLog
from goant.market.instruments import select_stocks
from goant.market.intraday.store import open_store
from goant.market.reading import source as reading
from goant.market.reading.conversion import TableConverter
from goant.market.reading.files import get_stem, is_qlib, list_data_files
from goant.market.reading.qlib import read_memberships
from goant.market.reading.source import DataSource
from goant.market.reading.words import clear_stray_words
from goant.market.rows import Rows
from goant.market.settings import DataSettings
from goant.market.side_tables import SideTable
from goant.market.symbols import are_a_shares, find_symbol_indices
from goant.market.zones import A_SHARE_ZONE

# `is_book` opens the file, which is too slow for the 5,000 paths of a shell's `*.csv`.
_MAX_CLASSIFIED_PATHS = 64


class LoadedTables(NamedTuple):
    """`is_resampled`: `rows` has the length `--bar`."""

    rows: Rows
    side_tables: list[SideTable]
    is_resampled: bool


def read_tables(
    source: DataSource,
    settings: DataSettings,
    requested_columns: Collection[str] | None,
    log: LoadLog,
    bars: Rows | None = None,
) -> LoadedTables:
    """`bars` replaces the bars in the files of `source`, if the caller has read some of them."""
    store = open_store(settings) if settings.intraday else None
    if store:
        log.mapped_columns |= store.manifest.mapped_columns
        settings = settings.model_copy(update={"bar": "1d"})
    join_paths = reading.resolve_source_paths(settings.joins) if settings.joins else []
    side_books = _select_books(join_paths, settings)
    paths = [] if isinstance(source, pd.DataFrame) else reading.resolve_source_paths(source)
    books = _select_books(paths, settings)
    bar_paths = [] if len(books) == len(paths) else [path for path in paths if path not in books]
    is_resampled = False
    if store and bar_paths and _are_same_files(paths, settings.intraday):
        rows, is_resampled = reading.read_bars(store.daily_bars_path, DataSettings(), log), True
        log.add_conversion("daily bars are derived from the intraday bars")
    elif bar_paths:
        side_books += books
        rows = bars or reading.read_bars(bar_paths, settings, log, requested_columns)
    elif paths or is_book(source, settings):
        rows, is_resampled = _read_books(paths or source, settings, log), True
    else:
        rows = reading.read_bars(source, settings, log)
    rows = clear_stray_words(select_stocks(rows, settings, log), settings, log)
    if join_paths and log.zone is None and are_a_shares(rows.symbols):
        log.zone = A_SHARE_ZONE

    side_tables = [
        SideTable(get_stem(path), reading.read_side_table(path, settings, log))
        for path in join_paths
        if path not in side_books
    ]
    for directory in filter(is_qlib, bar_paths):
        for table in read_memberships(directory):
            converter = TableConverter(table, DataSettings(), log, is_side_table=True)
            members = converter.convert_side_table()
            # A list of funds or indices has no member among the stocks.
            if np.any(find_symbol_indices(members.symbols, rows.symbols) >= 0):
                side_tables.append(SideTable(get_stem(table.files[0]), members))
    if side_books:
        side_tables.append(_read_daily_quotes(side_books, settings, log))
    if unused := [r for r in settings.renamings if r.canonical_name not in log.mapped_columns]:
        raise SettingsError(f"--column names '{unused[0].source_name}', which is not in the data.")
    return LoadedTables(rows, side_tables, is_resampled)


def _are_same_files(first: DataSource, second: DataSource) -> bool:
    first_files, second_files = (
        {path.resolve() for path in list_data_files(reading.resolve_source_paths(source))}
        for source in (first, second)
    )
    return first_files == second_files


def _select_books(paths: list[Path], settings: DataSettings) -> list[Path]:
    if len(paths) > _MAX_CLASSIFIED_PATHS:
        is_first_book, is_last_book = (is_book(paths[index], settings) for index in (0, -1))
        if is_first_book == is_last_book:
            return paths if is_first_book else []
    return [path for path in paths if is_book(path, settings)]


def _read_books(source: DataSource, settings: DataSettings, log: LoadLog) -> Rows:
    bars = book_bars(source, settings=settings)
    log.mapped_columns.update(bars.mapped_columns)
    log.layouts += bars.layouts
    log.deferred.append(partial(_record_book_notes, bars.log, log))
    return reading.read_bars(bars.table, DataSettings(), LoadLog())


def _record_book_notes(book_log: BookLog, log: LoadLog, holdout_start: np.datetime64) -> None:
    development = book_log.get_notes(end=holdout_start)
    holdout = book_log.get_notes(start=holdout_start)
    log.conversions += development.conversions
    log.set_aside.update(development.set_aside)
    log.holdout_set_aside.update(holdout.set_aside)
    for warning in development.warnings:
        log.add_finding("book", warning)
    for warning in holdout.warnings:
        log.add_finding("book", warning, "holdout")


def _read_daily_quotes(paths: list[Path], settings: DataSettings, log: LoadLog) -> SideTable:
    """Read the order-book columns that join daily bars: split-invariant fields, and costs."""
    if settings.bar and parse_bar_length(settings.bar) != DAY:
        raise SettingsError(
            f"Order books join other bars by day, but bar={settings.bar!r}. Use --bar 1d."
        )
    rows = _read_books(paths, settings.model_copy(update={"bar": "1d"}), log)
    names = [
        name
        for name in rows.columns
        if (name in FIELD_UNITS and FIELD_UNITS[name].scale_free)
        or (is_trading_column(name) and name != "adj_factor")
    ]
    return SideTable(get_stem(paths[0]), rows.drop_columns(*rows.columns.keys() - names), names)
