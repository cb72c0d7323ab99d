"""Test a run against the same search on shuffled labels."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Unpack

from goant.api.runtimes import open_backend
from goant.api.settings import DEFAULT_REPEATS, MAX_REPEATS
from goant.errors import SettingsError
from goant.runs.permutation import run_permutation_test
from goant.runs.sharding.context import select_context
from goant.search.context import EvaluationContext, InputOverrides
from goant.search.directory import RunDirectory
from goant.search.verdict import PermutationTest
from goant.search.walk_forward import require_single_run


def luck(
    run: str | PathLike[str],
    *,
    repeats: int = DEFAULT_REPEATS,
    threads: int | None = None,
    ray: str | None = None,
    on_progress: Callable[[int], None] | None = None,
    **overrides: Unpack[InputOverrides],
) -> PermutationTest:
    """Repeat a finished run's search on shuffled labels. The holdout stays sealed.

    Each repeat is stored, so a later call continues an interrupted or shorter test.

    Args:
        run: The run directory.
        repeats: The number of searches. The smallest possible p-value is 1 / (repeats + 1).
        threads: The thread count, by default all cores.
        ray: `local`, or the address of a Ray cluster, over which the repeats are spread.
        on_progress: Receives the number of completed repeats.
        **overrides: `data`, `joins`, `intraday` and `encoding`, for inputs that have moved.
    """
    if not 1 <= repeats <= MAX_REPEATS:
        raise SettingsError(f"repeats must be from 1 to {MAX_REPEATS}; got {repeats}.")
    directory = RunDirectory(Path(run))
    require_single_run(directory)
    directory.require_finished()
    context = EvaluationContext.from_run(directory, threads=threads, **overrides)
    with open_backend(ray, directory.path.name) as backend:
        context = select_context(context, backend)
        return run_permutation_test(directory, context, repeats, backend, on_progress)
