"""The measures of a finished run. They come from its journal, in the same way for every method."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from scipy.stats import spearmanr

from goant.archive.projection import LABELLED_AXES
from goant.evaluation.result import DESCRIPTOR_AXES, Calibration
from goant.evaluation.sketch import estimate_correlations
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.methods.paper import PaperColony
from goant.methods.registry import create_strategy
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.journal import Fact, Journal
from goant.search.loop import run_search
from goant.search.records import Record, TrialRecord
from goant.search.runtime import LocalRuntime
from goant.search.selection import DistinctSignalSet, iter_selections
from goant.search.settings import RunSettings
from goant.search.strategy import SearchContext, create_grammar
from goant.search.trial import BLEND

_AUTOALPHA_MIN_IC = 0.05
_CHECKPOINT_COUNT = 10
_PRICE_FIELDS = frozenset({"open", "high", "low", "close", "vwap", "returns"})
_PAIRWISE_OPERATORS = frozenset({"ts_corr", "ts_cov", "ts_beta"})
_DISPERSION_OPERATORS = frozenset({"ts_std", "ts_var", "ts_mad", "ts_skew", "ts_kurt", "abs"})
_NORMAL = NormalDist()
# The quintiles of a normal distribution in interquartile ranges, which are the map's units.
_TURNOVER_EDGES = [_NORMAL.inv_cdf(n / 5) / (2 * _NORMAL.inv_cdf(0.75)) for n in range(1, 5)]


class Measures(Record):
    """A run's stored measures.

    Attributes:
        figures: The value of each measure, or None if it does not apply.
        curve: Pairs of a trial count and the yield of those trials.
    """

    figures: dict[str, float | None]
    curve: tuple[tuple[int, float], ...]


MEASURES = Fact("measures", Measures)


def measure_run(directory: RunDirectory, context: EvaluationContext) -> Measures:
    """Compute the measures of a finished run on its development window."""
    settings, snapshot, factors = directory.settings, directory.snapshot, directory.factors
    calibration = context.get_data_record().calibration
    quality_floor, budget = calibration.quality_floor, settings.budget
    blend_yield = sum(trial.score - quality_floor for trial in factors if trial.edit == BLEND)
    checkpoints = sorted({budget * step // _CHECKPOINT_COUNT for step in range(_CHECKPOINT_COUNT)})
    with directory.open_journal() as journal:
        admitted = [trial for trial in journal.list_trials() if trial.rejected_by is None]
        values = {
            "factors": len(factors),
            "yield": snapshot.total_yield,
            "blended_share": blend_yield / snapshot.total_yield if snapshot.total_yield else None,
            "tradable": sum(trial.tradable for trial in factors),
            "mean_correlation": _compute_mean_correlation(journal, snapshot.factors),
            "cells": snapshot.cells or None,
            "out_of_bounds": _count_out_of_bounds(journal, settings, context),
            "grid_coverage": _count_occupied_bins(admitted, calibration),
            "autoalpha_count": _count_distinct_high_ic_trials(journal, admitted),
            **_correlate_axes_with_score(admitted),
        }
        selections = iter_selections(journal, quality_floor, checkpoints)
        curve = [(selection.spent, selection.total_yield) for selection in selections]
    return Measures(figures=values, curve=(*curve, (budget, snapshot.total_yield)))


def classify_formula(formula: Formula) -> str:
    """Return the formula's family: co-movement, activity, volatility or trend."""
    operators = {node.op for node in formula.walk()}
    if operators & _PAIRWISE_OPERATORS:
        return "co-movement"
    if not _PRICE_FIELDS.issuperset(formula.fields):
        return "activity"
    return "volatility" if operators & _DISPERSION_OPERATORS else "trend"


def _compute_mean_correlation(journal: Journal, trial_numbers: Sequence[int]) -> float | None:
    """Return the mean absolute correlation over all pairs."""
    if len(trial_numbers) < 2:
        return None
    sketches = np.array([journal.get_sketch(number) for number in trial_numbers])
    rows = [estimate_correlations(sketches[i], sketches[:i]) for i in range(1, len(sketches))]
    return float(np.abs(np.concatenate(rows)).mean())


def _count_occupied_bins(trials: Sequence[TrialRecord], calibration: Calibration) -> int:
    """Count the bins, of 4 families by 5 turnover ranges, that hold a trial that reached q*."""
    axis, bins = DESCRIPTOR_AXES.index("turnover"), set()
    for trial in trials:
        if trial.score >= calibration.quality_floor and trial.score > 0:
            turnover = calibration.scale_descriptor(trial.descriptor)[axis]
            family = classify_formula(parse(trial.formula))
            bins.add((family, int(np.digitize(turnover, _TURNOVER_EDGES))))
    return len(bins)


def _count_distinct_high_ic_trials(journal: Journal, trials: Sequence[TrialRecord]) -> int:
    """Return AutoAlpha's count, which selects distinct signals in descending order of rank IC."""
    candidates = [trial for trial in trials if trial.metrics.rank_ic > _AUTOALPHA_MIN_IC]
    candidates.sort(key=lambda trial: -trial.metrics.rank_ic)
    signals = DistinctSignalSet()
    return sum(signals.add(journal.get_sketch(trial.number)) for trial in candidates)


def _correlate_axes_with_score(trials: Sequence[TrialRecord]) -> dict[str, float | None]:
    """Return Spearman's correlation for the six label-free and the three contaminated axes."""
    axes = {axis: [t.descriptor[i] for t in trials] for i, axis in enumerate(DESCRIPTOR_AXES)}
    axes |= {axis: [getattr(trial.metrics, axis) for trial in trials] for axis in LABELLED_AXES}
    scores = [trial.score for trial in trials]
    return {
        f"axis_{axis}": float(spearmanr(values, scores).statistic)
        if min(len(set(values)), len(set(scores))) > 1
        else None
        for axis, values in axes.items()
    }


def _count_out_of_bounds(
    journal: Journal, settings: RunSettings, context: EvaluationContext
) -> int | None:
    """Replay a run with `growth=false`, because only its map holds this count."""
    if settings.options.get("growth", True):
        return None
    grammar = create_grammar(context.panel.vocabulary, settings)
    calibration = context.get_data_record().calibration
    colony = create_strategy(SearchContext(settings, grammar, calibration, decision_log=journal))
    for _ in run_search(colony, settings, LocalRuntime(context.development, 1).evaluate, journal):
        pass
    return len(colony.get_out_of_bounds_trials()) if isinstance(colony, PaperColony) else None
