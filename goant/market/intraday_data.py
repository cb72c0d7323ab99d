"""The intraday bars of a panel's dates and symbols. The bars themselves stay on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from io import FileIO
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from goant.errors import DataError
from goant.formula.vocabulary import Unit

# A block of this many float32 cells and its temporaries stay in the processor's cache.
BLOCK_CELLS = 1 << 19
FIELD_CACHE_BYTES = 256 << 20
# The minimum number of reductions in a pass. Each may retain a subtree that a later one shares.
MIN_PASS_SIZE = 8
_TEMPORARY_GRIDS = 12


class DayFile(NamedTuple):
    """A file of float32 values: each bar's minute, then a (bars, symbols) array per field."""

    name: str
    bar_count: int
    symbol_count: int
    fields: tuple[str, ...]

    @property
    def byte_count(self) -> int:
        return 4 * self.bar_count * (1 + self.symbol_count * len(self.fields))


@dataclass(frozen=True, eq=False)
class IntradayData:
    """Every array but `times` has the shape (times, symbols) of the panel that it was built for.

    A panel with a subset of those rows can share it.

    Attributes:
        days: The file of each row that has bars. A development panel lists no holdout file.
        units: The unit of each field that a formula can read.
        columns: The stock's column in its day's file, or -1 if it has no intraday or daily bar.
        price_scales: The factors that put intraday prices on the basis of the panel's prices.
        quantity_scales: For `volume` and `amount`, the powers of ten that give the daily units.
        checksums: A 16-bit hash of each stock-day's bars, or NaN.
        members, groups: Those of the panel, for cross-sectional operators.
        warm_up_members: The cross-section before the intraday history starts. These cells give
            daily operators a history, and are not scored.
    """

    directory: Path
    times: NDArray[np.datetime64]
    days: Mapping[int, DayFile]
    units: Mapping[str, Unit]
    columns: NDArray[np.int32]
    price_scales: NDArray[np.float32]
    quantity_scales: Mapping[str, NDArray[np.float32]]
    checksums: NDArray[np.float32]
    members: NDArray[np.bool_]
    groups: Mapping[str, NDArray[np.int32]]
    warm_up_members: NDArray[np.bool_]

    @cached_property
    def block_bytes(self) -> int:
        """An upper bound on the size of one grid of a block of days."""
        bar_count = max((day.bar_count for day in self.days.values()), default=0)
        return 4 * max(bar_count * self.columns.shape[1], BLOCK_CELLS)

    def estimate_bytes(self) -> int:
        """Estimate the memory of one thread that reduces blocks."""
        return estimate_reduction_bytes(self.block_bytes // 4, len(self.units))

    def compute_scales(self, rows: list[int], name: str) -> NDArray[np.float32]:
        """Return the factor that adjusts field `name` of each stock-day, NaN if it has no bars."""
        unit = self.units[name]
        scales = self.price_scales[rows] ** float(unit.price - unit.shares)
        if name in self.quantity_scales:
            scales *= self.quantity_scales[name][rows]
        return np.where(self.columns[rows] >= 0, scales, np.float32("nan"))

    def read_minutes(self, day: DayFile) -> NDArray[np.float32]:
        """Return the minute of the day at which each of the day's bars ends."""
        with DayReader(self.directory, day) as reader:
            return reader.read_minutes()


class DayReader:
    """Reads a `DayFile` into the caller's buffers: mapping it would cost a fault per page.

    Each method raises `DataError` if the file was removed or truncated.
    """

    def __init__(self, directory: Path, day: DayFile) -> None:
        self._directory, self._day = directory, day
        try:
            self._file = FileIO(f"{directory}/{day.name}")
        except OSError as error:
            raise self._create_error() from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read_minutes(self) -> NDArray[np.float32]:
        """Return the minute of the day at which each bar ends."""
        minutes = np.empty(self._day.bar_count, np.float32)
        self._read_cells(0, minutes)
        return minutes

    def read_field(self, name: str, out: NDArray[np.float32]) -> None:
        """Write the raw (bars, symbols) values to the start of the flat array `out`."""
        day = self._day
        cell_count = day.bar_count * day.symbol_count
        if name in day.fields:
            self._read_cells(day.bar_count + day.fields.index(name) * cell_count, out[:cell_count])
        else:
            out[:cell_count] = np.nan

    def _read_cells(self, first_cell: int, out: NDArray[np.float32]) -> None:
        try:
            self._file.seek(4 * first_cell)
            byte_count = self._file.readinto(out)
        except OSError as error:
            raise self._create_error() from error
        if byte_count != out.nbytes:
            raise self._create_error()

    def _create_error(self) -> DataError:
        return DataError(
            f"The cached intraday data in {self._directory} was removed or damaged. Run the "
            "command again, which rebuilds it."
        )


def estimate_reduction_bytes(day_cell_count: int, field_count: int) -> int:
    """Estimate the memory for reducing days of up to `day_cell_count` = bars * symbols."""
    grid_count = field_count + MIN_PASS_SIZE + _TEMPORARY_GRIDS
    return FIELD_CACHE_BYTES + 4 * max(day_cell_count, BLOCK_CELLS) * grid_count
