"""Reports, and the page components that the server shares with them."""

# ruff: noqa: F401
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from goant.api.settings import DEFAULT_SHEET_COUNT
from goant.errors import SettingsError
from goant.report.builder import (
    Report,
    add_missing_data_warning,
    build_formulas_report,
    build_run_report,
    check_report_path,
)
from goant.report.document import Document, PageTemplate, render_report, serialize_report
from goant.report.history import build_mental_map
from goant.report.monitoring import build_monitoring_report
from goant.report.trading import describe_backtest
from goant.report.walk_forward import build_walk_forward_report
from goant.runs.scoring import Scores
from goant.search.context import InputOverrides
from goant.search.directory import RunDirectory
from goant.search.walk_forward import is_walk_forward

REPORT_NAME = "report.html"


def report(
    subject: Scores | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    sheets: int = DEFAULT_SHEET_COUNT,
    threads: int | None = None,
    **overrides: Unpack[InputOverrides],
) -> Report:
    """Build a report. This never opens a holdout.

    Args:
        subject: A `Run` in any state, its path, or the result of `evaluate`.
        out: An HTML file to write.
        title: The heading, by default the run directory's name.
        sheets: How many of the best factors get a tear sheet. With 0, a run's report reads only
            the journal, and has no baselines or backtest.
        threads: The thread count, by default all cores.
        **overrides: `data`, `joins`, `intraday` and `encoding`, for a run whose inputs have moved.

    Raises:
        SettingsError: If `sheets` is negative, or `out` is not an HTML file or is an input.
        GoAntError: If inputs from `overrides` cannot be read, or differ from the run's.
    """
    if sheets < 0:
        raise SettingsError(f"sheets must be at least 0; got {sheets}.")
    source = subject if isinstance(subject, Scores) else RunDirectory(Path(subject))
    paths = source.context.inputs if isinstance(source, Scores) else source.input_paths
    inputs = [paths, overrides]
    if out is not None:
        check_report_path(out, inputs)
    if isinstance(source, Scores):
        report_data = build_formulas_report(source, sheets)
    elif is_walk_forward(source):
        report_data = build_walk_forward_report(
            source, threads, with_backtest=sheets > 0, **overrides
        )
    else:
        report_data = build_run_report(source, sheets, threads, **overrides)
    result = Report(report_data | {"title": title or report_data["title"]}, inputs)
    if out is not None:
        result.write(out)
    return result


def get_mental_map(run: str | PathLike[str]) -> dict[str, Any]:
    """Return the Mental Map of a `Run` or its path, as JSON values: axes, floor and cells."""
    directory = RunDirectory(Path(run))
    with directory.open_journal() as journal:
        return build_mental_map(journal, directory.data)
