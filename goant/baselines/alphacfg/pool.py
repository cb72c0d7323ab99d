"""The linear factor pool, fitted from the trials' mean ICs and sketch correlations."""

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.sketch import estimate_correlations
from goant.formula.memo import memoize_by_text
from goant.formula.tree import Formula
from goant.search.trial import Trial

_SHRINKAGE = 0.1


class LinearPool:
    """A ridge combination of ranked factors. With correlations C and mean ICs m, the weights solve
    (C + shrinkage * I) w = m, and the combination's IC is w'm / sqrt(w'Cw).
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._correlations = np.zeros((0, 0))
        self.members: list[Trial] = []
        self.ic = 0.0

    def try_add_trial(self, trial: Trial) -> bool:
        """Add `trial` only if that raises `ic`, and return whether it was added.

        A full pool evicts the member with the smallest absolute weight.
        """
        members = [*self.members, trial]
        sketches = np.stack([member.evaluation.sketch for member in members])
        matrix = np.pad(self._correlations, (0, 1))
        matrix[-1] = matrix[:, -1] = estimate_correlations(trial.evaluation.sketch, sketches)
        ics = np.array([member.evaluation.metrics.rank_ic for member in members])
        indices = np.arange(len(members))
        if len(members) > self._capacity:
            indices = np.delete(indices, np.abs(_fit_weights(matrix, ics)).argmin())
        matrix, ics = matrix[np.ix_(indices, indices)], ics[indices]
        weights = _fit_weights(matrix, ics)
        ic = float(weights @ ics / np.sqrt(max(float(weights @ matrix @ weights), 1e-18)))
        if indices[-1] != len(self.members) or ic <= self.ic:
            return False
        self.members, self._correlations, self.ic = [members[i] for i in indices], matrix, ic
        return True

    def compute_max_similarity(self, formula: Formula) -> float:
        return max((compute_similarity(formula, m.formula) for m in self.members), default=0.0)


def _fit_weights(matrix: NDArray[np.float64], ics: NDArray[np.float64]) -> NDArray[np.floating]:
    return np.linalg.solve(matrix + _SHRINKAGE * np.eye(len(ics)), ics)


def compute_similarity(first: Formula, second: Formula) -> float:
    """Return the size of the largest common subtree divided by that of the larger formula."""
    first, second = first.unsigned, second.unsigned
    common_subtrees = _collect_subtrees(first) & _collect_subtrees(second)
    return max((size for size, _ in common_subtrees), default=0) / max(first.size, second.size)


@memoize_by_text
def _collect_subtrees(formula: Formula) -> frozenset[tuple[int, str]]:
    return frozenset((node.size, node.text) for node in formula.walk())
