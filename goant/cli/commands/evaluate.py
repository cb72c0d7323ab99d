"""`goant eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_DIALECT, RunSettings
from goant.cli import options
from goant.cli.output import (
    print_json,
    print_result,
    print_simulation_notice,
    print_status,
    print_warnings,
)
from goant.cli.progress import show_progress
from goant.cli.settings import SCORING_FIELDS, add_settings
from goant.cli.views import print_scored_formulas
from goant.errors import FormulaError

if TYPE_CHECKING:
    from goant.api.evaluating import Scores

_MAX_UNIT_PROBLEMS = 3


@add_settings(RunSettings, SCORING_FIELDS)
def evaluate_formulas(
    data: options.Data,
    settings: options.Settings,
    formula: Annotated[
        list[str] | None, Option("--formula", metavar="FORMULA", help="A formula; repeatable.")
    ] = None,
    file: Annotated[
        str | None,
        Option(
            "--file",
            metavar="FILE",
            help="One formula per line, optionally as `name: formula`; or alpha158, alpha101.",
        ),
    ] = None,
    values: Annotated[
        Path | None, Option(metavar="F.parquet", help="Write the factor values, on all dates.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Write a tear sheet for each formula.")
    ] = None,
    library: options.Library = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    if not formula and not file:
        raise FormulaError("Either --formula or --file is required.")
    with show_progress("Scoring"):
        scores = api.evaluate(
            data,
            formula or (),
            file=file,
            values=values,
            report=report,
            library=library,
            dialect=dialect,
            threads=threads,
            **settings,
        )
    print_warnings(scores.warnings)
    if as_json:
        print_json(scores.summary())
    else:
        _print_scores(scores)
    if values:
        print_status(f"Values: {values}")
    if report:
        print_status(f"Report: {report}")


def _print_scores(scores: Scores) -> None:
    rows, evaluator = {row["name"]: row for row in scores.summary()}, scores.context.development
    unit = api.types.ReturnUnit(evaluator.panel.intraday, evaluator.days_per_year)
    print_simulation_notice(evaluator.panel.simulated)
    print_result(f"Development window {scores.window}")
    print_scored_formulas("name", rows, unit, list(evaluator.notes))
    problems = [f"{name}: {text}" for name, row in rows.items() if (text := row["unit_problem"])]
    for problem in problems[:_MAX_UNIT_PROBLEMS]:
        print_result(problem, "yellow")
    if len(problems) > _MAX_UNIT_PROBLEMS:
        print_result(f"{len(problems)} formulas fail the unit check; --json lists them.", "yellow")
