"""Storage for many daily grids of one shape: the first few in memory, the others in a file."""

import os
import tempfile
import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from goant.market.panel import Grid
from goant.storage.cache import translate_cache_errors

_MAX_MEMORY_BYTES = 32 << 20


class GridSlots:
    """Numbered float32 grids of `shape`. Thread-safe. The temporary file is in `directory`."""

    def __init__(self, shape: tuple[int, int], directory: Path) -> None:
        self._shape, self._directory = shape, directory
        self.grid_bytes = 4 * shape[0] * shape[1]
        self._memory_slot_count = _MAX_MEMORY_BYTES // self.grid_bytes
        self._memory_grids: dict[int, Grid] = {}
        self._lock = threading.Lock()

    def read_grid(self, slot: int) -> Grid:
        """Return the grid of `slot`, which a later write to that slot may change."""
        if slot < self._memory_slot_count:
            return self._memory_grids[slot]
        grid = np.empty(self._shape, np.float32)
        with self._lock:
            self._seek_row(slot, 0)
            self._file.readinto(grid)  # type: ignore[attr-defined]
        return grid

    def write_rows(self, slot: int, first_row: int, values: Grid) -> None:
        """Write `values` from `first_row` on. Raise `DataError` if the disk is full."""
        with self._lock:
            if slot < self._memory_slot_count:
                if slot not in self._memory_grids:
                    self._memory_grids[slot] = np.empty(self._shape, np.float32)
                self._memory_grids[slot][first_row : first_row + len(values)] = values
                return
            with translate_cache_errors("cache intraday results"):
                self._seek_row(slot, first_row)
                self._file.write(np.ascontiguousarray(values))
                self._file.flush()

    def _seek_row(self, slot: int, row: int) -> None:
        file_slot = slot - self._memory_slot_count
        self._file.seek(file_slot * self.grid_bytes + 4 * row * self._shape[1])

    @cached_property
    def _file(self) -> IO[bytes]:
        # A cluster's worker lacks the directory, and uses its own temporary one.
        directory = self._directory if os.access(self._directory, os.W_OK) else None
        file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
