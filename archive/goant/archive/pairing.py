"""Selection of the pairs of elites to blend, from their stored evaluations only.

The sum of two ranks with correlation r has a daily IC of about (a + b) / sqrt(2 + 2r), where a and
b are the components' ICs on that day. Its correlation with a third signal has the same form. Each
pair's score, and its correlation with the existing blends, can therefore be predicted without an
evaluation. The predicted score is highest when the components' daily ICs are least correlated.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from goant.archive.view import Elite
from goant.formula.grammar import MAX_DEPTH, MAX_NODES
from goant.search.sketch_index import MAX_CORRELATION

type Floats = NDArray[np.float64]

# A blend adds a rank to each component and a sum at the root.
MAX_COMPONENT_DEPTH = MAX_DEPTH - 2
_MAX_PAIR_NODES = MAX_NODES - 3
_PREDICTION_MARGIN = 0.015
_CHUNK_SIZE = 512
_TRADABLE_BONUS = 0.5
_COST_PER_NODE = 0.015


@dataclass(frozen=True)
class BlendComponents:
    """The elites that can be blended, with one array row for each."""

    elites: Sequence[Elite]
    daily_ics: NDArray[np.float32]  # (elites, days)
    correlations: NDArray[np.float32]  # (elites, elites)
    blend_correlations: NDArray[np.float32]  # (elites, existing blends)


class BlendPairSelector:
    """Limits each signal to `max_reuse` blends, so that a few cannot dominate the factors."""

    def __init__(self, quality_floor: float, max_reuse: int, *, practical: bool) -> None:
        self._quality_floor, self._max_reuse, self._practical = quality_floor, max_reuse, practical
        self._use_counts: Counter[int] = Counter()
        self._blended_pairs: set[frozenset[int]] = set()

    def is_eligible(self, elite: Elite) -> bool:
        can_blend = not elite.is_blend and elite.formula.unsigned.depth <= MAX_COMPONENT_DEPTH
        return can_blend and elite.score > 0 and self._use_counts[elite.number] < self._max_reuse

    def record_blend(self, parents: tuple[int, ...]) -> None:
        self._use_counts.update(parents)
        self._blended_pairs.add(frozenset(parents))

    def iter_pairs(self, components: BlendComponents) -> Iterator[tuple[Elite, Elite, float]]:
        """Yield the pairs that are distinct from existing blends and each other, best first.

        Each comes with its predicted value, in units of q*.
        """
        elites, correlations = components.elites, components.correlations
        first, second = np.triu_indices(len(elites), 1)
        norms = np.sqrt(np.maximum(2 + 2 * correlations[first, second], 1e-6))
        # Rounded, so that the last bits of a matrix product cannot reorder pairs.
        values = self._predict_values(components, first, second, norms)
        values = np.round(values / (self._quality_floor or 1), 5)
        order = np.argsort(-values, kind="stable")[: np.count_nonzero(values > 0)]
        use_counts = np.array([self._use_counts[elite.number] for elite in elites])
        to_blends = components.blend_correlations
        for start in range(0, len(order), _CHUNK_SIZE):
            chunk = order[start : start + _CHUNK_SIZE]
            limits = (MAX_CORRELATION - _PREDICTION_MARGIN) * norms[chunk]
            left, right = first[chunk], second[chunk]
            is_distinct = np.abs(to_blends[left] + to_blends[right]).max(axis=1, initial=0) < limits
            for index in np.flatnonzero(is_distinct):
                i, j = left[index], right[index]
                if not is_distinct[index] or max(use_counts[i], use_counts[j]) >= self._max_reuse:
                    continue
                if frozenset((elites[i].number, elites[j].number)) in self._blended_pairs:
                    continue
                yield elites[i], elites[j], float(values[chunk[index]])
                use_counts[[i, j]] += 1
                to_new_blend = (correlations[i] + correlations[j]) / norms[chunk[index]]
                to_blends = np.column_stack([to_blends, to_new_blend])
                is_distinct &= np.abs(to_new_blend[left] + to_new_blend[right]) < limits

    def _predict_values(
        self,
        components: BlendComponents,
        first: NDArray[np.intp],
        second: NDArray[np.intp],
        norms: Floats,
    ) -> Floats:
        """Return each pair's predicted score minus q*, weighted if `practical`."""

        def sum_pairs(component_values: Sequence[float] | Floats) -> Floats:
            array = np.asarray(component_values)
            return array[first] + array[second]

        metrics = [elite.metrics for elite in components.elites]
        means = np.array([m.rank_ic for m in metrics])
        centred = np.nan_to_num(components.daily_ics - means[:, None])
        covariance = centred @ centred.T / centred.shape[1]
        variances = sum_pairs(covariance.diagonal()) + 2 * covariance[first, second]
        icir = sum_pairs(means) / np.sqrt(variances + 1e-12)
        t_stat = icir * sum_pairs([m.t_stat / (m.icir or 1) for m in metrics]) / 2
        positive_days = ndtr(icir)
        sizes = sum_pairs([elite.formula.unsigned.size for elite in components.elites])
        scores = t_stat * (2 * positive_days - 1)
        values = (scores - self._quality_floor) * (sizes <= _MAX_PAIR_NODES)
        if not self._practical:
            return values
        is_profitable = sum_pairs([m.net_return for m in metrics]) > 0
        is_stable = np.abs(sum_pairs([m.early_ic - m.late_ic for m in metrics])) / norms <= 0.02
        is_tradable = is_profitable & is_stable & (positive_days >= 0.6)
        return values * (1 + _TRADABLE_BONUS * is_tradable) * (1 - _COST_PER_NODE * sizes)
