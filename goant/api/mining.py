"""Start and resume searches."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from goant.api.run import Run, WalkForward, open_run
from goant.api.runtimes import open_backend
from goant.api.settings import DEFAULT_DIALECT
from goant.market.loading import DataSource
from goant.runs.execution import ProgressCallback, execute_run
from goant.runs.library import LibrarySource
from goant.runs.preparation import create_run, prepare_search
from goant.runs.sharding.context import select_context
from goant.runs.walk_forward.execution import execute_walk_forward, has_pending_steps
from goant.runs.walk_forward.preparation import cache_source
from goant.search.context import EvaluationContext, InputOverrides
from goant.search.directory import RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.records import Status


def mine(
    data: DataSource,
    out: str | PathLike[str],
    *,
    library: LibrarySource | None = None,
    dialect: str = DEFAULT_DIALECT,
    from_run: str | PathLike[str] | None = None,
    threads: int | None = None,
    ray: str | None = None,
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> Run:
    """Search `data` for factors. The holdout stays sealed.

    Args:
        data: A path, several paths or a DataFrame.
        out: The run directory, which must be empty or absent.
        library: Existing factors. Only the residual that they leave is scored.
        dialect: The language of the library's formulas.
        from_run: An earlier run, from whose best signals the search starts.
        threads: The thread count, by default all cores.
        ray: `local`, or the address of a Ray cluster. Data that exceeds a node is sharded.
        on_progress: Receives a `Progress` after each round.
        **settings: Fields of `RunSettings`, such as `universe`, `holdout_from` and `budget`.

    Raises:
        GoAntError: If the settings, the data or `out` do not allow a search.
    """
    path = Path(out)
    RunDirectory.require_empty_directory(path)
    with open_backend(ray, path.name) as backend:
        context = prepare_search(
            data,
            settings,
            library=library,
            dialect=dialect,
            from_run=from_run,
            threads=threads,
            runs_directory=find_runs_directory(path),
            select_context=partial(select_context, backend=backend),
        )
        directory = create_run(data, path, context.settings)
        execute_run(
            directory, context, create_runtime=backend.create_runtime, on_progress=on_progress
        )
    return Run(path)


def resume(
    path: str | PathLike[str],
    *,
    threads: int | None = None,
    ray: str | None = None,
    on_progress: ProgressCallback | None = None,
    **overrides: Unpack[InputOverrides],
) -> Run:
    """Finish a run or a walk-forward, with the result of an uninterrupted one.

    `overrides` are `data`, `joins`, `intraday` and `encoding`. The rest is as for `mine`.
    """
    run = open_run(path)
    has_steps = isinstance(run, WalkForward)
    if run.status is not Status.FINISHED or (has_steps and has_pending_steps(run.directory)):
        context = EvaluationContext.from_run(run.directory, threads=threads, **overrides)
        with open_backend(ray, run.path.name) as backend:
            if has_steps:
                context.source = cache_source(context.source)
                execute = partial(execute_walk_forward, backend=backend)
            else:
                context = select_context(context, backend)
                execute = partial(execute_run, create_runtime=backend.create_runtime)
            context.require_minable()
            execute(run.directory, context, on_progress=on_progress)
    return run
