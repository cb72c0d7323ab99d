"""The Mental Map as published: fixed centres, and a new cell where no centre is within the radius.

1. A trial's descriptor is scaled by the data set's calibration (`TrialProjection`).
2. Within the niche radius of the nearest centre, it competes for that cell, and replaces the
   elite only with a strictly higher score (`_update_cell`).
3. Otherwise it becomes the elite of a new cell, whose centre never moves (`_create_cell`).
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from goant.archive.projection import TrialProjection
from goant.archive.tessellation import Points
from goant.archive.view import Cell, Elite, MapAnalysis, MapView, Outcome, Placement
from goant.evaluation.result import Calibration
from goant.search.hosting import deferred
from goant.search.trial import Trial

NICHE_RADIUS = 0.65


class MentalMap:
    """The base class of all maps. `radius` is the niche radius, in scaled descriptor units."""

    def __init__(
        self,
        calibration: Calibration,
        radius: float = NICHE_RADIUS,
        projection: TrialProjection | None = None,
    ) -> None:
        self._projection = projection or TrialProjection(calibration)
        self._quality_floor = calibration.quality_floor
        self._radius = radius
        self._cells: list[Cell] = []
        self._centres: Points = np.empty((0, 0))

    @deferred
    def admit_trials(self, trials: Sequence[Trial]) -> list[Placement]:
        """Insert `trials` in order, and return one placement for each."""
        self._projection.fit_scaling(trials)
        return [
            self._insert_trial(trial) if trial.evaluation.admitted else Placement(Outcome.REJECTED)
            for trial in trials
        ]

    def get_view(self) -> MapView:
        """Return an immutable snapshot of the cells."""
        return MapView(tuple(self._cells), self._quality_floor)

    def analyze_signals(self, remaining_count: int, budget: int) -> MapAnalysis:
        """Analyse the signals for an allocator that has `remaining_count` of `budget` left."""
        return MapAnalysis()

    def _insert_trial(self, trial: Trial) -> Placement:
        return self._insert_candidate(*self._project_trial(trial))

    def _project_trial(self, trial: Trial) -> tuple[Points, Elite]:
        fitness = self._projection.compute_fitness(trial)
        return self._projection.compute_position(trial), Elite.from_trial(trial, fitness)

    def _insert_candidate(self, position: Points, candidate: Elite) -> Placement:
        index, distance = self._find_nearest_cell(position)
        if distance > self._radius:
            return self._create_cell(position, candidate)
        return self._update_cell(index, candidate)

    def _find_nearest_cell(self, position: Points) -> tuple[int, float]:
        if not self._cells:
            return -1, np.inf
        distances = self._compute_distances(position)
        index = int(distances.argmin())
        return index, float(distances[index])

    def _compute_distances(self, position: Points) -> Points:
        return cdist(position[None], self._centres.reshape(-1, len(position)))[0]

    def _create_cell(self, position: Points, candidate: Elite) -> Placement:
        self._centres = np.vstack([self._centres.reshape(-1, len(position)), position])
        self._cells.append(Cell(tuple(position.tolist()), candidate))
        return self._build_placement(Outcome.CREATED, 0.0, candidate.score)

    def _update_cell(self, index: int, candidate: Elite) -> Placement:
        cell = self._cells[index]
        elite = candidate if candidate.score > cell.elite.score else cell.elite
        self._cells[index] = Cell(cell.centre, elite, cell.visits + 1)
        if elite is cell.elite:
            return Placement(Outcome.REFUSED, redundancy=1.0)
        return self._build_placement(Outcome.IMPROVED, cell.elite.score, candidate.score)

    def _build_placement(self, outcome: Outcome, old_score: float, new_score: float) -> Placement:
        quality = min(1.0, max(0.0, new_score - old_score) / (2 * self._quality_floor or 1.0))
        return Placement(outcome, float(old_score < self._quality_floor <= new_score), quality)
