"""A job takes one run of a comparison from its current state to its measures."""

import time
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

from goant.comparison.directory import format_data_hashes
from goant.comparison.measures import MEASURES, measure_run
from goant.runs.execution import Progress, complete_search, finalize_run, record_data
from goant.runs.holdout import log_opening, score_holdout
from goant.runs.jobs.tasks import TaskRunner, Workspace, track_job
from goant.search.context import EvaluationContext
from goant.search.directory import DATA, RunDirectory
from goant.search.journal import Fact
from goant.search.records import Record, Status
from goant.search.replay import HOLDOUT
from goant.search.settings import RunSettings
from goant.storage.names import JOURNAL_NAME


class SharedContext(EvaluationContext):
    """A context for many runs."""

    def release_source(self) -> None:
        """Keep the source table, which the next run needs."""


class Timing(Record):
    seconds: float


TIMING = Fact("timing", Timing)


@dataclass
class Job:
    """One run. `holdout_until` is the data's last date, or None to leave the holdout sealed."""

    path: Path
    data_paths: tuple[str, ...]
    settings: RunSettings
    holdout_until: date | None
    rescore: bool
    context: EvaluationContext
    # A retry after a lost worker continues the same opening.
    _has_logged_opening: bool = field(default=False, init=False)

    @property
    def is_complete(self) -> bool:
        if self.rescore or not (self.path / JOURNAL_NAME).exists():
            return False
        directory = RunDirectory(self.path)
        return directory.get_fact(MEASURES) is not None and not self._needs_opening(directory)

    def complete(self, run_task: TaskRunner) -> None:
        """Search, measure and open the holdout, skipping each step that is complete."""
        if (self.path / JOURNAL_NAME).exists():
            directory = RunDirectory(self.path)
        else:
            directory = RunDirectory.create(self.path, self.data_paths, self.settings)
        # A resumed run is not timed, because its earlier rounds are only replayed.
        is_new = directory.state.status is Status.QUEUED
        with track_job(directory) as is_unfinished:
            if is_unfinished:
                record_data(directory, self.context)
                run_task(partial(_search_run, is_new), self.path)
        if self.rescore and not is_unfinished:
            run_task(_refit_run, self.path)
        if self.rescore or directory.get_fact(MEASURES) is None:
            run_task(_measure_run, self.path)
        if self._needs_opening(directory):
            if not self._has_logged_opening:
                log_opening(directory, self.context, "holdout")
                self._has_logged_opening = True
            run_task(_score_holdout, self.path)

    def read_measures(self) -> dict[str, float | None]:
        """Return the completed run's measures, with None for those that do not apply."""
        directory = RunDirectory(self.path)
        measures, timing = directory.require_fact(MEASURES).figures, directory.get_fact(TIMING)
        if self.holdout_until:
            holdout = directory.require_fact(HOLDOUT)
            measures |= {
                "holdout_yield": holdout.total_yield,
                "retention": holdout.retention if holdout.factors else None,
                "confirmed": sum(factor.confirmed for factor in holdout.factors),
                "combined_ic": holdout.combined.rank_ic,
            }
        return measures | {"seconds": timing.seconds if timing else None}

    def _needs_opening(self, directory: RunDirectory) -> bool:
        if self.holdout_until is None:
            return False
        holdout = directory.get_fact(HOLDOUT)
        return self.rescore or holdout is None or holdout.window.last != self.holdout_until


def _select_context(workspace: Workspace) -> EvaluationContext:
    """A run that read another copy of the data keeps the calibration of that copy."""
    records = workspace.directory.require_fact(DATA), workspace.context.get_data_record()
    is_same_copy = len(set(map(format_data_hashes, records))) == 1
    return workspace.context if is_same_copy else workspace.load_run_context()


def _search_run(is_timed: bool, workspace: Workspace) -> None:
    directory, context = workspace.directory, _select_context(workspace)
    context.require_minable()
    start_time = time.process_time()

    def report_progress(progress: Progress) -> None:
        if is_timed and progress.done == progress.total:
            directory.set_fact(TIMING, Timing(seconds=time.process_time() - start_time))
        workspace.on_progress(progress)

    complete_search(
        directory, context, create_runtime=workspace.create_runtime, on_progress=report_progress
    )


def _refit_run(workspace: Workspace) -> None:
    finalize_run(workspace.directory, _select_context(workspace))


def _measure_run(workspace: Workspace) -> None:
    directory = workspace.directory
    directory.set_fact(MEASURES, measure_run(directory, _select_context(workspace)))


def _score_holdout(workspace: Workspace) -> None:
    score_holdout(workspace.directory, _select_context(workspace))
