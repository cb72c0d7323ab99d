"""Read a Qlib directory: a calendar, float32 files for each symbol, and membership lists."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from goant.errors import DataError
from goant.market.memory import require_memory
from goant.market.reading.files import translate_read_errors
from goant.market.reading.raw_table import RawTable
from goant.market.reading.vendors import KNOWN_KEYS


def read_qlib(directory: Path) -> RawTable:
    calendars = sorted(p for p in directory.glob("calendars/*.txt") if "future" not in p.stem)
    if not calendars:
        raise DataError(f"{directory} has no calendar in calendars/, such as day.txt.")
    calendar = next((path for path in calendars if path.stem == "day"), calendars[0])
    suffix = f".{calendar.stem}.bin"
    with translate_read_errors(directory):
        dates = pa.array(_read_lines(calendar))
        paths = sorted((directory / "features").glob(f"*/*{suffix}"))
        if not paths:
            raise DataError(f"{directory} has no *{suffix} files in features/.")
        require_memory(3 * sum(path.stat().st_size for path in paths), f"Reading {directory}")
        by_symbol: dict[str, dict[str, Path]] = {}
        for path in paths:
            name = path.name.removesuffix(suffix).lower()
            heading = f"${name}" if f"${name}" in KNOWN_KEYS or name == "factor" else name
            by_symbol.setdefault(path.parent.name.upper(), {})[heading] = path
        tables = [_read_features(symbol, files, dates) for symbol, files in by_symbol.items()]
    return RawTable.from_file(pa.concat_tables(tables, promote_options="default"), directory)


def read_memberships(directory: Path) -> list[RawTable]:
    """Read each instrument list as a table of intervals, except `all`, which the rows imply."""
    tables = []
    for path in sorted(directory.glob("instruments/*.txt")):
        intervals = [line.split("\t" if "\t" in line else None) for line in _read_lines(path)]
        if path.stem == "all" or not intervals:
            continue
        if any(len(interval) < 3 for interval in intervals):
            raise DataError(f"Each line of {path} needs a symbol, a start date and an end date.")
        names = ("symbol", "start", "end")
        columns = {name: [row[index] for row in intervals] for index, name in enumerate(names)}
        tables.append(RawTable.from_file(pa.table(columns), path))
    return tables


def _read_lines(path: Path) -> list[str]:
    with translate_read_errors(path):
        return [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _read_features(symbol: str, paths: dict[str, Path], dates: pa.Array) -> pa.Table:
    """Each file starts with the calendar index of its first value."""
    features = {}
    for heading, path in paths.items():
        numbers = np.fromfile(path, "<f4")
        if len(numbers) < 2:
            continue
        if not 0 <= numbers[0] <= len(dates) - len(numbers) + 1:
            raise DataError(f"{path} does not fit the calendar's {len(dates):,} dates.")
        features[heading] = int(numbers[0]), numbers[1:]
    first = min((start for start, _ in features.values()), default=0)
    stop = max((start + len(values) for start, values in features.values()), default=0)
    columns = {
        "date": pa.DictionaryArray.from_arrays(np.arange(first, stop, dtype=np.int32), dates),
        "symbol": pa.DictionaryArray.from_arrays(np.zeros(stop - first, np.int32), [symbol]),
    }
    for heading, (start, values) in features.items():
        columns[heading] = np.full(stop - first, np.nan, np.float32)
        columns[heading][start - first : start - first + len(values)] = values
    return pa.table(columns)
