"""Combines many factors into one score.

`model` is the hybrid of a ridge and trees, and `ensemble` is AutoAlpha's pair of rankers. Every
other score is the sum of weight * standardized rank; a stock with no value at all has no score.
With `linear`, a sum that lacks some values is rescaled to the variance of a complete one. With the
others, a missing value adds 0. With `ridge`, each bar's weight also includes the sum of tilt *
state over the market's trends.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np

from goant.engine.ranking import compute_standard_ranks
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.moments import Moments, compute_moments
from goant.evaluation.result import Evaluation
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.market.panel import Grid
from goant.models.ensemble import Rankers, fit_rankers, predict_scores
from goant.models.features import SignalCallback
from goant.models.hybrid import HybridModel, fit_hybrid_model, predict_hybrid_scores
from goant.models.ridge import fit_ridge_weights, fit_sparse_weights
from goant.models.settings import CombinationMethod
from goant.models.signals import SignalSource, add_weighted_ranks
from goant.models.trends import Trend, compute_market_states, fit_trends
from goant.search.records import Record

type Candidate = Formula | Evaluation
MAX_FORMULAS: dict[CombinationMethod, int] = {
    "model": 900,
    "linear": 20,
    "ridge": 50,
    "static": 50,
    "equal": 50,
    "ensemble": 150,
}
# The methods that select their formulas from more candidates.
SELECTING_METHODS = ("linear", "ridge", "static")
# The fields of `Combination` that hold trees, which summaries omit.
TREE_FIELDS = {"rankers", "hybrid"}


class Term(Record):
    formula: str
    weight: float
    tilts: tuple[float, ...] = ()


class Combination(Record):
    """A fitted model.

    Attributes:
        terms: Absolute weights sum to 1. With trees, a weight is the formula's share of the model.
        trends: The market states that the terms' tilts multiply, in the same order.
        fitted_until: The last date of the training data.
    """

    method: CombinationMethod
    terms: tuple[Term, ...]
    fitted_until: date
    trends: tuple[Trend, ...] = ()
    rankers: Rankers | None = None
    hybrid: HybridModel | None = None

    @property
    def formulas(self) -> list[Formula]:
        return [parse(term.formula) for term in self.terms]


def fit_combination(
    evaluator: Evaluator,
    candidates: Sequence[Candidate],
    method: CombinationMethod = "ridge",
    threads: int = 1,
    *,
    moments: Moments | None = None,
    on_signal: SignalCallback | None = None,
) -> Combination:
    """Fit on the evaluator's window. Unless all `candidates` are evaluations, they are scored.

    `SELECTING_METHODS` select `MAX_FORMULAS[method]` candidates; other methods take the first ones.

    Args:
        moments: Those of `candidates`, if they are known.
        on_signal: Receives the signals that the fit computes, so that they need no second pass.

    Raises:
        SettingsError: If `method` is "ensemble" and XGBoost is not installed.
    """
    max_formulas = MAX_FORMULAS[method]
    candidates = candidates if method in SELECTING_METHODS else candidates[:max_formulas]
    formulas = [c.formula if isinstance(c, Evaluation) else c for c in candidates]
    weights, rankers, hybrid = np.ones((len(formulas), 1)), None, None
    trends: tuple[Trend, ...] = ()
    if formulas and method == "ensemble":
        rankers, weights[:, 0] = fit_rankers(evaluator, formulas)
    elif formulas and method != "equal":
        evaluations = [c for c in candidates if isinstance(c, Evaluation)]
        if len(evaluations) < len(candidates):
            evaluations = evaluator.evaluate_many(formulas, threads=threads)
        moments = moments or compute_moments(evaluations, threads)
        if method == "model":
            threads = min(threads, evaluator.max_threads)
            hybrid, order, weights[:, 0] = fit_hybrid_model(
                evaluator, evaluations, moments, threads, on_signal
            )
            formulas = [formulas[index] for index in order]
        elif method == "linear":
            weights[:, 0] = fit_sparse_weights(moments, max_formulas)
        else:
            states, rows = np.empty((len(evaluator.days), 0)), slice(evaluator.first_row, None)
            if method == "ridge":
                trends = fit_trends(evaluator.market_engine, rows, evaluator.settings.horizon)
            if trends:
                states = compute_market_states(evaluator.market_engine, trends, rows)
            weights = fit_ridge_weights(moments, max_formulas, states)
    coefficients = (weights / (np.abs(weights[:, 0]).sum() or 1)).round(6).tolist()
    terms = [
        Term(formula=formula.text, weight=weight, tilts=tilts)
        for formula, (weight, *tilts) in zip(formulas, coefficients, strict=True)
    ]
    if rankers is None and hybrid is None:
        terms = sorted((t for t in terms if t.weight), key=lambda term: -abs(term.weight))
    return Combination(
        method=method,
        terms=tuple(terms),
        fitted_until=evaluator.panel.times[-1].astype("datetime64[D]").item(),
        trends=trends,
        rankers=rankers,
        hybrid=hybrid,
    )


def compute_combined_score(
    combination: Combination, source: SignalSource, rows: slice | None = None, threads: int = 1
) -> Grid:
    """Return the (times, symbols) score, with NaN for non-members and outside `rows`."""
    rows, formulas = rows or slice(None), combination.formulas
    scores = np.full(source.panel.shape, np.nan, np.float32)
    source.engine.prefetch_reductions(formulas, threads)
    if combination.hybrid is not None:
        scores[rows] = predict_hybrid_scores(combination.hybrid, source, formulas, rows, threads)
    elif combination.rankers is not None:
        scores[rows] = predict_scores(combination.rankers, source, formulas, rows)
    else:
        scores[rows] = _sum_weighted_ranks(combination, source, rows)
    return scores


def _sum_weighted_ranks(combination: Combination, source: SignalSource, rows: slice) -> Grid:
    members = np.ascontiguousarray(source.panel.members[rows])
    total, ranks = np.full((2, *members.shape), np.nan, np.float32)
    states = compute_market_states(source.engine, combination.trends, rows)
    is_rescaled, variance = combination.method == "linear", np.zeros(members.shape, np.float32)
    for formula, term in zip(combination.formulas, combination.terms, strict=True):
        compute_standard_ranks(source.compute_signal(formula)[rows], members, ranks)
        add_weighted_ranks(total, ranks, term.weight + (states * term.tilts).sum(axis=1))
        if is_rescaled:
            variance += np.float32(term.weight**2) * ~np.isnan(ranks)
    if is_rescaled:
        full_variance = sum(term.weight**2 for term in combination.terms)
        total *= np.sqrt(full_variance / np.where(variance > 0, variance, np.nan))
    return total
