"""Refinement, comparison and rule evolution, as functions that run in a `JobProcessPool`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goant import api
from goant.server.background.store import COMPARISON_PREFIX, JobOutput
from goant.server.jobs import JsonObject

_COMPARISON_SUFFIXES = (".csv", ".md", ".svg")


def refine_formula(data: Sequence[Path], *, output: JobOutput, **options: Any) -> JsonObject:
    """Return the summary of `goant refine`. Its run is stored in the runs directory."""
    path = output.get_work_path("refine")
    shutil.rmtree(path, ignore_errors=True)  # An interrupted attempt.
    refinement = api.refine(
        data,
        out=path,
        on_progress=lambda progress: (
            output.write_progress(progress.done, progress.total)
            if progress.stage == "searching"
            else None
        ),
        **options,
    )
    return refinement.summary() | {
        "warnings": refinement.warnings,
        "data": api.Run(path).summary(trials=False)["data"],
    }


def compare_methods(
    data: Sequence[Path], *, output: JobOutput, extend: str | None, **options: Any
) -> JsonObject:
    """Return the summary of `goant compare`, with its formatted tables and mean yield curves."""
    comparison_id = extend or output.directory.name
    path = output.get_work_path(COMPARISON_PREFIX, comparison_id)
    comparison = api.compare(data, path, on_progress=output.write_progress, **options)
    for file in path.iterdir():
        if file.suffix in _COMPARISON_SUFFIXES:
            file.copy_into(output.files_directory)
    mean_yields = comparison.curves.groupby(["arm", "spent"])["yield"].mean()
    return comparison.summary() | {
        "comparison": comparison_id,
        "caption": comparison.caption,
        "warnings": comparison.data.warnings,
        "headlines": {name: comparison.list_headlines(name) for name in comparison.tables},
        "text_tables": {
            name: [table._asdict() for table in comparison.build_text_tables(name)]
            for name in comparison.tables
        },
        "curves": {
            arm: {"spent": mean_yields[arm].index.tolist(), "yield": mean_yields[arm].tolist()}
            for arm in mean_yields.index.unique("arm")
        },
    }


def evolve_rule(data: Sequence[Path], *, output: JobOutput, **options: Any) -> JsonObject:
    """Return the summary of `goant rules`, with each window's daily wealth."""
    out = output.files_directory / "bars.csv"
    rule = api.evolve_rule(data, out=out, on_progress=output.write_progress, **options)
    bars = rule.bars
    days = bars["date"].dt.strftime("%Y-%m-%d").rename("day")
    daily = bars.groupby(["window", days])[["rule", "buy_and_hold"]].last().reset_index()
    wealth = {name: rows.to_dict("list") for name, rows in daily.groupby("window")}
    return rule.summary() | {"warnings": rule.warnings, "wealth": wealth}
