"""A Mental Map whose fitness is a trial's contribution to the model, instead of its own score.

A contribution depends on the other signals, so every elite's fitness is updated in each round.
"""

from collections.abc import Sequence
from copy import replace

import numpy as np

from goant.archive.mental_map import MentalMap
from goant.archive.sparsity import measure_dense_advantage
from goant.archive.view import Elite, MapAnalysis, Placement
from goant.evaluation.result import Calibration
from goant.models.ridge import fit_forward_weights
from goant.search.contribution import Contribution, SignalSet
from goant.search.trial import Trial

# The gain at this quantile of the set has the fitness q*, and a quality of 0.75.
_REFERENCE_QUANTILE = 0.85
_LEADER_COUNT = 8


class ModelMap(MentalMap):
    """Fitness is the selection gain. A placement's coverage and quality use the validation gain."""

    def __init__(self, calibration: Calibration, radius: float) -> None:
        super().__init__(calibration, radius)
        self._signals = SignalSet()
        self._contributions: dict[int, Contribution] = {}
        self._reference_gain = 1.0
        # The members of `_signals`, and whether each has parents.
        self._members: dict[int, tuple[Elite, bool]] = {}

    def admit_trials(self, trials: Sequence[Trial]) -> list[Placement]:
        if admitted := {t.number: t.evaluation for t in trials if t.evaluation.admitted}:
            self._contributions = self._signals.add_signals(admitted)
            gains = [contribution.selection_gain for contribution in self._contributions.values()]
            self._reference_gain = max(float(np.quantile(gains, _REFERENCE_QUANTILE)), 1e-9)
            for index, cell in enumerate(self._cells):
                elite = replace(cell.elite, score=self._compute_fitness(cell.elite.number))
                self._cells[index] = replace(cell, elite=elite)
        placements = super().admit_trials(trials)
        self._members = {number: self._members[number] for number in self._signals.numbers}
        return placements

    def analyze_signals(self, remaining_count: int, budget: int) -> MapAnalysis:
        """Return the leaders, and `measure_dense_advantage` as the breadth.

        The breadth omits bred signals, which inherit the noise that selected their parents.
        """
        members = list(self._members.values())
        if not (rows := [row for row, (_, is_bred) in enumerate(members) if not is_bred]):
            return MapAnalysis(1.0)
        products, fold_ics = self._signals.get_moments()
        breadth = measure_dense_advantage(products[np.ix_(rows, rows)], fold_ics[rows])
        # Rounded, so that the last bits of a matrix product cannot change a search.
        weights = fit_forward_weights(products, fold_ics.mean(axis=1), _LEADER_COUNT).round(6)
        leaders = (replace(members[i][0], score=weights[i] ** 2) for i in np.flatnonzero(weights))
        return MapAnalysis(round(breadth, 4), tuple(leaders))

    def list_signal_numbers(self) -> list[int]:
        return self._signals.numbers

    def _insert_trial(self, trial: Trial) -> Placement:
        elite = Elite.from_trial(trial, self._compute_fitness(trial.number))
        self._members[trial.number] = elite, bool(trial.proposal.parents)
        placement = self._insert_candidate(self._projection.compute_position(trial), elite)
        _, gain, _, redundancy = self._contributions[trial.number]
        # Centred, since a reward clipped at 0 would favour the island with the noisiest gains.
        quality = min(max(0.5 + gain / (4 * self._reference_gain), 0), 1)
        return Placement(
            placement.outcome, float(gain >= self._reference_gain), quality, redundancy
        )

    def _compute_fitness(self, number: int) -> float:
        gain = self._contributions[number].selection_gain if number in self._contributions else 0
        return (self._quality_floor or 1) * (max(gain, 0) / self._reference_gain) ** 0.5
