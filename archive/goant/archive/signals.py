"""The sketches, daily ICs and pairwise correlations of the signals on a map."""

import numpy as np
from numpy.typing import NDArray

from goant.archive.view import Elite
from goant.search.sketch_index import SampledSketch, SketchIndex


class SignalIndex:
    """Row i belongs to `cells[i]`. A removal moves the last row into the removed row's position."""

    def __init__(self, capacity: int) -> None:
        self.cells: list[int] = []
        self._daily_ics: list[NDArray[np.float32]] = []
        self._sketches = SketchIndex()
        self._scores, self._is_blend = np.empty(capacity), np.empty(capacity, bool)
        # A correlation is NaN until it is first requested.
        self._matrix = np.empty((capacity, capacity), np.float32)

    def get_correlations(self, rows: list[int], columns: list[int]) -> NDArray[np.float32]:
        column_array = np.array(columns, np.intp)
        for row in rows:
            if unknown := column_array[np.isnan(self._matrix[row, column_array])].tolist():
                estimates = self._sketches.correlate_rows(row, unknown)
                self._matrix[row, unknown] = self._matrix[unknown, row] = estimates
        return self._matrix[np.ix_(rows, columns)]

    def get_daily_ics(self, rows: list[int]) -> NDArray[np.float32]:
        return np.stack([self._daily_ics[row] for row in rows])

    def find_correlated_cells(self, sketch: SampledSketch) -> list[int]:
        """Return the cells whose signal correlates with `sketch`."""
        # Even a sparse signal is filtered by its subsample, as in every stored search.
        rows = self._sketches.iter_correlated_rows(sketch._replace(is_sparse=False))
        return [self.cells[row] for row in rows]

    def find_excess_cell(self, max_count: int, *, is_blend: bool) -> int | None:
        """Return the cell with the lowest score of its kind, if over `max_count` have that kind."""
        rows = np.flatnonzero(self._is_blend[: len(self.cells)] == is_blend)
        return self.cells[rows[self._scores[rows].argmin()]] if len(rows) > max_count else None

    def add_signal(
        self, cell: int, elite: Elite, sketch: SampledSketch, daily_ic: NDArray[np.float32]
    ) -> None:
        row = len(self.cells)
        self._scores[row], self._is_blend[row] = elite.score, elite.is_blend
        self._matrix[row, :row] = self._matrix[:row, row] = np.nan
        self._matrix[row, row] = 1
        self.cells.append(cell)
        self._sketches.append_sketch(sketch)
        self._daily_ics.append(daily_ic)

    def remove_signal(self, cell: int) -> None:
        row, last = self.cells.index(cell), len(self.cells) - 1
        self._sketches.remove_row(row)
        self._scores[row], self._is_blend[row] = self._scores[last], self._is_blend[last]
        self._matrix[row, :last] = self._matrix[:last, row] = self._matrix[last, :last].copy()
        self._matrix[row, row] = 1
        self.cells[row], self._daily_ics[row] = self.cells[last], self._daily_ics[last]
        del self.cells[last], self._daily_ics[last]
