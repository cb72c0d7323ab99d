"""Streams a source of bars into groups of whole symbols on disk.

The groups depend only on the data, never on the cluster.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from goant.market.cached_source import CachedSource
from goant.market.cleaning import count_valid_bars, find_default_split
from goant.market.findings import LoadLog
from goant.market.ingestion import LoadedTables, read_tables
from goant.market.intraday.chunks import iter_bar_chunks
from goant.market.reading.combining import concatenate_rows
from goant.market.reading.files import list_data_files
from goant.market.rows import Indices, Rows, is_categorical
from goant.market.settings import DataSettings
from goant.market.symbols import get_symbol_key
from goant.runs.sharding.spill import SpillFile

GROUP_VALUES = 1 << 22
# Stray dates and units are inferred in each group, which needs a cross-section.
_MIN_GROUP_SYMBOLS = 16
_BUCKET_COUNT = 4096
# It is odd and near the golden section, so that late listings are spread over the groups.
_BUCKET_STRIDE = 2531


class SpilledRows:
    """The rows of `rows`, on disk in the given `order`."""

    def __init__(self, spill: SpillFile, rows: Rows, order: Indices | slice = slice(None)) -> None:
        self._times, self._symbols = rows.times, rows.symbols
        self._codes = [spill.write_array(c[order]) for c in (rows.time_codes, rows.symbol_codes)]
        self._categories = {n: c.categories for n, c in rows.columns.items() if is_categorical(c)}
        self._columns = {
            name: spill.write_array((column.codes if is_categorical(column) else column)[order])
            for name, column in rows.columns.items()
        }

    def read_rows(self, span: slice = slice(None)) -> Rows:
        columns = {name: array[span] for name, array in self._columns.items()}
        for name, categories in self._categories.items():
            columns[name] = pd.Categorical.from_codes(columns[name], categories)
        time_codes, symbol_codes = (codes[span] for codes in self._codes)
        return Rows(self._times, self._symbols, time_codes, symbol_codes, columns)


class SymbolPartitions:
    """The bars of `paths`, as they were read."""

    def __init__(self, paths: Sequence[Path], settings: DataSettings) -> None:
        self._paths, self._log = paths, LoadLog()
        self._chunks: list[tuple[SpilledRows, Indices]] = []
        self._bar_counts = pd.Series(dtype=float, index=np.array([], "datetime64[ns]"))
        spill, symbol_numbers, value_count = SpillFile(), dict[str, int](), 0
        for rows in iter_bar_chunks(list_data_files(paths), settings, self._log):
            if not len(rows):
                continue
            keys = map(get_symbol_key, rows.symbols)
            numbers = [symbol_numbers.setdefault(key, len(symbol_numbers)) for key in keys]
            buckets = _find_buckets(np.array(numbers))[rows.symbol_codes]
            offsets = np.append(0, np.bincount(buckets, minlength=_BUCKET_COUNT).cumsum())
            order = np.argsort(buckets, kind="stable")
            self._chunks.append((SpilledRows(spill, rows, order), offsets))
            counts = pd.Series(count_valid_bars(rows), rows.times)
            self._bar_counts = self._bar_counts.add(counts, fill_value=0)
            self._template = _create_empty_rows(rows)
            value_count += len(rows) * len(rows.columns)
        pa.default_memory_pool().release_unused()
        used_buckets = np.unique(_find_buckets(np.arange(len(symbol_numbers))))
        group_count = min(ceil(value_count / GROUP_VALUES), len(used_buckets) // _MIN_GROUP_SYMBOLS)
        groups = np.array_split(used_buckets, max(group_count, 1))
        self._bounds = [*(int(group[0]) for group in groups), _BUCKET_COUNT]

    def find_default_split(self) -> np.datetime64:
        """Return the start of the holdout that loading the whole source would select."""
        counts = self._bar_counts.sort_index()
        rows = replace(self._template, times=counts.index.to_numpy("datetime64[ns]"))
        return find_default_split(rows, counts.to_numpy(np.intp))

    def iter_sources(self) -> Iterator[CachedSource]:
        """Yield each group as a source for `load_market`."""
        for first, stop in pairwise(self._bounds):
            spans = ((chunk, slice(*offsets[[first, stop]])) for chunk, offsets in self._chunks)
            yield _GroupSource(self._paths, self._log, [s for s in spans if s[1].start < s[1].stop])


class _GroupSource(CachedSource):
    def __init__(
        self, paths: Sequence[Path], log: LoadLog, spans: Sequence[tuple[SpilledRows, slice]]
    ) -> None:
        super().__init__(paths)
        self._log, self._spans = log, spans

    def read_tables(
        self,
        settings: DataSettings,
        requested_columns: Collection[str] | None,
        log: LoadLog,
    ) -> LoadedTables:
        log.copy_from(self._log)
        parts = [chunk.read_rows(span) for chunk, span in self._spans]
        parts = [part.take_in_place(np.arange(len(part))) for part in parts]
        return read_tables(self, settings, requested_columns, log, concatenate_rows(parts))


def _find_buckets(symbol_numbers: Indices) -> Indices:
    return (symbol_numbers * _BUCKET_STRIDE % _BUCKET_COUNT).astype(np.int16)


def _create_empty_rows(rows: Rows) -> Rows:
    codes = np.empty(0, np.int32)
    return Rows(rows.times, (), codes, codes, dict.fromkeys(rows.columns, codes))
