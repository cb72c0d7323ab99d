"""The mutual k-nearest-neighbour graph of the map's cells."""

from collections.abc import Mapping

import numpy as np
import scipy  # It imports `spatial` on first use, which commands that only read a run never make.
from numpy.typing import NDArray

NEIGHBOUR_COUNT = 4


class NeighbourGraph:
    def __init__(self, centres: NDArray[np.float64]) -> None:
        """`centres` has shape (cells, axes)."""
        cell_count = len(centres)
        self._distances: dict[tuple[int, int], dict[int, int]] = {}
        nearest: list[list[int]] = [[] for _ in range(cell_count)]
        if cell_count > 1:
            _, indices = scipy.spatial.KDTree(centres).query(
                centres, k=min(NEIGHBOUR_COUNT + 1, cell_count)
            )
            nearest = indices.tolist()
        self.edges = tuple(
            tuple(other for other in others if other != cell and cell in nearest[other])
            for cell, others in enumerate(nearest)
        )

    @property
    def isolation(self) -> float:
        """The fraction of cells with no edge."""
        return sum(not edges for edges in self.edges) / max(1, len(self.edges))

    def compute_distances(self, start: int, max_distance: int) -> Mapping[int, int]:
        """Return the path length to each cell within `max_distance` edges of cell `start`."""
        if distances := self._distances.get((start, max_distance)):
            return distances
        distances = self._distances[start, max_distance] = {start: 0}
        frontier = {start}
        for distance in range(1, max_distance + 1):
            frontier = {other for cell in frontier for other in self.edges[cell]} - distances.keys()
            distances |= dict.fromkeys(frontier, distance)
        return distances
