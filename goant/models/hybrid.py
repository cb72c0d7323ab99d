"""The default model: a ridge on ranks, and boosted trees on raw values.

1. The ridge weighs every formula, from the moments that their evaluations measured (`ridge`).
2. The trees' target averages the label's rank with that of a shorter label, which is less noisy.
3. Half of the trees' prediction comes from a booster on every formula. The other half is steadier.
   Its boosters read only fast formulas, since slow ones let trees memorise which stock rose when,
   and their target lacks part of each bar's return to the main style factors.
4. The score is a weighted sum of the ridge and the trees, each standardized within its bar.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from goant.engine.ranking import compute_standard_ranks
from goant.evaluation.evaluator import Evaluator, map_in_threads
from goant.evaluation.moments import Matrix, Moments
from goant.evaluation.result import DESCRIPTOR_AXES, Evaluation
from goant.formula.tree import Formula
from goant.market.panel import Grid
from goant.models.boosting import Booster, fit_boosters
from goant.models.features import Edges, Features, SignalCallback, combine_ranks, encode_features
from goant.models.imputation import (
    Surrogates,
    fill_missing_values,
    renumber_surrogates,
    select_surrogates,
)
from goant.models.ridge import fit_dense_weights
from goant.models.signals import SignalSource, narrow_source
from goant.models.trees import Tree, predict_trees
from goant.search.records import Record

_TREE_SHARE = 0.57
_FAST_BOOSTER_COUNT = 2
# Labels overlap, so half of the cells hold nearly all of the information.
_TRAINING_SHARE = 0.5
_MIN_TRAINING_CELLS, _MAX_TRAINING_CELLS = 50_000, 250_000
_PREDICTION_BYTES = 2**30
# The maximum autocorrelation, over the horizon, of a fast formula.
_MAX_PERSISTENCE = 0.8
_MIN_FAST_SHARE = 0.3
_SHORT_HORIZON_SHARE = 0.2
_TARGET_SCALE = 0.6
_STYLE_COUNT = 4
_STYLE_REMOVAL = 0.6
_STYLE_SHRINKAGE = 10.0
_MEMBERS_PER_STYLE = 20


class HybridModel(Record):
    """Each tuple but `trees` has one entry per formula. Only the trees' inputs have `edges`."""

    tree_share: float
    weights: tuple[float, ...]
    edges: tuple[Edges, ...]
    surrogates: Surrogates
    trees: tuple[Tree, ...]


class HybridFit(NamedTuple):
    """The model's formulas are the evaluations at `order`, by descending absolute `shares`."""

    model: HybridModel
    order: list[int]
    shares: Matrix


def fit_hybrid_model(
    evaluator: Evaluator,
    evaluations: Sequence[Evaluation],
    moments: Moments,
    threads: int,
    on_signal: SignalCallback | None = None,
) -> HybridFit:
    """Fit on the evaluator's window. `threads` changes no bit of the result."""
    formulas, rows = [e.formula for e in evaluations], slice(evaluator.first_row, None)
    cells = _sample_training_cells(evaluator, rows)
    tasks: list[Callable[[], Any]] = [
        lambda: select_surrogates(formulas, moments.correlations),
        lambda: fit_dense_weights(moments),
        lambda: _compute_target(evaluator, rows, cells),
    ]
    with threadpool_limits(1):
        surrogates, weights, target = map_in_threads(operator.call, tasks, threads)
    features = encode_features(evaluator, formulas, rows, cells, None, threads, on_signal)
    fill_missing_values(features, surrogates, threads)
    loadings = _compute_style_loadings(moments.correlations, cells)
    neutral_target = _remove_style_returns(target, features, loadings, threads)
    fast = _select_fast_formulas(evaluations, evaluator.settings.horizon)
    trees, gains, boosted = _fit_trees(features, fast, target, neutral_target, threads)

    shares = (1 - _TREE_SHARE) * _normalize_shares(weights) + _TREE_SHARE * _normalize_shares(gains)
    # A formula's direction is the sign of its covariance with the score.
    score = _blend_predictions(features, weights, boosted, _TREE_SHARE)
    covariances = map_in_threads(lambda r: np.sum(r * score, dtype=float), features.ranks, threads)
    shares = np.copysign(_normalize_shares(shares), list(covariances))
    order = np.argsort(-np.abs(shares), kind="stable").tolist()
    positions = np.argsort(order).tolist()
    model = HybridModel(
        tree_share=_TREE_SHARE,
        weights=(weights / (np.abs(weights).sum() or 1))[order].round(8).tolist(),
        edges=[features.edges[index] if gains[index] else () for index in order],
        surrogates=renumber_surrogates(surrogates, order),
        trees=[tree.renumber_features(positions) for tree in trees],
    )
    return HybridFit(model, order, shares[order])


def predict_hybrid_scores(
    model: HybridModel, source: SignalSource, formulas: Sequence[Formula], rows: slice, threads: int
) -> Grid:
    """Return the (rows, symbols) scores. A member with no value at all has none."""
    members, (first_row, stop, _) = source.panel.members, rows.indices(len(source.panel.times))
    scores = np.full(members[rows].shape, np.nan, np.float32)
    block_numbers = members[rows].sum(axis=1).cumsum() * 2 * len(formulas) // _PREDICTION_BYTES
    starts = (first_row + np.unique(block_numbers, return_index=True)[1]).tolist()
    for start, end in zip(starts, [*starts[1:], stop], strict=False):
        block_source, block_rows = narrow_source(source, formulas, start, end)
        cells = members[start:end]
        features = encode_features(block_source, formulas, block_rows, cells, model.edges, threads)
        has_value = fill_missing_values(features, model.surrogates, threads)
        boosted = predict_trees(model.trees, features.bins, threads)
        score = _blend_predictions(features, np.array(model.weights), boosted, model.tree_share)
        scores[start - first_row : end - first_row][cells] = np.where(has_value, score, np.nan)
        del features
    return scores


def _fit_trees(
    features: Features, fast: list[int], target: Grid, neutral_target: Grid, threads: int
) -> tuple[list[Tree], Matrix, Grid]:
    """Return the trees, each formula's share of their gain, and their predictions.

    The trees are scaled so that both halves weigh the same.
    """
    bins, groups = features.bins, np.array_split(fast, min(_FAST_BOOSTER_COUNT, len(fast)))
    broad = Booster(bins, range(len(bins)), target, seed=0)
    boosters = [Booster(bins, g.tolist(), neutral_target, seed) for seed, g in enumerate(groups, 1)]
    fit_boosters([broad, *boosters], threads)
    fast_predictions = np.sum([booster.predictions for booster in boosters], axis=0)
    fast_gains = np.sum([booster.gains for booster in boosters], axis=0)
    broad_std, fast_std = broad.predictions.std(), fast_predictions.std()
    scale = float(fast_std / broad_std) if fast_std and broad_std else 1.0
    trees = [tree for booster in boosters for tree in booster.trees]
    trees += [tree.scale_values(scale) for tree in broad.trees]
    gains = _normalize_shares(broad.gains) + _normalize_shares(fast_gains)
    return trees, gains, fast_predictions + scale * broad.predictions


def _blend_predictions(
    features: Features, weights: Matrix, boosted: Grid, tree_share: float
) -> Grid:
    """Blend the trees' predictions `boosted` with those of the ridge's `weights`."""
    counts = np.diff(features.row_starts)
    rows, counts = np.repeat(np.arange(len(counts)), counts), np.maximum(counts, 1)

    def standardize_rows(values: Grid) -> Matrix:
        centred = values - (np.bincount(rows, values, len(counts)) / counts)[rows]
        deviations = np.sqrt(np.bincount(rows, centred**2, len(counts)) / counts)
        return centred / np.maximum(deviations, 1e-9)[rows]

    linear = combine_ranks(features, weights)
    score = (1 - tree_share) * standardize_rows(linear) + tree_share * standardize_rows(boosted)
    return score.astype(np.float32)


def _sample_training_cells(evaluator: Evaluator, rows: slice) -> NDArray[np.bool_]:
    """Sample cells instead of rows, since the number of dates limits what can be learned."""
    cells = evaluator.panel.members[rows] & ~np.isnan(evaluator.labels.values[rows])
    count = np.clip(_TRAINING_SHARE * cells.sum(), _MIN_TRAINING_CELLS, _MAX_TRAINING_CELLS)
    fraction = count / cells.sum()
    cells[cells] = np.random.default_rng(0).random(cells.sum(), np.float32) < fraction
    return cells


def _compute_target(evaluator: Evaluator, rows: slice, cells: NDArray[np.bool_]) -> Grid:
    settings, members = evaluator.settings, np.ascontiguousarray(evaluator.panel.members[rows])
    labels = short_labels = evaluator.labels
    if settings.label is None:
        horizon = max(round(_SHORT_HORIZON_SHARE * settings.horizon), 1)
        short_labels = evaluator.compute_labels(horizon)
    ranks = (compute_standard_ranks(x.values[rows], members)[cells] for x in (labels, short_labels))
    return np.float32(_TARGET_SCALE) * np.add(*map(np.nan_to_num, ranks))


def _compute_style_loadings(correlations: Matrix, cells: NDArray[np.bool_]) -> Matrix:
    """Return the formulas' principal components, as (styles, formulas) weights."""
    counts, size = cells.sum(axis=1), len(correlations)
    style_count = min(_STYLE_COUNT, int(np.median(counts[counts > 0])) // _MEMBERS_PER_STYLE)
    if not 0 < style_count < size // 4:
        return np.empty((0, size))
    from scipy.linalg import eigh  # Deferred, since predictions do not need it.

    with threadpool_limits(1):
        variances, axes = eigh(correlations, subset_by_index=(size - style_count, size - 1))
    return np.asarray(axes / np.sqrt(np.maximum(variances, 1))).T


def _remove_style_returns(target: Grid, features: Features, loadings: Matrix, threads: int) -> Grid:
    """Return `target` less a part of each row's regression on the styles."""
    if not len(loadings):
        return target
    styles = np.array(
        list(map_in_threads(partial(combine_ranks, features), loadings, threads)), float
    )
    residuals, penalty = target.copy(), _STYLE_SHRINKAGE * np.eye(len(loadings))
    with threadpool_limits(1):
        for start, stop in pairwise(features.row_starts):
            exposures, row = styles[:, start:stop], residuals[start:stop]
            returns = np.linalg.solve(exposures @ exposures.T + penalty, exposures @ row)
            row -= _STYLE_REMOVAL * returns @ exposures
    return residuals


def _select_fast_formulas(evaluations: Sequence[Evaluation], horizon: int) -> list[int]:
    axis = DESCRIPTOR_AXES.index("autocorrelation")
    persistence = np.clip([e.descriptor[axis] for e in evaluations], 0, 1) ** horizon
    limit = max(_MAX_PERSISTENCE, np.quantile(persistence, _MIN_FAST_SHARE))
    return np.flatnonzero(persistence <= limit).tolist()


def _normalize_shares(values: Matrix) -> Matrix:
    return np.abs(values) / (np.abs(values).sum() or 1)
