"""`goant walk-forward`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from goant import api
from goant.api.settings import DEFAULT_DIALECT, WalkForwardRunSettings
from goant.cli import options
from goant.cli.progress import show_search_progress
from goant.cli.settings import add_settings
from goant.cli.walk_forward_view import print_walk_forward


@add_settings(WalkForwardRunSettings)
def run_walk_forward(
    data: options.Data,
    settings: options.Settings,
    out: Annotated[
        Path, Option(metavar="DIR", help="The output directory. Reuse it to resume.")
    ] = Path("walk-forward"),
    library: options.Library = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    threads: options.Threads = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    with show_search_progress(out) as on_progress:
        walk_forward = api.walk_forward(
            data,
            out,
            library=library,
            dialect=dialect,
            threads=threads,
            ray=ray,
            on_progress=on_progress,
            **settings,
        )
    print_walk_forward(walk_forward, as_json=as_json)
