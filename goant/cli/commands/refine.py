"""`goant refine`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_DIALECT, DEFAULT_REFINE_BUDGET, RunSettings
from goant.cli import options
from goant.cli.output import (
    print_json,
    print_result,
    print_simulation_notice,
    print_table,
    print_warnings,
)
from goant.cli.progress import show_search_progress
from goant.cli.settings import SCORING_FIELDS, add_settings
from goant.cli.views import METRIC_HEADERS, format_legend, format_metrics

if TYPE_CHECKING:
    from goant.api.refining import Refinement


@add_settings(RunSettings, (*SCORING_FIELDS, "budget", "seed"), budget=DEFAULT_REFINE_BUDGET)
def refine_formula(
    data: options.Data,
    formula: Annotated[str, Option("--formula", metavar="FORMULA", help="The formula to improve.")],
    settings: options.Settings,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="Store the run in this new directory.")
    ] = None,
    holdout: options.OpenHoldout = False,
    library: options.Library = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    with show_search_progress(out) as on_progress:
        result = api.refine(
            data,
            formula,
            out,
            holdout=holdout,
            library=library,
            dialect=dialect,
            threads=threads,
            on_progress=on_progress,
            **settings,
        )
    print_warnings(result.warnings)
    if as_json:
        print_json(result.summary())
    else:
        _print_refinement(result)


def _print_refinement(result: Refinement) -> None:
    summary, unit = result.summary(), result.return_unit
    before, after, holdout = summary["before"], summary["after"], summary["holdout"]
    if result.refinements:
        outcome = f"the score rose from {before['score']:.2f} to {after['score']:.2f}"
    else:
        outcome = "no similar formula scored higher"
    headline = f"In {result.spent} evaluations {outcome} (development window {result.window})."
    print_result(headline, "bold")
    print_simulation_notice(result.simulated)
    labels = ("before", "after", *["also"] * len(result.refinements))
    headers = ("", "formula", *METRIC_HEADERS)
    rows = [
        [label, row["formula"], *format_metrics(row, unit), f"{row['correlation']:.2f}"]
        for label, row in zip(labels, (before, *summary["refinements"]), strict=False)
    ]
    print_table((*headers, "corr"), rows, text_columns=headers[:2])
    if holdout:
        window = holdout["window"]
        print_result(f"\nHoldout {window['first']} to {window['last']}", "bold")
        rows = [
            [label, summary[label]["formula"], *format_metrics(holdout[label], unit)]
            for label in labels[:2]
        ]
        print_table(headers, rows, text_columns=headers[:2])
    legend = f"{format_legend(unit)} Each formula has its better sign; corr is with the original."
    print_result(f"\n{legend}", "dim")
    if problem := after["unit_problem"]:
        print_result(f"As in the original, the units are inconsistent: {problem}.", "yellow")
    if result.refinements and not holdout:
        print_result("The gain has selection bias. To test it, add --out RUN --holdout.")
