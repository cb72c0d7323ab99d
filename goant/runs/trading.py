"""Using a finished run: backtests, exports and scores for the newest date."""

import math
from dataclasses import dataclass, replace
from datetime import date
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from goant.errors import DataError, RunError, SettingsError
from goant.evaluation.exposures import list_exposure_columns
from goant.market.loading import DataSource, Market, load_market
from goant.market.panel import Grid, Panel
from goant.models.combination import Combination, compute_combined_score
from goant.models.profile import Profile, measure_intraday_clock
from goant.models.settings import CombinationName
from goant.models.signals import Signals
from goant.models.walk_forward import compute_walk_forward_scores, truncate_panel
from goant.portfolio.backtest import backtest_scores
from goant.portfolio.benchmark import BenchmarkWeights, Index
from goant.portfolio.export import (
    ExportModel,
    export_dialect,
    export_json,
    export_python,
    export_table,
)
from goant.portfolio.freshness import StaleDataError, check_freshness
from goant.portfolio.industries import build_industries
from goant.portfolio.inputs import Holdings, Positions, read_holdings
from goant.portfolio.rebalancing import check_rule, resolve_rule_defaults
from goant.portfolio.results import Backtest
from goant.portfolio.settings import ApplySettings, BacktestSettings
from goant.portfolio.targets import Targets, compute_targets, count_required_bars
from goant.runs.checking import summarize_sealed_findings
from goant.runs.combination import load_run_combination, resolve_method
from goant.runs.holdout import load_holdout_evaluator, log_opening
from goant.runs.scoring import list_columns
from goant.runs.walk_forward.scores import load_score_grid, read_score_table
from goant.runs.walk_forward.trading import OUT_OF_SAMPLE_NOTE, select_tested_window
from goant.search.context import EvaluationContext, get_window, load_library_grids
from goant.search.directory import DATA, RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.replay import HOLDOUT
from goant.search.settings import RunSettings
from goant.search.walk_forward import is_walk_forward, require_single_run

_SURVIVORSHIP = "survivorship"
# These findings concern a search. Daily scoring checks the coverage of its own factors.
_SEARCH_FINDING_KINDS = (_SURVIVORSHIP, "coverage", "fields", "intraday_coverage", "intraday_gaps")
# `start` and `end` may fall on a holiday at the edge of the window.
_MAX_DAYS_OUTSIDE_WINDOW = 7


@dataclass(frozen=True, eq=False)
class Export:
    """`content` is text, or a table for `parquet`. `factors` maps each name to its formula."""

    to: str
    content: str | pd.DataFrame
    factors: dict[str, str]
    warnings: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant export --json` prints."""
        text = self.content if isinstance(self.content, str) else None
        return {"to": self.to, "factors": self.factors, "warnings": self.warnings, "text": text}


def require_factors(directory: RunDirectory) -> None:
    """Raise `RunError` unless the run has finished with a factor or a confirmed model."""
    require_single_run(directory)
    directory.require_finished()
    holdout = directory.get_fact(HOLDOUT)
    if not (directory.snapshot.factors or (holdout and holdout.combined.confirmed)):
        raise RunError(
            f"The run in {directory.path} locked no factor, so there is nothing to combine. "
            "Mine again with a larger --budget."
        )


def _load_nonempty_combination(
    directory: RunDirectory, context: EvaluationContext, name: CombinationName
) -> tuple[Combination, Profile]:
    """Like `load_run_combination`, but raise `RunError` if the combination has no formula."""
    combination, profile = load_run_combination(directory, context, name)
    if not combination.terms:
        raise RunError(
            f"The combination '{combination.method}' of the run in {directory.path} has no "
            "formula. Choose another --combination, or mine again with a larger --budget."
        )
    return combination, profile


class _ScoredWindow(NamedTuple):
    """`scores` is from `first_row` to the end of `panel`. `settings` has its window resolved."""

    panel: Panel
    scores: Grid
    first_row: int
    settings: BacktestSettings
    note: str
    is_in_sample: bool


def backtest_run(
    directory: RunDirectory,
    context: EvaluationContext,
    settings: BacktestSettings,
    benchmark: Index | None,
    benchmark_weights: BenchmarkWeights | None,
) -> Backtest:
    """Trade the run's score, and log an opening if that uses holdout dates."""
    # A mistake that the development rows can reveal must not cost an opening.
    industries = build_industries(context.market, context.panel, settings.industry_column)
    check_rule(context.panel, settings, industries, benchmark_weights)
    score_window = _score_walk_forward if is_walk_forward(directory) else _score_run
    panel, scores, first_row, settings, note, is_in_sample = score_window(
        directory, context, settings
    )
    if len(panel.times) != len(context.panel.times):
        industries = build_industries(context.market, panel, settings.industry_column)
    result = backtest_scores(
        panel,
        scores,
        context.settings,
        settings,
        first_row=first_row,
        benchmark=benchmark,
        benchmark_weights=benchmark_weights,
        industries=industries,
    )
    notes = [f.message for f in context.market.audit.findings if f.kind == _SURVIVORSHIP]
    return replace(
        result, is_in_sample=is_in_sample, notes=(*filter(None, [note]), *notes, *result.notes)
    )


def _score_run(
    directory: RunDirectory, context: EvaluationContext, settings: BacktestSettings
) -> _ScoredWindow:
    combination, profile = _load_nonempty_combination(directory, context, settings.combination)
    window = settings.window or ("holdout" if directory.opening_count else "development")
    settings = resolve_rule_defaults(settings, profile.members).model_copy(
        update={"window": window}
    )

    panel, split = context.panel, len(context.panel.times)
    if window != "development":
        panel = load_holdout_evaluator(context, find_runs_directory(directory.path)).panel
    warm_up = split // 3 if settings.refit_every else count_required_bars(combination, profile) - 1
    rows = _select_rows(panel, settings, split if window == "holdout" else 0, min(warm_up, split))
    if rows.stop > split:
        log_opening(directory, context, "backtest")
    signals = _create_signals(truncate_panel(panel, rows.stop), context.settings)
    if settings.refit_every:
        scores, _ = compute_walk_forward_scores(
            signals, combination.formulas, combination.method, rows, settings.refit_every
        )
    else:
        scores = compute_combined_score(combination, signals, rows, context.threads)
    note = (
        f"The formulas were mined on data up to {combination.fitted_until}, so results until then "
        "are in-sample and overstated. `goant walk-forward` tests those dates out of sample."
    )
    is_in_sample = rows.start < split
    return _ScoredWindow(
        signals.panel, scores, rows.start, settings, note if is_in_sample else "", is_in_sample
    )


def _score_walk_forward(
    directory: RunDirectory, context: EvaluationContext, settings: BacktestSettings
) -> _ScoredWindow:
    window, panel, first_row = select_tested_window(directory, context, settings)
    settings = settings.model_copy(update={"window": window})
    rows = _select_rows(panel, settings, first_row, first_row)
    if rows.stop > len(context.panel.times):
        log_opening(directory, context, "backtest")
    panel = truncate_panel(panel, rows.stop)
    scores = load_score_grid(directory, panel)
    return _ScoredWindow(
        panel, scores, rows.start, settings, OUT_OF_SAMPLE_NOTE, is_in_sample=False
    )


def export_run(
    directory: RunDirectory, context: EvaluationContext, to: str, combination_name: CombinationName
) -> Export:
    """Render the locked factors and their combination in the format `to`."""
    if is_walk_forward(directory):
        return Export(to, read_score_table(directory), {}, ())
    is_dialect = to in ("qlib", "worldquant")
    if is_dialect and combination_name == "default" and resolve_method(directory) == "model":
        combination_name = "linear"  # A formula file cannot hold trees.
    combination, profile = _load_nonempty_combination(directory, context, combination_name)
    model = ExportModel(tuple(directory.factors), combination, profile, directory.settings)
    content: str | pd.DataFrame
    warnings: list[str] = []
    if to == "python":
        content = export_python(model)
    elif to == "json":
        record = directory.require_fact(DATA)
        metadata = record.model_dump(mode="json", include={"development", "simulated"})
        content = export_json(model, {"goant": version("goant"), **metadata})
    elif to == "parquet":
        panel = context.market.build_full_panel()
        content = export_table(model, _create_signals(panel, context.settings))
    else:
        content, warnings = export_dialect(model, to)
    return Export(to, content, {name: f.text for name, f in model.factors.items()}, (*warnings,))


def apply_run(
    directory: RunDirectory,
    data: DataSource,
    run_settings: RunSettings,
    settings: ApplySettings,
    holdings: Holdings | None,
    benchmark_weights: BenchmarkWeights | None,
) -> Targets:
    """Score the newest bar of `data`, which is read with `run_settings`.

    All bars are read, since the risk model and the costs depend on them.
    """
    context = EvaluationContext.from_run(directory)
    combination, profile = _load_nonempty_combination(directory, context, settings.combination)
    # New data has no holdout, and its market must not be inferred again.
    scoring = run_settings.model_copy(update={"holdout_from": date.max, "market": profile.market})
    columns = [*list_exposure_columns(scoring), *list_columns(profile.list_formulas(combination))]
    market = load_market(data, scoring, extra_columns=columns)
    if problems := market.get_problems("development"):
        raise DataError(f"The data fails the audit. {' '.join(problems)}")
    panel = market.build_full_panel()
    _check_intraday_data(market, panel, profile, settings)
    held = Positions({})
    if holdings is not None:
        held = read_holdings(
            holdings,
            encoding=scoring.encoding,
            symbols=market.rows.symbols,
            allow_shorts=settings.long_short,
        )
    record = directory.require_fact(DATA)
    age_warnings = check_freshness(
        market,
        panel,
        settings,
        columns=columns,
        horizon=scoring.horizon,
        days_per_year=record.days_a_year,
        update_intervals=record.update_intervals,
        library=load_library_grids(panel, scoring),
    )
    industries = build_industries(market, panel, settings.industry_column)
    targets = compute_targets(
        panel,
        combination,
        profile,
        scoring,
        settings,
        held,
        industries=industries,
        benchmark_weights=benchmark_weights,
        threads=context.threads,
    )
    findings = [f for f in market.audit.findings if f.kind not in _SEARCH_FINDING_KINDS]
    if record.has_holdout and not directory.opening_count:
        warnings = summarize_sealed_findings(findings)
    else:
        warnings = [finding.message for finding in findings]
    return replace(targets, warnings=(*age_warnings, *targets.warnings, *warnings))


def _check_intraday_data(
    market: Market, panel: Panel, profile: Profile, settings: ApplySettings
) -> None:
    """Raise `DataError` if the intraday bars end too early, or differ in length from the run's."""
    if not (market.intraday_join and panel.intraday_data and profile.intraday_clock):
        return
    if (last_date := market.intraday_join.last_daily_date) > market.last_date != settings.as_of:
        raise StaleDataError(
            f"The intraday data ends on {market.last_date}, and the daily data on {last_date}. "
            f"Pass newer data with --intraday, or score that day with --as-of {market.last_date}."
        )
    expected, actual = profile.intraday_clock[1], measure_intraday_clock(panel.intraday_data)[1]
    if not math.isclose(actual, expected, rel_tol=0.01):
        raise DataError(
            f"The run was mined on intraday bars of {expected:g} minutes, and these have "
            f"{actual:g}. `goant check PATH --bar LENGTH --write FILE` merges shorter bars."
        )


def _create_signals(panel: Panel, settings: RunSettings) -> Signals:
    return Signals(panel, settings, load_library_grids(panel, settings))


def _select_rows(panel: Panel, settings: BacktestSettings, first_row: int, warm_up: int) -> slice:
    window = get_window(panel, first_row)
    for option, day in (("--start", settings.start), ("--end", settings.end)):
        if day and max(window.first - day, day - window.last).days > _MAX_DAYS_OUTSIDE_WINDOW:
            raise SettingsError(
                f"{option} {day} is outside {window}, the window `{settings.window}`. --window "
                "chooses development, holdout or all; the last two open the holdout."
            )
    first_member_row = int(panel.members.any(axis=1).argmax())
    days, min_row = panel.times.astype("datetime64[D]"), max(first_row, warm_up, first_member_row)
    start = max(int(np.searchsorted(days, np.datetime64(settings.start or date.min))), min_row)
    stop = int(np.searchsorted(days, np.datetime64(settings.end or date.max), side="right"))
    if len(np.unique(days[start:stop])) < 3:
        raise SettingsError(
            f"Fewer than 3 days are left to test: after the warm-up, the {settings.window} window "
            f"is {get_window(panel, min(min_row, len(days) - 1))}. Widen --start and --end."
        )
    return slice(start, stop)
