"""The parts of a report that need the market data: tear sheets, baselines and backtests."""

from collections.abc import Mapping, Sequence
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.evaluator import map_in_threads
from goant.evaluation.result import Evaluation
from goant.market.panel import Grid
from goant.models.combination import Combination, compute_combined_score
from goant.portfolio.targets import count_required_bars
from goant.report.baselines import MODEL, compare_daily_ics, fit_baselines
from goant.report.similarity import compute_similarities
from goant.report.tear_sheets import build_tear_sheets
from goant.report.trading import backtest_model
from goant.report.windows import ReportWindows
from goant.runs.combination import get_combination, get_profile
from goant.search.context import EvaluationContext, load_library_grids
from goant.search.directory import RunDirectory
from goant.search.replay import HoldoutFactor, count_label_overlap

type ReportData = dict[str, Any]


def analyze_run(
    directory: RunDirectory,
    context: EvaluationContext,
    windows: ReportWindows,
    evaluations: Sequence[Evaluation],
    holdout_factors: Sequence[HoldoutFactor],
) -> ReportData:
    """Analyse the run's model, and the factors whose development `evaluations` are given."""
    model, profile = get_combination(directory), get_profile(directory)
    if not (model and model.terms and profile):
        return analyze_signals(context, windows, evaluations, holdout_factors)
    scores = compute_combined_score(model, windows.source, threads=windows.threads)
    warm_up_rows = count_required_bars(model, profile) - 1

    def backtest_windows() -> ReportData:
        backtests = {
            name: backtest_model(grid, warm_up_rows, windows.evaluators[name], context.market)
            for name, grid in windows.split_grid(scores).items()
        }
        return {"backtests": backtests}

    def analyze_formulas() -> ReportData:
        baselines, library = fit_baselines(directory, windows.development, windows.threads)
        return analyze_signals(context, windows, evaluations, holdout_factors, library) | {
            "baselines": {name: len(baseline.terms) for name, baseline in baselines.items()},
            "comparisons": _compare_scores(windows, scores, baselines),
        }

    # A backtest is serial, so it runs beside the rest.
    jobs = backtest_windows, analyze_formulas
    backtests, analysis = map_in_threads(call, jobs, windows.threads)
    terms = model.model_dump(mode="json", include={"terms": {"__all__": {"formula", "weight"}}})
    return backtests | analysis | terms


def analyze_signals(
    context: EvaluationContext,
    windows: ReportWindows,
    evaluations: Sequence[Evaluation],
    holdout_factors: Sequence[HoldoutFactor] = (),
    library_evaluations: Sequence[Evaluation] = (),
) -> ReportData:
    """Return the tear sheets of `evaluations` on each window, and their `resemblances`."""
    if not evaluations:
        return {}
    grids = load_library_grids(context.panel, context.settings)
    return {
        "windows": build_tear_sheets(windows, evaluations, holdout_factors),
        "resemblances": compute_similarities(
            windows.development, evaluations, grids, windows.threads, library_evaluations
        ),
    }


def _compare_scores(
    windows: ReportWindows, model_scores: Grid, baselines: Mapping[str, Combination]
) -> ReportData:
    def compute_daily_ics(scores: Grid) -> dict[str, NDArray[np.float32]]:
        grids = windows.split_grid(scores)
        return {name: e.evaluate_ic(grids[name]).daily_ic for name, e in windows.evaluators.items()}

    def score_baseline(baseline: Combination) -> dict[str, NDArray[np.float32]]:
        return compute_daily_ics(compute_combined_score(baseline, windows.source))

    baseline_ics = map_in_threads(score_baseline, baselines.values(), windows.threads)
    ics = {MODEL: compute_daily_ics(model_scores)} | dict(zip(baselines, baseline_ics, strict=True))
    return {
        name: compare_daily_ics(
            evaluator.days, {key: ics[key][name] for key in ics}, count_label_overlap(evaluator)
        )
        for name, evaluator in windows.evaluators.items()
    }
