"""`goant demo`, `mine` and `resume`."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_DIALECT, RunSettings
from goant.cli import options
from goant.cli.output import print_json, print_result
from goant.cli.progress import show_search_progress
from goant.cli.settings import SCORING_FIELDS, add_settings
from goant.cli.views import format_run_header, print_holdout, print_run

_SEARCH_FIELDS = [name for name in RunSettings.model_fields if name not in SCORING_FIELDS]


@add_settings(RunSettings, _SEARCH_FIELDS)
def run_demo(
    settings: options.Settings,
    out: Annotated[
        Path | None,
        Option(metavar="RUN", help="The run directory. Default: the first unused runs/demo-N."),
    ] = None,
    intraday: Annotated[
        bool, Option("--intraday", help="Plant one signal that only intraday bars reveal.")
    ] = False,
    threads: options.Threads = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    out = out or next(path for n in count(1) if not (path := Path(f"runs/demo-{n}")).exists())
    with show_search_progress(out) as on_progress:
        demo = api.run_demo(
            out, intraday=intraday, threads=threads, ray=ray, on_progress=on_progress, **settings
        )
    if as_json:
        paths = {"run": str(out), "report": str(demo.report_path)}
        print_json({**paths, **demo.run.summary(), "holdout": demo.holdout.summary()})
        return
    print_result("A simulated market with these planted signals:", "bold")
    planted = api.types.PLANTED_INTRADAY_FORMULAS if intraday else api.types.PLANTED_FORMULAS
    for name, formula in planted.items():
        print_result(f"  {name}: {formula}")
    print_result()
    print_result(format_run_header(demo.run.path, demo.run.summary(trials=False)), "bold")
    print_holdout(demo.holdout, options.DEFAULT_FACTOR_COUNT)
    print_result(f"\nOpen the report in a browser: {demo.report_path}", "bold")


@add_settings(RunSettings)
def mine_factors(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="A new directory for the run.")],
    settings: options.Settings,
    from_run: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Start from this run's best signals.")
    ] = None,
    library: options.Library = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    threads: options.Threads = None,
    ray: options.Ray = None,
    top: options.RowCount = options.DEFAULT_FACTOR_COUNT,
    as_json: options.Json = False,
) -> None:
    with show_search_progress(out) as on_progress:
        run = api.mine(
            data,
            out,
            from_run=from_run,
            library=library,
            dialect=dialect,
            threads=threads,
            ray=ray,
            on_progress=on_progress,
            **settings,
        )
    print_run(run, top, as_json=as_json)


def resume_run(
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
    with show_search_progress(run) as on_progress:
        resumed_run = api.resume(
            run,
            data=data,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            threads=threads,
            ray=ray,
            on_progress=on_progress,
        )
    print_run(resumed_run, top, as_json=as_json)
