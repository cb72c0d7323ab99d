"""Builds the report of a walk-forward."""

from collections import defaultdict
from functools import partial
from itertools import groupby
from typing import Unpack

import numpy as np
import pandas as pd

from goant.errors import GoAntError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.scorer import Scorer
from goant.market.panel import Grid, Panel
from goant.models.combination import compute_combined_score
from goant.models.signals import Signals, slice_source
from goant.portfolio.settings import BacktestSettings
from goant.report.analysis import ReportData
from goant.report.baselines import MODEL, compare_daily_ics, fit_baselines
from goant.report.builder import add_missing_data_warning, build_run_report
from goant.report.trading import backtest_window
from goant.report.verdict import Verdict
from goant.runs.overview import summarize_overview
from goant.runs.walk_forward.scores import load_score_grid
from goant.runs.walk_forward.summary import summarize_walk_forward
from goant.runs.walk_forward.trading import select_tested_window
from goant.search.context import EvaluationContext, InputOverrides, load_library_grids
from goant.search.directory import RunDirectory
from goant.search.records import Window
from goant.search.verdict import FAMILY_WISE_LEVEL
from goant.search.walk_forward import RESULT, Step, WalkForwardResult


def build_walk_forward_report(
    directory: RunDirectory,
    threads: int | None,
    *,
    with_backtest: bool,
    **overrides: Unpack[InputOverrides],
) -> ReportData:
    """Return the report data of a walk-forward in any state. No further date is opened.

    Raises:
        GoAntError: If inputs from `overrides` cannot be read, or differ from the recorded ones.
    """
    report_data, summary = build_run_report(directory, 0, None), summarize_walk_forward(directory)
    report_data |= {name: summary[name] for name in ("budget", "spent")}
    if summary["combined"] is None:
        headline = f"The walk-forward is {report_data['status']}, and has no result yet."
        return report_data | {"verdict": report_data["verdict"] | {"headline": headline}}
    result, steps = directory.require_fact(RESULT), summary["steps"]
    newest_step = RunDirectory(result.steps[-1].get_path(directory))
    report_data |= {
        "verdict": _build_verdict(result, report_data["ledger"]).model_dump(),
        "themes": summarize_overview(newest_step)["themes"],
        "walk_forward": {
            "steps": steps,
            "totals": {name: summary[name] for name in ("development", "holdout", "combined")},
            "daily_ic": result.model_dump(mode="json")["daily_ic"],
            "theme_names": list(dict.fromkeys(name for step in steps for name in step["themes"])),
        },
    }
    if with_backtest:
        try:
            context = EvaluationContext.from_run(directory, threads=threads, **overrides)
            report_data |= _analyze_windows(directory, context, result)
        except GoAntError as error:
            if any(value is not None for value in overrides.values()):
                raise
            return add_missing_data_warning(report_data, error)
    return report_data


def _build_verdict(result: WalkForwardResult, ledger_usage: str) -> Verdict:
    p_value = (result.holdout or result.development).p_value
    details = [ledger_usage]
    if not result.holdout:
        details.insert(0, "Every tested date is in the development window.")
    if p_value is None or p_value > FAMILY_WISE_LEVEL:
        return Verdict(tone="bad", headline=result.verdict, details=details)
    return Verdict(
        tone="good" if result.holdout else "open", headline=result.verdict, details=details
    )


def _analyze_windows(
    directory: RunDirectory, context: EvaluationContext, result: WalkForwardResult
) -> ReportData:
    """Return the backtest and the comparison with the baselines, on each tested window."""
    backtests, comparisons, term_counts = {}, {}, dict[str, int]()
    model_ics = pd.Series(result.daily_ic.values(), pd.DatetimeIndex(list(result.daily_ic)))
    for name, steps in groupby(
        result.steps, lambda s: "holdout" if s.in_holdout else "development"
    ):
        settings = BacktestSettings.model_validate({"window": name})
        _, panel, first_row = select_tested_window(directory, context, settings)
        scores = load_score_grid(directory, panel)
        backtests[name] = backtest_window(
            panel, scores, context.settings, settings, first_row, context.market
        )
        source = Signals(panel, context.settings, load_library_grids(panel, context.settings))
        grids: dict[str, Grid] = defaultdict(partial(np.full, panel.shape, np.nan, np.float32))
        for step in steps:
            term_counts |= _score_step_baselines(directory, step, source, grids, context.threads)
        scorer = Scorer(panel, context.settings, 0, None)
        days = scorer.days[is_tested := scorer.days >= panel.times[first_row].astype("M8[D]")]
        daily_ics = {MODEL: model_ics.reindex(days).to_numpy(float)}
        daily_ics |= {key: scorer.score_signal(grids[key]).daily_ic[is_tested] for key in grids}
        comparisons[name] = compare_daily_ics(days, daily_ics, scorer.overlap_days)
    return {"backtests": backtests, "comparisons": comparisons, "baselines": term_counts}


def _score_step_baselines(
    directory: RunDirectory, step: Step, source: Signals, grids: dict[str, Grid], threads: int
) -> dict[str, int]:
    """Fit the baselines on the step's training dates, and fill its test rows of `grids`.

    Return each baseline's number of formulas.
    """
    train, test = (_find_rows(source.panel, window) for window in (step.train, step.test))
    training = slice_source(source, train.start, train.stop)
    evaluator = Evaluator(training.panel, source.settings, library=training.library)
    baselines, _ = fit_baselines(RunDirectory(step.get_path(directory)), evaluator, threads)
    history = slice_source(source, train.start, test.stop)
    rows = slice(test.start - train.start, None)
    for name, baseline in baselines.items():
        grids[name][test] = compute_combined_score(baseline, history, rows)[rows]
    return {name: len(baseline.terms) for name, baseline in baselines.items()}


def _find_rows(panel: Panel, window: Window) -> slice:
    days = panel.times.astype("M8[D]")
    start = np.searchsorted(days, np.datetime64(window.first))
    return slice(int(start), int(np.searchsorted(days, np.datetime64(window.last), side="right")))
