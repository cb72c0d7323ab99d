"""`goant show`, `luck`, `holdout` and `report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_REPEATS, DEFAULT_SHEET_COUNT, MAX_REPEATS
from goant.cli import options
from goant.cli.output import format_command, print_json, print_result, print_warnings
from goant.cli.progress import show_progress, show_search_progress
from goant.cli.views import print_holdout, print_run


def show_run(
    run: options.Run,
    top: options.RowCount = options.DEFAULT_FACTOR_COUNT,
    linear: Annotated[bool, Option("--linear", help="Also print the linear model.")] = False,
    as_json: options.Json = False,
) -> None:
    print_run(api.open_run(run), top, as_json=as_json, show_linear=linear)


def run_luck_test(
    run: options.Run,
    repeats: Annotated[
        int,
        Option(metavar="N", min=1, max=MAX_REPEATS, help="The minimum p-value is 1 / (N + 1)."),
    ] = DEFAULT_REPEATS,
    data: options.MovedData = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    with show_progress("Searching shuffled labels", is_resumable=True) as update_bar:
        result = api.luck(
            run,
            repeats=repeats,
            data=data,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            threads=threads,
            ray=ray,
            on_progress=lambda completed: update_bar(completed, repeats),
        )
    usage = api.open_run(run).get_ledger_usage()
    if as_json:
        print_json(result.model_dump() | {"ledger": usage.model_dump()})
        return
    print_result(result.verdict, "bold")
    print_result("This corrects for every trial of the run, but not for other runs or for costs.")
    print_result(str(usage))


def open_holdout(
    run: options.Run,
    data: options.MovedData = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    ray: options.Ray = None,
    top: options.RowCount = options.DEFAULT_FACTOR_COUNT,
    as_json: options.Json = False,
) -> None:
    opened_run = api.open_run(run)
    arguments: dict[str, Any] = {
        "data": data,
        "joins": joins,
        "intraday": intraday,
        "encoding": encoding,
    }
    if isinstance(opened_run, api.WalkForward):
        with show_search_progress(run) as on_progress:
            opened_run.holdout(threads=threads, ray=ray, on_progress=on_progress, **arguments)
        print_run(opened_run, top, as_json=as_json)
        return
    with show_progress("Replaying on the holdout"):
        holdout = opened_run.holdout(threads=threads, ray=ray, **arguments)
    print_warnings(holdout.warnings)
    if as_json:
        print_json(holdout.summary())
    else:
        print_holdout(holdout, top)
        print_result(f"Next: {format_command('report', run)}", "bold")


def write_report(
    run: options.Run,
    out: Annotated[
        Path | None, Option(metavar="F.html", help="The output file. Default: RUN/report.html.")
    ] = None,
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The title. Default: the run directory's name.")
    ] = None,
    sheets: Annotated[
        int, Option(metavar="N", min=0, help="The number of factors with a tear sheet.")
    ] = DEFAULT_SHEET_COUNT,
    data: options.MovedData = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    from goant.api.reporting import REPORT_NAME

    out = out or run / REPORT_NAME
    with show_progress("Building the report"):
        report = api.report(
            run,
            out,
            title=title,
            sheets=sheets,
            data=data,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            threads=threads,
        )
    print_warnings([report.report_data["problem"]] if "problem" in report.report_data else ())
    if as_json:
        print_json({"report": str(out), "verdict": report.verdict})
    else:
        print_result(report.verdict)
        print_result(f"Report: {out}", "bold")
