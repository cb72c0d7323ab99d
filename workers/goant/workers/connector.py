"""The Connector island: crossover of elites that are distant on the map's graph."""

from random import Random

from goant.archive.view import Elite, MapView
from goant.formula.variation import cross_formulas
from goant.search.trial import Proposal
from goant.workers.island import Island

_MAX_DISTANCE = 4
_MATE_CANDIDATE_COUNT = 3


class Connector(Island):
    role = "connector"

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        first, second = self._select_distant_pair(view, rng)
        child = cross_formulas(first.formula.unsigned, second.formula.unsigned, self._grammar, rng)
        return self._build_proposal(child, "crossover", first, second)

    def _select_distant_pair(self, view: MapView, rng: Random) -> tuple[Elite, Elite]:
        first = self._select_cell(view, rng)
        distances = view.graph.compute_distances(first, _MAX_DISTANCE - 1)
        candidates = [self._select_cell(view, rng) for _ in range(_MATE_CANDIDATE_COUNT)]
        second = max(candidates, key=lambda cell: distances.get(cell, _MAX_DISTANCE))
        return view.cells[first].elite, view.cells[second].elite
