"""Validates a walk-forward, and creates or reopens its directory."""

from pathlib import Path
from typing import Any

import pandas as pd

from goant.errors import RunError
from goant.market.cached_source import CachedSource
from goant.market.loading import DataSource
from goant.market.reading.source import resolve_source_paths
from goant.runs.preparation import create_run, prepare_search
from goant.runs.walk_forward.jobs import prepare_step_context
from goant.runs.walk_forward.schedule import plan_steps, resolve_schedule
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.settings import validate_settings
from goant.search.walk_forward import WALK_FORWARD, is_walk_forward
from goant.search.walk_forward_settings import WalkForwardSettings
from goant.storage.names import COPIED_DATA_NAME, COPIED_INTRADAY_NAME, JOURNAL_NAME


def cache_source(data: DataSource) -> DataSource:
    """Return `data` as a source whose files are read once."""
    is_in_memory = isinstance(data, pd.DataFrame | CachedSource)
    return data if is_in_memory else CachedSource(resolve_source_paths(data))


def find_walk_forward(path: Path) -> RunDirectory | None:
    """Return the walk-forward at `path`. Raise `RunError` if anything else is there."""
    if (path / JOURNAL_NAME).is_file() and is_walk_forward(directory := RunDirectory(path)):
        return directory
    RunDirectory.require_empty_directory(path)
    return None


def prepare_walk_forward(
    data: DataSource, settings: dict[str, Any], **options: Any
) -> tuple[EvaluationContext, WalkForwardSettings]:
    """Validate a walk-forward, and return its context and resolved schedule. Nothing is written.

    Args:
        data: Paths or a DataFrame.
        settings: Fields of `WalkForwardRunSettings`.
        **options: The keyword arguments of `prepare_search`.
    """
    names = WalkForwardSettings.model_fields
    schedule_values = {name: value for name, value in settings.items() if name in names}
    run_values = {name: value for name, value in settings.items() if name not in names}
    schedule = validate_settings(WalkForwardSettings, schedule_values)
    context = prepare_search(cache_source(data), run_values, **options)
    schedule = resolve_schedule(schedule, context.market)
    first_step = plan_steps(schedule, context.market, holdout=schedule.holdout)[0]
    if not first_step.in_holdout:  # Otherwise the audit's message could quote sealed rows.
        prepare_step_context(first_step, context)
    return context, schedule


def open_walk_forward_directory(
    path: Path,
    existing: RunDirectory | None,
    context: EvaluationContext,
    schedule: WalkForwardSettings,
) -> tuple[RunDirectory, EvaluationContext]:
    """Create the directory, or check that `existing` has the same settings and data.

    Raises:
        RunError: If `existing` has other settings.
        DataChangedError: If it has other development data.
    """
    if existing is None:
        return create_run(context.source, path, context.settings, {WALK_FORWARD: schedule}), context
    stored, requested = (
        settings.model_dump() | steps.model_dump(exclude={"holdout"})
        for settings, steps in (
            (existing.settings, existing.require_fact(WALK_FORWARD)),
            (context.settings, schedule),
        )
    )
    # The directory holds a copy of an intraday DataFrame, so the data is compared, not the path.
    is_copied = existing.settings.intraday in ((COPIED_INTRADAY_NAME,), (COPIED_DATA_NAME,))
    intraday = context.settings.intraday if is_copied else ()
    if intraday:
        del stored["intraday"]
    if name := next((name for name in stored if stored[name] != requested[name]), None):
        raise RunError(
            f"{path} holds a walk-forward with {name}={stored[name]}, which is unchanged; got "
            f"{name}={requested[name]}. Choose another directory."
        )
    context = EvaluationContext.from_run(
        existing, threads=context.threads, data=context.source, intraday=intraday
    )
    _ = context.panel  # A finished walk-forward would otherwise not verify the data.
    return existing, context
