"""Partition rows that arrive in any order into one temporary file per day."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from goant.errors import DataError
from goant.market.books.sessions import DAY
from goant.market.rows import Column, mark_run_starts

_BUFFER_BYTES = 32 << 20


class DayPartitions:
    """Each file is a sequence of Arrow streams. Days are counted from 1970.

    Attributes:
        row_counts: The number of rows that were written for each day.
        column_count: The largest number of columns.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._tables: list[pa.Table] = []
        self._buffered_bytes = 0
        self.row_counts: Counter[int] = Counter()
        self.column_count = 0

    def append_columns(self, columns: Mapping[str, Column]) -> None:
        """Buffer rows whose column `time` is in nanoseconds, as int64."""
        self._tables.append(table := pa.table(dict(columns)))
        self._buffered_bytes += table.nbytes
        self.column_count = max(self.column_count, len(columns))
        if self._buffered_bytes >= _BUFFER_BYTES:
            self.flush_buffer()

    def flush_buffer(self) -> None:
        if not self._buffered_bytes:
            return
        table = _concatenate_tables(self._tables).combine_chunks()
        self._tables, self._buffered_bytes = [], 0
        days = table["time"].to_numpy() // DAY
        if np.any(days[1:] < days[:-1]):
            offsets = days - days.min()
            # NumPy sorts 16-bit keys in linear time.
            order = np.argsort(offsets.astype(np.min_scalar_type(offsets.max())), kind="stable")
            table, days = table.take(order), days[order]
        starts = np.flatnonzero(mark_run_starts(days))
        for start, count in zip(starts, np.diff(starts, append=len(days)), strict=True):
            day = int(days[start])
            with (
                self._get_path(day).open("ab") as file,
                pa.ipc.new_stream(file, table.schema) as writer,
            ):
                writer.write_table(table.slice(start, count))
            self.row_counts[day] += int(count)

    def read_day(self, day: int) -> pa.Table:
        tables = []
        with pa.OSFile(str(self._get_path(day))) as file:
            while file.tell() < file.size():
                tables.append(pa.ipc.open_stream(file).read_all())
        return _concatenate_tables(tables)

    def remove_day(self, day: int) -> None:
        self._get_path(day).unlink()
        del self.row_counts[day]

    def clear_columns(self) -> None:
        """Discard every row, before the source is read again."""
        self._tables, self._buffered_bytes = [], 0
        for day in list(self.row_counts):
            self.remove_day(day)

    def _get_path(self, day: int) -> Path:
        return self._directory / f"{day}.arrows"


def _concatenate_tables(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"A column of the intraday data changes its type: {error}.") from None
