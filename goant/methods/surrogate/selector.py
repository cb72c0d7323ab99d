"""Selects the drafts with the highest expected yield. It evaluates nothing, so it costs no budget.

1. Regress the stored trials' scores on their syntax, for each draft's expected excess over a
   threshold slightly below q* (`_compute_expected_excess`).
2. Regress their correlations with each elite likewise, for the probability that it is distinct.
3. Weight the product, which is the expected yield, by the probability of a positive net return
   and by size (`_predict_values`).
4. Take the best draft for each slot, and discount the drafts similar to it (`_select_batch`).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from scipy.special import expit, ndtr

from goant.archive.pairing import MAX_COMPONENT_DEPTH, Floats
from goant.archive.view import MapView
from goant.methods.colony import DraftSelector
from goant.methods.surrogate.memory import TrialMemory
from goant.methods.surrogate.regression import Posterior
from goant.methods.surrogate.syntax import Vectors, compute_cosines, encode_formulas
from goant.search.novelty import SeenFormulaSet
from goant.search.trial import BLEND, Proposal, Trial
from goant.workers.families import get_arm

_MIN_TRIALS = 30
_SLOTS_PER_BATCH = 10
_THRESHOLD = 0.7
_IDENTITY_SHARE = 0.3
_MAX_ELITES = 100
# Predicted correlations shrink towards the mean, so this limit is well below MAX_CORRELATION.
_MAX_PREDICTED_CORRELATION = 0.6
_PROFIT_BONUS = 0.5
_COST_PER_NODE = 0.02
_UNBLENDABLE_WEIGHT = 0.3


@dataclass(frozen=True)
class _Targets:
    """One row for each stored trial. `strength` is sqrt(score / q*)."""

    strength: Floats
    elite_correlations: Floats
    is_profitable: Floats


class Surrogate(DraftSelector):
    """Step 3's weights apply only if `practical` is true."""

    def __init__(self, quality_floor: float, draft_count: int, *, practical: bool) -> None:
        self._quality_floor = quality_floor or 1.0
        self._draft_count, self._practical = draft_count, practical
        self._memory = TrialMemory()
        self._elite_numbers: set[int] = set()

    @property
    def drafts_per_slot(self) -> int:
        return self._draft_count if self._is_trained else super().drafts_per_slot

    def record_trials(self, trials: Sequence[Trial], view: MapView) -> None:
        self._elite_numbers = {view.cells[index].elite.number for index in view.parent_cells}
        unblended = [trial for trial in trials if trial.proposal.edit != BLEND]
        self._memory.add_trials(unblended, self._elite_numbers)

    def select_drafts(
        self, drafts: Sequence[Sequence[Proposal]], seen: SeenFormulaSet
    ) -> list[Proposal]:
        multi_draft_slots = [slot for slot in drafts if len(slot) > 1]
        if not (self._is_trained and multi_draft_slots):
            return super().select_drafts(drafts, seen)
        targets = self._build_targets()
        batches = batched(multi_draft_slots, _SLOTS_PER_BATCH, strict=False)
        selected = chain.from_iterable(self._select_batch(b, targets, seen) for b in batches)
        return [next(selected) if len(slot) > 1 else seen.add(slot[0]) for slot in drafts]

    @property
    def _is_trained(self) -> bool:
        return len(self._memory.trials) >= _MIN_TRIALS

    def _select_batch(
        self, slots: Sequence[Sequence[Proposal]], targets: _Targets, seen: SeenFormulaSet
    ) -> list[Proposal]:
        """Select for each slot from all of its island's drafts in `slots`."""
        pool = [draft for slot in slots for draft in slot]
        vectors = encode_formulas([draft.formula for draft in pool])
        # Rounded, so that the last bits of a matrix product cannot reorder drafts.
        values = np.round(self._predict_values(pool, vectors, targets), 7) + 1e-7
        dissimilarity = 1 - compute_cosines(vectors[1], vectors[1]) ** 2
        arms, selected = list(map(get_arm, pool)), []
        for slot in slots:
            order = np.argsort(-values, kind="stable")
            arm = get_arm(slot[0])
            indices = [index for index in order.tolist() if arms[index] == arm]
            best = next((index for index in indices if pool[index] not in seen), indices[0])
            selected.append(seen.add(pool[best]))
            values *= dissimilarity[best]
        return selected

    def _build_targets(self) -> _Targets:
        trials = self._memory.trials
        strength = np.sqrt(np.array([trial.score for trial in trials]) / self._quality_floor)
        order = np.argsort(-strength, kind="stable").tolist()
        rows = [row for row in order if trials[row].number in self._elite_numbers]
        rows = rows[: int(np.clip(np.sum(strength[rows] ** 2 >= _THRESHOLD), 10, _MAX_ELITES))]
        is_profitable = np.array([t.evaluation.metrics.net_return > 0 for t in trials], float)
        correlations = self._memory.correlations[: len(trials), rows]
        return _Targets(strength, np.abs(correlations), is_profitable)

    def _predict_values(
        self, pool: Sequence[Proposal], vectors: tuple[Vectors, Vectors], targets: _Targets
    ) -> Floats:
        score = self._memory.score_regression.compute_posterior(vectors[0])
        identity = self._memory.identity_regression.compute_posterior(vectors[1])
        margins = _MAX_PREDICTED_CORRELATION - identity.predict_mean(targets.elite_correlations)
        scale = 0.02 + 0.07 * np.sqrt(identity.variance)[:, None]
        distinct_probability = expit(margins / scale).prod(axis=1)
        values = _compute_expected_excess(score, identity, targets.strength) * distinct_probability
        values[[draft.formula.depth > MAX_COMPONENT_DEPTH for draft in pool]] *= _UNBLENDABLE_WEIGHT
        if not self._practical:
            return values
        profit_probability = np.clip(score.predict_mean(targets.is_profitable), 0, 1)
        size_weights = 1 - _COST_PER_NODE * np.array([draft.formula.size for draft in pool])
        return values * (1 + _PROFIT_BONUS * profit_probability) * size_weights


def _compute_expected_excess(score: Posterior, identity: Posterior, strength: Floats) -> Floats:
    """Return E[max(0, strength² - `_THRESHOLD`)] for a normally distributed strength."""
    mean = (1 - _IDENTITY_SHARE) * score.predict_mean(strength)
    mean += _IDENTITY_SHARE * identity.predict_mean(strength)
    std = strength.std() * np.sqrt(score.variance + 0.05) + 1e-9
    root_threshold = np.sqrt(_THRESHOLD)
    z = (mean - root_threshold) / std
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return (mean**2 + std**2 - _THRESHOLD) * ndtr(z) + (mean + root_threshold) * std * density
