"""Ablations of the Mental Map. Each changes how centres are created and moved.

|               | growth on    | growth off        |
|---------------|--------------|-------------------|
| fixed centres | `MentalMap`  | `StaticMap`       |
| moving        | `MovingMap`  | `MovingSitedMap`  |
| redrawn       | `RedrawnMap` | `RedrawnSitedMap` |
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace

import numpy as np
from scipy.spatial import KDTree

from goant.archive.mental_map import MentalMap
from goant.archive.projection import TrialProjection
from goant.archive.tessellation import Points, generate_sites, relax_centres
from goant.archive.view import Cell, Elite, Placement
from goant.errors import RunError
from goant.evaluation.result import Calibration
from goant.search.trial import Trial

REDRAW_INTERVAL_ROUNDS = 10


class SitedMap(MentalMap):
    """A map with `cell_count` predefined sites. A trial competes for the nearest, at any distance.

    A view contains only the occupied sites.
    """

    def __init__(
        self, calibration: Calibration, radius: float, projection: TrialProjection, cell_count: int
    ) -> None:
        super().__init__(calibration, radius, projection)
        self._empty_sites = generate_sites(cell_count)
        self._out_of_bounds_trials: list[int] = []

    def get_out_of_bounds_trials(self) -> tuple[int, ...]:
        """Return the numbers of the trials that had no site within the radius."""
        return tuple(self._out_of_bounds_trials)

    def _insert_candidate(self, position: Points, candidate: Elite) -> Placement:
        index, distance = self._find_nearest_cell(position)
        site_distances = np.linalg.norm(self._empty_sites - position, axis=1)
        site_distance = site_distances.min(initial=np.inf)
        if min(distance, site_distance) > self._radius:
            self._out_of_bounds_trials.append(candidate.number)
        if distance <= site_distance:
            return self._update_cell(index, candidate)
        site = self._empty_sites[site_distances.argmin()]
        self._empty_sites = np.delete(self._empty_sites, site_distances.argmin(), axis=0)
        return self._create_cell(site, candidate)


class StaticMap(SitedMap):
    """The control. It raises `RunError` if its centres, their count or its radius change."""

    def __init__(
        self, calibration: Calibration, radius: float, projection: TrialProjection, cell_count: int
    ) -> None:
        super().__init__(calibration, radius, projection, cell_count)
        self._initial_geometry = self._get_geometry()

    def admit_trials(self, trials: Sequence[Trial]) -> list[Placement]:
        placements = super().admit_trials(trials)
        if self._get_geometry() != self._initial_geometry:
            raise RunError("The static map has changed, so this run is not a valid control.")
        return placements

    def _get_geometry(self) -> tuple[object, ...]:
        empty_sites = [tuple(site) for site in self._empty_sites.tolist()]
        array_centres = [tuple(centre) for centre in self._centres.tolist()]
        cell_centres = [cell.centre for cell in self._cells]
        return self._radius, sorted(array_centres + empty_sites), sorted(cell_centres + empty_sites)


class MovingMap(MentalMap):
    """A centre is the mean position of its cell's trials. Two within half the radius merge."""

    def _insert_candidate(self, position: Points, candidate: Elite) -> Placement:
        cell_count = len(self._cells)
        index, _ = self._find_nearest_cell(position)
        placement = super()._insert_candidate(position, candidate)
        if len(self._cells) == cell_count:
            centre = self._centres[index]
            self._move_centre(index, centre + (position - centre) / self._cells[index].visits)
        else:
            index = cell_count
        self._merge_neighbours(index)
        return placement

    def _move_centre(self, index: int, centre: Points) -> None:
        self._centres[index] = centre
        self._cells[index] = replace(self._cells[index], centre=tuple(centre.tolist()))

    def _merge_neighbours(self, index: int) -> None:
        distances = np.linalg.norm(self._centres - self._centres[index], axis=1)
        distances[index] = np.inf
        if distances.min() > self._radius / 2:
            return
        target, source = pair = sorted((index, int(distances.argmin())))
        visits = [self._cells[i].visits for i in pair]
        elite = max((self._cells[i].elite for i in pair), key=lambda elite: elite.score)
        self._cells[target] = replace(self._cells[target], elite=elite, visits=sum(visits))
        self._move_centre(target, np.average(self._centres[pair], axis=0, weights=visits))
        del self._cells[source]
        self._centres = np.delete(self._centres, source, axis=0)
        self._merge_neighbours(target)


class MovingSitedMap(MovingMap, SitedMap):
    """Moving centres without growth."""


class RedrawnMap(MentalMap):
    """Every `REDRAW_INTERVAL_ROUNDS`, the centres are refitted and all trials are reassigned."""

    _round_count = 0
    _history: tuple[tuple[Points, Elite], ...] = ()

    def admit_trials(self, trials: Sequence[Trial]) -> list[Placement]:
        placements = super().admit_trials(trials)
        self._history += tuple(self._project_trial(t) for t in trials if t.evaluation.admitted)
        self._round_count += 1
        if self._cells and self._round_count % REDRAW_INTERVAL_ROUNDS == 0:
            self._refit_centres()
        return placements

    def _refit_centres(self) -> None:
        points = np.array([position for position, _ in self._history])
        centres = relax_centres(self._centres, points)
        members: defaultdict[int, list[Elite]] = defaultdict(list)
        for index, (_, elite) in zip(KDTree(centres).query(points)[1], self._history, strict=True):
            members[index].append(elite)
        self._centres = centres[sorted(members)]
        self._cells = [
            Cell(tuple(centres[index].tolist()), max(elites, key=lambda e: e.score), len(elites))
            for index, elites in sorted(members.items())
        ]


class RedrawnSitedMap(RedrawnMap, SitedMap):
    """Redrawn centres without growth."""
