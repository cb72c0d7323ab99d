"""Conversion of the teachers' votes to a label: a probability for each plan.

Each teacher has one vote. An endpoint gives its vote to the plan that it named. Hindsight's
gains on a single state are mostly noise, since a run finds only a few good factors, so they are
pooled first, separately for each question and for each objective that the question states:

1. Normalise the gains (`compute_relative_gains`), and subtract the state's mean over the plans.
2. For islands, project that onto the plans' shares: a slope for each island, and one curvature.
3. Regress that on the summary, with a ridge penalty chosen by cross-validation over runs.
4. Repeat over resamples of the runs. A plan's share of the vote is the fraction that it wins.
   With families, a plan's gain over the default search's plan is first reduced by its standard
   error, so that noise alone seldom changes the search.

The regression also votes on the states that were not rolled out.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from goant.queen.distil.corpus import Example
from goant.queen.distil.settings import HINDSIGHT
from goant.queen.model.plans import REFERENCE_PLANS, compute_island_shares
from goant.queen.model.question import (
    EVEN_PLAN,
    PLANS,
    STAGES,
    compute_pull_share,
    compute_remaining_budget,
    find_leader,
    find_stage,
    is_sparse,
)
from goant.queen.summary import FamilySummary, SearchSummary

type Array = NDArray[np.float64]
_ROLES = PLANS[EVEN_PLAN]
_RESAMPLE_COUNT = 200
_PENALTIES = np.logspace(0, 4, 9)
_FOLD_COUNT = 5


def compute_relative_gains(examples: Sequence[Example]) -> Array:
    """Return (examples, plans) gains, divided by a mean gain.

    A yield is divided by its run's, so that all runs have equal weight. A run's IC can be near 0,
    so an IC is divided by the mean over all runs.
    """
    gains = np.array([[(e.gains or {})[plan] for plan in PLANS] for e in examples])
    groups = defaultdict(list)
    for row, example in enumerate(examples):
        groups[None if example.objective == "model" else example.run].append(row)
    for rows in groups.values():
        gains[rows] /= np.abs(gains[rows]).mean() or 1
    return gains


class PooledHindsight:
    def __init__(self, examples: Sequence[Example]) -> None:
        runs = np.unique([example.run for example in examples], return_inverse=True)[1]
        run_count = runs.max() + 1
        features = [_build_features(example.summary) for example in examples]
        self._scaler = StandardScaler()
        states = self._scaler.fit_transform(features)
        gains = compute_relative_gains(examples)
        advantages = gains - gains.mean(axis=1, keepdims=True)
        if examples[0].summary.families is None:
            advantages = _project_onto_shares(gains)
        penalty = _PENALTIES[len(_PENALTIES) // 2]
        if run_count >= _FOLD_COUNT:
            folds = list(GroupKFold(_FOLD_COUNT).split(states, groups=runs))
            search = RidgeCV(_PENALTIES, cv=folds, scoring="neg_mean_squared_error")
            penalty = search.fit(states, advantages).alpha_
        weights = np.random.default_rng(0).exponential(size=(_RESAMPLE_COUNT, run_count))
        self._models = [Ridge(penalty).fit(states, advantages, row[runs]) for row in weights]

    def predict_votes(self, summaries: Sequence[SearchSummary]) -> Array:
        states = self._scaler.transform([_build_features(summary) for summary in summaries])
        predicted = np.array([model.predict(states) for model in self._models])
        if families := summaries[0].families:
            reference = list(PLANS).index(REFERENCE_PLANS[families.objective])
            predicted -= (predicted - predicted[..., [reference]]).std(axis=0)
        is_best = predicted == predicted.max(axis=2, keepdims=True)
        return (is_best / is_best.sum(axis=2, keepdims=True)).mean(axis=0)


class Labeller:
    """Hindsight is pooled over `training` alone, regardless of which examples are labelled."""

    def __init__(self, training: Sequence[Example]) -> None:
        pools = defaultdict(list)
        for example in training:
            if example.gains:
                pools[_get_pool_key(example)].append(example)
        self._hindsight = {key: PooledHindsight(examples) for key, examples in pools.items()}

    def compute_labels(self, examples: Sequence[Example]) -> Array:
        """Return an (examples, plans) array whose rows sum to 1."""
        votes = np.zeros((len(examples), len(PLANS)))
        for row, example in zip(votes, examples, strict=True):
            for teacher, plan in example.votes.items():
                if plan and not (
                    teacher == HINDSIGHT and _get_pool_key(example) in self._hindsight
                ):
                    row[list(PLANS).index(plan)] += 1
        for key, hindsight in self._hindsight.items():
            if rows := [i for i, e in enumerate(examples) if _get_pool_key(e) == key]:
                votes[rows] += hindsight.predict_votes([examples[i].summary for i in rows])
        votes[~votes.any(axis=1)] = 1
        return votes / votes.sum(axis=1, keepdims=True)


def select_training_examples(examples: Sequence[Example]) -> list[Example]:
    """Return the examples that can be labelled: those about families, if there are any."""
    pool_keys = {_get_pool_key(example) for example in examples if example.gains}
    labelled = [e for e in examples if _get_pool_key(e) in pool_keys or any(e.votes.values())]
    return [example for example in labelled if example.summary.families] or labelled


def _get_pool_key(example: Example) -> str | None:
    return example.summary.families.objective if example.summary.families else None


def _build_features(summary: SearchSummary) -> list[float]:
    """Use only values in the prompt, or the model could not learn the label."""
    if summary.families:
        return _build_family_features(summary, summary.families)
    remaining, leader = compute_remaining_budget(summary), find_leader(summary)
    islands = {island.role: island for island in summary.islands}
    # Step functions, because the best plan changes abruptly between the stages of a search.
    features: list[float] = [remaining > tenths / 10 for tenths in range(1, 10)]
    features += [np.log1p(summary.coverage), np.log1p(summary.stagnation)]
    for role in _ROLES:
        if island := islands.get(role):
            pulls = compute_pull_share(summary, island)
            features += [leader == role, pulls, island.value, island.recent, island.quality]
        else:
            features += [0] * 5
    return features


def _build_family_features(summary: SearchSummary, families: FamilySummary) -> list[float]:
    stages = [find_stage(summary) == stage for stage in STAGES]
    return [*stages, is_sparse(families), families.has_blends]


def _project_onto_shares(gains: Array) -> Array:
    shares = np.array([compute_island_shares(plan, _ROLES) for plan in PLANS])
    design = np.column_stack([shares[:, 1:], (shares**2).sum(axis=1)])
    design -= design.mean(axis=0)
    return gains @ design @ np.linalg.pinv(design)
