"""The library's functions that run in a `JobProcessPool`. The caller has validated every path."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goant import api
from goant.api.reporting import Document, build_monitoring_report, render_report
from goant.server.background.store import JobOutput
from goant.server.jobs import JsonObject


def adopt_run(
    path: Path, run: Path, *, output: JobOutput | None = None, **options: Any
) -> JsonObject:
    return api.Library(path).add_run(run, **options).summary()


def adopt_formulas(
    path: Path, data: Sequence[Path], *, output: JobOutput | None = None, **options: Any
) -> JsonObject:
    return api.Library(path).add_formulas(data, **options).summary()


def monitor_library(
    path: Path, *, as_html: bool = False, output: JobOutput | None = None, **options: Any
) -> JsonObject | Document:
    """Return the summary or the HTML report. With `output`, write it and return its data."""
    result = api.monitor(
        path, report=output.files_directory / "monitor.html" if output else None, **options
    )
    if not (output or as_html):
        return result.summary()
    report_data = build_monitoring_report(result, path.name)
    return render_report(report_data) if as_html else report_data
