"""A Mental Map on which trials compete by signal correlation as well as by descriptor.

The published map has one elite per niche, so one signal can occupy many niches while two
uncorrelated signals compete for one. This map uses the label-free sketch to prevent both:

1. A trial's competitors are the elites, in any cell, that its signal correlates with. Blends
   compete only with blends, so that a blend never displaces its own components.
2. If it does not outscore all of them, it is refused. Otherwise their cells become dominated.
3. It takes the nearest cell within the niche radius whose elite scores lower and is dominated or
   weak. If there is none, it creates a cell, unless it is weak itself and has neighbours.

Centres never move, and a cell's score never decreases.
"""

from copy import replace
from dataclasses import dataclass
from itertools import islice

import numpy as np

from goant.archive.mental_map import MentalMap
from goant.archive.pairing import BlendComponents, BlendPairSelector
from goant.archive.signals import SignalIndex
from goant.archive.tessellation import Points
from goant.archive.view import Cell, Elite, MapAnalysis, MapView, Outcome, Placement
from goant.evaluation.result import Calibration
from goant.search.sketch_index import SampledSketch
from goant.search.trial import BLEND, Trial

# The limit for blends, and for other signals. It bounds the time and memory per trial.
_MAX_SIGNALS = 512
# A signal that scores below this fraction of q* is weak.
_WEAK_FRACTION = 0.4
_MAX_COMPONENTS = 200
# Beyond this many pairs, a forecast would lack the components that replace exhausted ones.
_MAX_FORECAST_PAIRS = 250


@dataclass(frozen=True)
class BlendSettings:
    """From trial `start_trial` on, each view lists up to `max_pairs` pairs of elites to blend."""

    start_trial: int
    max_pairs: int
    max_reuse: int
    practical: bool


class SignalMap(MentalMap):
    def __init__(self, calibration: Calibration, radius: float, blending: BlendSettings) -> None:
        super().__init__(calibration, radius)
        self._blending = blending
        self._pair_selector = BlendPairSelector(
            self._quality_floor, blending.max_reuse, practical=blending.practical
        )
        self._signals = SignalIndex(2 * _MAX_SIGNALS + 1)
        self._last_trial_number = 0

    def get_view(self) -> MapView:
        is_blending = self._last_trial_number >= self._blending.start_trial
        pairs = self._select_pairs(self._blending.max_pairs) if is_blending else []
        return MapView(tuple(self._cells), self._quality_floor, tuple(p[:2] for p in pairs))

    def analyze_signals(self, remaining_count: int, budget: int) -> MapAnalysis:
        """Forecast the blends that would fill the remaining trials.

        The breadth is the last blend's share of their total value, times `budget`. It is 0 if the
        pairs would run out. While it is low, a new signal adds more yield than one more blend.
        """
        count = min(remaining_count, _MAX_FORECAST_PAIRS)
        values = [value for *_, value in self._select_pairs(count)]
        if len(values) < count:
            return MapAnalysis()
        return MapAnalysis(round(values[-1] / sum(values) * count * budget / remaining_count, 4))

    def _insert_trial(self, trial: Trial) -> Placement:
        self._last_trial_number = trial.number
        if trial.proposal.edit == BLEND:
            self._pair_selector.record_blend(trial.proposal.parents)
        candidate = Elite.from_trial(trial, trial.score)
        sketch = SampledSketch.from_sketch(trial.evaluation.sketch)
        correlated = self._signals.find_correlated_cells(sketch)
        competitors = [i for i in correlated if self._cells[i].elite.is_blend == candidate.is_blend]
        scores = [self._cells[index].elite.score for index in competitors]
        if any(score >= candidate.score for score in scores):
            return Placement(Outcome.REFUSED, redundancy=1.0)
        position = self._projection.compute_position(trial)
        nearby = self._find_nearby_cells(position)
        replaceable = (i for i in nearby if i in competitors or self._can_replace(i, candidate))
        index = next(replaceable, None)
        if index is None and nearby and not competitors and self._is_weak(candidate):
            return Placement(Outcome.REFUSED)
        for displaced in (*competitors, index):
            if displaced is not None and not self._cells[displaced].is_dominated:
                self._mark_dominated(displaced)
        if index is None:
            outcome, index = Outcome.CREATED, len(self._cells)
            self._create_cell(position, candidate)
        else:
            outcome, cell = Outcome.IMPROVED, self._cells[index]
            self._cells[index] = Cell(cell.centre, candidate, cell.visits + 1)
        self._signals.add_signal(index, candidate, sketch, trial.evaluation.daily_ic)
        excess = self._signals.find_excess_cell(_MAX_SIGNALS, is_blend=candidate.is_blend)
        if excess is not None:
            self._mark_dominated(excess)
        # Quality is the change in yield: the trial's yield minus that of the displaced competitors.
        floor = self._quality_floor
        old_score = floor + sum(max(0.0, score - floor) for score in scores)
        coverage = float(max(scores, default=0.0) < floor <= candidate.score)
        placement = self._build_placement(outcome, old_score, candidate.score)
        return replace(placement, coverage=coverage)

    def _is_weak(self, elite: Elite) -> bool:
        return elite.score < _WEAK_FRACTION * self._quality_floor

    def _find_nearby_cells(self, position: Points) -> list[int]:
        """Return the indices of the cells within the radius, nearest first."""
        distances = self._compute_distances(position)
        indices = np.flatnonzero(distances <= self._radius)
        return indices[np.argsort(distances[indices], kind="stable")].tolist()

    def _can_replace(self, index: int, candidate: Elite) -> bool:
        elite, is_dominated = self._cells[index].elite, self._cells[index].is_dominated
        return (is_dominated or self._is_weak(elite)) and elite.score < candidate.score

    def _mark_dominated(self, index: int) -> None:
        self._cells[index] = replace(self._cells[index], is_dominated=True)
        self._signals.remove_signal(index)

    def _select_pairs(self, count: int) -> list[tuple[Elite, Elite, float]]:
        elites = [self._cells[index].elite for index in self._signals.cells]
        rows = [row for row, elite in enumerate(elites) if self._pair_selector.is_eligible(elite)]
        rows = sorted(rows, key=lambda row: -elites[row].score)[:_MAX_COMPONENTS]
        if len(rows) < 2:
            return []
        blend_rows = [row for row, elite in enumerate(elites) if elite.is_blend]
        components = BlendComponents(
            [elites[row] for row in rows],
            self._signals.get_daily_ics(rows),
            self._signals.get_correlations(rows, rows),
            self._signals.get_correlations(rows, blend_rows),
        )
        return list(islice(self._pair_selector.iter_pairs(components), count))
