"""Executes a walk-forward.

1. The calendar is divided into steps (`schedule`).
2. Each step mines and fits on a panel that ends before its test period. Its labels come from that
   panel alone, which purges them. It then scores the test period (`jobs`). Steps run concurrently
   (`goant.runs.jobs`).
3. The steps' scores are stitched and measured (`scores`).
"""

from collections.abc import Sequence

import pandas as pd

from goant.market.reading.source import resolve_source_paths
from goant.runs.execution import (
    Progress,
    ProgressCallback,
    record_data,
    track_execution,
)
from goant.runs.holdout import load_holdout_evaluator, log_opening
from goant.runs.jobs.backends import LOCAL_BACKEND, Backend
from goant.runs.jobs.executor import execute_jobs
from goant.runs.walk_forward.jobs import StepJob, is_step_complete
from goant.runs.walk_forward.preparation import cache_source
from goant.runs.walk_forward.schedule import MAX_STEP_COUNT, plan_steps
from goant.runs.walk_forward.scores import build_result, compute_daily_ics
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.records import Status
from goant.search.replay import count_label_overlap
from goant.search.walk_forward import RESULT, SCHEDULE, WALK_FORWARD, Schedule, Step, list_steps


def execute_walk_forward(
    directory: RunDirectory,
    context: EvaluationContext,
    *,
    backend: Backend = LOCAL_BACKEND,
    on_progress: ProgressCallback | None = None,
    open_holdout: bool = False,
) -> None:
    """Finish a walk-forward. With `open_holdout`, continue through the last date of the data."""
    context.source = cache_source(context.source)
    if open_holdout:
        request_holdout(directory, context)
    elif directory.state.status is Status.FINISHED and has_pending_steps(directory):
        directory.set_status(Status.INTERRUPTED)
    with track_execution(directory) as is_unfinished:
        if is_unfinished:
            complete_walk_forward(directory, context, backend=backend, on_progress=on_progress)


def request_holdout(
    directory: RunDirectory, context: EvaluationContext, max_step_count: int = MAX_STEP_COUNT
) -> None:
    """Make the next execution open the holdout, unless its steps already reach the last date."""
    steps, settings = list_steps(directory), directory.require_fact(WALK_FORWARD)
    settings = settings.model_copy(update={"holdout": True})
    if steps and steps[-1].in_holdout and steps[-1].test.last == context.market.last_date:
        return
    plan_steps(settings, context.market, holdout=True, max_step_count=max_step_count)
    with directory.lock_exclusively():
        load_holdout_evaluator(context, find_runs_directory(directory.path))
        directory.set_status(Status.INTERRUPTED)
        directory.set_fact(WALK_FORWARD, settings)
        directory.set_fact(SCHEDULE, Schedule(steps=()))


def has_pending_steps(directory: RunDirectory) -> bool:
    """Return whether the scores of a step are missing, whatever the status."""
    steps = list_steps(directory)
    return not steps or not all(is_step_complete(s, s.get_path(directory)) for s in steps)


def complete_walk_forward(
    directory: RunDirectory,
    context: EvaluationContext,
    *,
    backend: Backend = LOCAL_BACKEND,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Execute the pending steps and store the result. Call it inside `track_execution`."""
    report_progress = on_progress or (lambda progress: None)
    record_data(directory, context, report_progress)
    steps = list_steps(directory) or _store_schedule(directory, context)
    if isinstance(context.source, pd.DataFrame):  # A step refers to files, such as this copy.
        context.source = cache_source(directory.data_paths)
    data_paths, budget = resolve_source_paths(context.source), context.settings.budget
    jobs = [
        StepJob(step, path, data_paths, context.settings)
        for step in steps
        if not is_step_complete(step, path := step.get_path(directory))
    ]
    remaining_counts = [budget] * len(jobs)

    def report_step(index: int, progress: Progress) -> None:
        """Report the trials of all steps, with the number of the first unfinished one."""
        remaining_counts[index] = budget - progress.done
        first_index = next((i for i, count in enumerate(remaining_counts) if count), index)
        total, step = budget * len(steps), (jobs[first_index].step.number, len(steps))
        report_progress(Progress("searching", total - sum(remaining_counts), total, step=step))

    execute_jobs(jobs, context, backend, lambda index, result: None, report_step)
    _store_result(directory, context, steps)


def _store_schedule(directory: RunDirectory, context: EvaluationContext) -> tuple[Step, ...]:
    """Plan the steps. If they reach the holdout, log the opening before any of them runs."""
    settings = directory.require_fact(WALK_FORWARD)
    steps = plan_steps(settings, context.market, holdout=settings.holdout)
    if settings.holdout:
        load_holdout_evaluator(context, find_runs_directory(directory.path))
        log_opening(directory, context, "walk-forward")
    directory.set_fact(SCHEDULE, Schedule(steps=steps))
    return steps


def _store_result(
    directory: RunDirectory, context: EvaluationContext, steps: Sequence[Step]
) -> None:
    development_ics = compute_daily_ics(directory, context.development, steps)
    holdout_ics = None
    if steps[-1].in_holdout:
        holdout_ics = compute_daily_ics(directory, context.holdout, steps)
    overlap = count_label_overlap(context.development)
    result = build_result(directory, steps, development_ics, holdout_ics, overlap)
    directory.set_fact(RESULT, result)
