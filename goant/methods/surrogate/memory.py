"""The surrogate's training set. Its size is bounded, so the cost per round is constant."""

from collections.abc import Sequence

import numpy as np

from goant.evaluation.result import Sketch
from goant.evaluation.sketch import estimate_correlations
from goant.methods.surrogate.regression import SyntaxRegression
from goant.methods.surrogate.syntax import encode_formulas
from goant.search.thinning import subsample_sketch
from goant.search.trial import Trial

_CAPACITY = 400
_RETAINED_BEST_COUNT = 150
_RETAINED_NEWEST_COUNT = 150


class TrialMemory:
    """Row i of each array and regression belongs to `trials[i]`."""

    _subsamples: Sketch

    def __init__(self) -> None:
        self._clear_trials()

    def add_trials(self, trials: Sequence[Trial], elite_numbers: set[int]) -> None:
        """Add `trials`. On overflow, retain the newest and the best, `elite_numbers` first."""
        if len(self.trials) + len(trials) > _CAPACITY:
            all_trials = [*self.trials, *trials]
            older = all_trials[:-_RETAINED_NEWEST_COUNT]
            older.sort(key=lambda trial: (trial.number not in elite_numbers, -trial.score))
            trials = older[:_RETAINED_BEST_COUNT] + all_trials[-_RETAINED_NEWEST_COUNT:]
            self._clear_trials()
        if not trials:
            return
        first_row = len(self.trials)
        self.trials += trials
        new_rows = np.stack([subsample_sketch(trial.evaluation.sketch) for trial in trials])
        self._subsamples = np.vstack([self._subsamples.reshape(-1, new_rows.shape[1]), new_rows])
        for row in range(first_row, len(self.trials)):
            estimates = estimate_correlations(self._subsamples[row], self._subsamples[: row + 1])
            self.correlations[row, : row + 1] = self.correlations[: row + 1, row] = estimates
        score_vectors, identity_vectors = encode_formulas([t.proposal.formula for t in trials])
        self.score_regression.add_vectors(score_vectors)
        self.identity_regression.add_vectors(identity_vectors)

    def _clear_trials(self) -> None:
        self.trials: list[Trial] = []
        self.correlations = np.zeros((_CAPACITY, _CAPACITY))
        self.score_regression, self.identity_regression = SyntaxRegression(), SyntaxRegression()
        self._subsamples = np.empty((0, 0), np.int8)
