"""Builds the report of a run, or of a user's formulas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from goant.errors import GoAntError, SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.gates import GATE_DESCRIPTIONS
from goant.evaluation.orientation import orient_descriptor
from goant.evaluation.result import DESCRIPTOR_AXES, Evaluation
from goant.market.reading.source import resolve_source_paths
from goant.models.walk_forward import truncate_panel
from goant.report.analysis import ReportData, analyze_run, analyze_signals
from goant.report.cells import MapAnnotator
from goant.report.document import render_iframe, render_report
from goant.report.history import build_mental_map, build_progress_curve, collect_ancestors
from goant.report.similarity import build_correlation_matrix
from goant.report.verdict import build_formulas_verdict, build_run_verdict
from goant.report.windows import ReportWindows
from goant.runs.overview import load_overview
from goant.runs.scoring import Scores
from goant.runs.summary import summarize_run
from goant.search.context import EvaluationContext, InputOverrides, load_library_grids
from goant.search.directory import RunDirectory
from goant.search.ledger import update_ledger
from goant.search.replay import HOLDOUT, PERMUTATION_TEST, HoldoutRecord
from goant.storage.atomic import write_text_atomically
from goant.storage.outputs import check_output_path

# The correlation matrix and lineage cover this many factors, or more if more have tear sheets.
_CORRELATED_FACTOR_COUNT = 300
# Reports are shared, so none of these keys holds a path or a network address.
_SETTING_KEYS = {"universe", "horizon", "bar", "entry_price", "neutralize", "max_turnover", "label"}
_RUN_SETTING_KEYS = _SETTING_KEYS | {"seed", "objective"}
_SUMMARY_KEYS = (
    *("status", "method", "budget", "spent", "quality_floor", "yield", "cells", "coverage"),
    *("allocation", "gates", "holdout_openings", "factors", "model", "themes"),
)
_STATIC_VALUES = {"version": version("goant"), "gate_meanings": GATE_DESCRIPTIONS}
_DATA_KEYS = (
    *("development", "holdout_from", "symbols", "intraday"),
    *("days_a_year", "simulated", "notes"),
)


@dataclass(frozen=True, eq=False)
class Report:
    """A report, which a notebook displays inline.

    Attributes:
        report_data: The JSON values that the page renders.
        inputs: The paths that were read, which `write` does not overwrite.
    """

    report_data: ReportData = field(repr=False)
    inputs: Sequence[object] = field(default=(), repr=False)

    @property
    def verdict(self) -> str:
        return str(self.report_data["verdict"]["headline"])

    @cached_property
    def html(self) -> str:
        return render_report(self.report_data).html

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the HTML file atomically and return its path. See `check_report_path`."""
        path = check_report_path(out, self.inputs)
        write_text_atomically(path, self.html)
        return path

    def _repr_html_(self) -> str:
        return render_iframe(self.html)


def check_report_path(out: str | PathLike[str], inputs: Iterable[object] = ()) -> Path:
    """Return `out` as a `Path`.

    Raises:
        SettingsError: If `out` is not an HTML file, or `check_output_path` rejects it.
    """
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
        raise SettingsError(f"out must be an .html file in an existing directory; got {path}.")
    return check_output_path(path, inputs)


def build_run_report(
    directory: RunDirectory,
    sheet_count: int,
    threads: int | None,
    **overrides: Unpack[InputOverrides],
) -> ReportData:
    """Return the report data of a run in any state. The holdout is not opened.

    If the run's own inputs cannot be read, the result has a `problem` and no tear sheets.

    Raises:
        GoAntError: If inputs from `overrides` cannot be read, or differ from the run's.
    """
    summary, holdout = summarize_run(directory, include_trials=False), directory.get_fact(HOLDOUT)
    report_data, evaluations = _read_journal(directory, summary, holdout, sheet_count)
    if (evaluations or summary["model"]) and sheet_count:
        context = EvaluationContext.from_run(directory, threads=threads, **overrides)
        try:
            development = context.development
            opened = _create_opened_evaluator(context, holdout) if holdout else None
        except GoAntError as error:
            if any(value is not None for value in overrides.values()):
                raise
            report_data = add_missing_data_warning(report_data, error)
        else:
            market = context.market
            if not holdout:
                # A format-1 record does not say whether its holdout is empty.
                report_data["data"]["holdout_from"] = _format_holdout_start(context)
            elif market.last_date <= holdout.window.last:
                report_data["warnings"] += [finding.message for finding in market.holdout_findings]
            windows = ReportWindows(development, opened, context.threads)
            factors = evaluations[:sheet_count], holdout.factors if holdout else ()
            report_data |= analyze_run(directory, context, windows, *factors)
    permutation_test, usage = directory.get_fact(PERMUTATION_TEST), update_ledger(directory)
    summary["data"] = report_data["data"]
    verdict = build_run_verdict(summary, holdout, permutation_test, usage)
    return report_data | {"verdict": verdict.model_dump(), "ledger": str(usage)} | _STATIC_VALUES


def build_formulas_report(scores: Scores, sheet_count: int) -> ReportData:
    """Return the report data of `scores`. If not all get a tear sheet, they are sorted by |t|."""
    context, evaluator = scores.context, scores.context.development
    windows, rows = ReportWindows(evaluator, None, context.threads), scores.summary()
    if len(rows) > sheet_count:
        rows.sort(key=lambda row: -abs(row["t_stat"]))
    for row in rows:
        row["descriptor"] = [row["descriptor"][axis] for axis in DESCRIPTOR_AXES]
    correlated_rows = rows[: max(sheet_count, _CORRELATED_FACTOR_COUNT)]
    evaluations = [scores.evaluations[row["name"]] for row in correlated_rows]
    paths = [] if isinstance(context.source, pd.DataFrame) else resolve_source_paths(context.source)
    holdout_from = _format_holdout_start(context)
    verdict = build_formulas_verdict(scores.evaluations.values(), holdout_from is not None)
    return {
        "title": "Your formulas",
        "verdict": verdict.model_dump(),
        "warnings": list(scores.warnings),
        "datasets": [path.name for path in paths],
        "settings": context.settings.model_dump(mode="json", include=_SETTING_KEYS),
        "data": {
            "development": scores.window.model_dump(mode="json"),
            "holdout_from": holdout_from,
            "symbols": context.panel.shape[1],
            "intraday": context.panel.intraday,
            "days_a_year": evaluator.days_per_year,
            "simulated": context.panel.simulated,
            "notes": evaluator.notes,
        },
        "factors": rows,
        "map": {"axes": DESCRIPTOR_AXES, "cells": []},
        "correlation": build_correlation_matrix(evaluations),
        **analyze_signals(context, windows, evaluations[:sheet_count]),
        **_STATIC_VALUES,
    }


def add_missing_data_warning(report_data: ReportData, cause: GoAntError) -> ReportData:
    """Return `report_data` with a `problem`, and a first warning, that quote `cause`."""
    problem = f"There are no tear sheets, baselines or backtest, which need the data. {cause}"
    return report_data | {"problem": problem, "warnings": [problem, *report_data["warnings"]]}


def _read_journal(
    directory: RunDirectory, summary: ReportData, holdout: HoldoutRecord | None, sheet_count: int
) -> tuple[ReportData, list[Evaluation]]:
    """Return the report data that needs no market data, and the best factors' evaluations."""
    data, quality_floor = summary["data"], summary["quality_floor"]
    with directory.open_journal() as journal:
        trials = [journal.get_trial(factor["number"]) for factor in summary["factors"]]
        for factor, trial in zip(summary["factors"], trials, strict=True):
            factor["descriptor"] = orient_descriptor(trial.descriptor, trial.formula)
        best_trials = trials[: max(sheet_count, _CORRELATED_FACTOR_COUNT)]
        evaluations = [journal.get_evaluation(trial.number) for trial in best_trials]
        spent, mental_map = directory.snapshot.spent, build_mental_map(journal, directory.data)
        annotator = MapAnnotator(journal, summary["factors"], mental_map["cells"])
        annotator.explain_unlocked_cells(quality_floor)
        if overview := load_overview(directory):
            annotator.add_themes(overview.themes, intraday=data["intraday"])
        for cell in mental_map["cells"]:
            del cell["centre"]
        report_data = {key: summary[key] for key in _SUMMARY_KEYS} | {
            "title": directory.path.resolve().name,
            "data": data and {key: data[key] for key in _DATA_KEYS},
            "warnings": data["warnings"] if data else [],
            "datasets": [path.name for path in directory.data_paths],
            "settings": directory.settings.model_dump(mode="json", include=_RUN_SETTING_KEYS),
            "queen": {key: summary["queen"][key] for key in ("decisions", "verdict")},
            "holdout": holdout and holdout.model_dump(mode="json"),
            "map": mental_map,
            "progress": build_progress_curve(journal, quality_floor, spent) if data else [],
            "ancestors": collect_ancestors(journal, best_trials),
            "correlation": build_correlation_matrix(evaluations),
        }
    return report_data, evaluations


def _create_opened_evaluator(context: EvaluationContext, holdout: HoldoutRecord) -> Evaluator:
    """Create an evaluator of the holdout up to its last opened date. Later dates stay sealed."""
    panel, first_row = context.market.build_full_panel(), context.market.first_holdout_row
    days = panel.times.astype("datetime64[D]")
    row_count = int(np.searchsorted(days, np.datetime64(holdout.window.last), side="right"))
    panel = truncate_panel(panel, row_count)
    library_grids = load_library_grids(panel, context.settings)
    return Evaluator(panel, context.settings, first_row=first_row, library=library_grids)


def _format_holdout_start(context: EvaluationContext) -> str | None:
    """Return `holdout_from` in ISO format, or None if the data ends before it."""
    market = context.market
    return market.holdout_from.isoformat() if market.holdout_from <= market.last_date else None
