"""`goant compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_DIALECT, DEFAULT_SEEDS, RunSettings
from goant.cli import options
from goant.cli.output import print_json, print_result, print_table, print_warnings
from goant.cli.progress import show_progress
from goant.cli.settings import SCORING_FIELDS, add_settings

_PRESETS = "methods (default), additions, coordination, geometry, roles, allocators, diagnostics."


@add_settings(RunSettings, (*SCORING_FIELDS, "objective", "budget"))
def compare_methods(
    data: options.Data,
    settings: options.Settings,
    out: Annotated[
        Path, Option(metavar="DIR", help="The output directory. Reuse it to resume.")
    ] = Path("comparison"),
    methods: Annotated[
        list[str] | None,
        Option(metavar="ARM,...", help="Methods with settings: goant,gp,goant:drafts=1:queen=ema."),
    ] = None,
    presets: Annotated[
        list[str] | None, Option("--preset", metavar="NAME,...", help=_PRESETS)
    ] = None,
    seeds: Annotated[str, Option(metavar="LIST", help="Seeds and seed ranges.")] = DEFAULT_SEEDS,
    sealed: Annotated[
        bool, Option("--sealed", help="Compare on the development window only.")
    ] = False,
    rescore: Annotated[
        bool, Option("--rescore", help="Recompute the metrics of finished runs.")
    ] = False,
    library: options.Library = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    threads: options.Threads = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    from goant.api.comparing import TABLES_NAME

    with show_progress("Reading the data", is_resumable=True) as update_bar:
        comparison = api.compare(
            data,
            out,
            methods=methods or (),
            presets=presets or (),
            seeds=seeds,
            sealed=sealed,
            rescore=rescore,
            library=library,
            dialect=dialect,
            threads=threads,
            ray=ray,
            on_progress=partial(update_bar, description="Runs"),
            **settings,
        )
    print_warnings(comparison.data.warnings)
    if as_json:
        print_json(comparison.summary())
        return
    print_result(comparison.caption)
    for table_name in comparison.tables:
        for table in comparison.build_text_tables(table_name)[:2]:
            print_result(f"\n{table.title}", "bold")
            print_table(table.headers, table.rows, text_columns=("arm",))
        print_result("\n".join(["", *comparison.list_headlines(table_name)]))
    print_result(str(comparison.usage))
    print_result(f"Tests and plots: {comparison.path / TABLES_NAME}, with CSV files beside it.")
