"""Walk-forward: mine, fit and test in successive steps."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from goant.api.run import WalkForward
from goant.api.runtimes import open_backend
from goant.api.settings import DEFAULT_DIALECT
from goant.market.loading import DataSource
from goant.runs.execution import ProgressCallback
from goant.runs.library import LibrarySource
from goant.runs.walk_forward.execution import execute_walk_forward, request_holdout
from goant.runs.walk_forward.preparation import (
    find_walk_forward,
    open_walk_forward_directory,
    prepare_walk_forward,
)
from goant.runs.walk_forward.schedule import plan_steps
from goant.search.context import EvaluationContext, InputOverrides
from goant.search.directory import RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.walk_forward import WALK_FORWARD as WALK_FORWARD
from goant.search.walk_forward import is_walk_forward as is_walk_forward
from goant.search.walk_forward_settings import WalkForwardSettings


def walk_forward(
    data: DataSource,
    out: str | PathLike[str],
    *,
    library: LibrarySource | None = None,
    dialect: str = DEFAULT_DIALECT,
    threads: int | None = None,
    ray: str | None = None,
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> WalkForward:
    """Mine and fit before each test period, and stitch the scores of those periods.

    The holdout stays sealed unless `holdout=True`. The other arguments are as for `mine`.

    Args:
        out: An empty or absent directory, or the same walk-forward, which is then resumed.
        **settings: `test_from`, `step`, `train`, `holdout`, and any setting of `mine`.

    Raises:
        GoAntError: If the settings, the data or `out` do not allow a walk-forward.
    """
    path = Path(out)
    existing = find_walk_forward(path)
    context, schedule = prepare_walk_forward(
        data,
        settings,
        library=library,
        dialect=dialect,
        threads=threads,
        runs_directory=find_runs_directory(path),
    )
    with open_backend(ray, path.name) as backend:
        directory, context = open_walk_forward_directory(path, existing, context, schedule)
        execute_walk_forward(
            directory,
            context,
            backend=backend,
            on_progress=on_progress,
            open_holdout=schedule.holdout,
        )
    return WalkForward(path)


def plan_walk_forward(
    data: Sequence[Path], settings: dict[str, Any], runs_directory: Path
) -> tuple[WalkForwardSettings, int]:
    """Validate a walk-forward for a server. Return its resolved schedule and its step count."""
    context, schedule = prepare_walk_forward(data, settings, runs_directory=runs_directory)
    return schedule, len(plan_steps(schedule, context.market, holdout=schedule.holdout))


def schedule_holdout(path: Path, max_budget: int, **overrides: Unpack[InputOverrides]) -> None:
    """Make the walk-forward at `path` continue through its holdout when it is next resumed.

    Raises:
        SettingsError: If all of its steps would then spend more than `max_budget` evaluations.
    """
    directory = RunDirectory(path)
    context = EvaluationContext.from_run(directory, **overrides)
    request_holdout(directory, context, max_budget // context.settings.budget)
