"""A job takes one step of a walk-forward from its current state to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from goant.errors import DataError
from goant.market.values import to_long_table
from goant.models.combination import compute_combined_score
from goant.models.settings import DEFAULT_COMBINATION
from goant.models.signals import Signals
from goant.runs.combination import load_run_combination
from goant.runs.execution import complete_search
from goant.runs.jobs.tasks import TaskRunner, Workspace, track_job
from goant.runs.preparation import create_run, prepare_search, resolve_settings
from goant.search.context import EvaluationContext, load_library_grids
from goant.search.directory import DATA, RunDirectory
from goant.search.settings import RunSettings
from goant.search.walk_forward import SCORED_STEP, STEP, Step, StepScores
from goant.storage.names import JOURNAL_NAME, SCORES_NAME
from goant.storage.tables import write_table


def is_step_complete(step: Step, path: Path) -> bool:
    """Return whether the run at `path` holds the scores of the whole test period of `step`."""
    if not all((path / name).is_file() for name in (JOURNAL_NAME, SCORES_NAME)):
        return False
    scores = RunDirectory(path).get_fact(SCORED_STEP)
    return scores is not None and scores.test == step.test


def prepare_step_context(step: Step, shared: EvaluationContext) -> EvaluationContext:
    """Load and audit the step's training data. Nothing is written."""
    try:
        values = _get_step_values(step, shared.settings)
        return prepare_search(shared.source, values, threads=shared.threads)
    except DataError as error:
        raise DataError(
            f"Step {step.number} cannot train on {step.train}, which --test-from and --train "
            f"set. {error}"
        ) from None


def _get_step_values(step: Step, settings: RunSettings) -> dict[str, Any]:
    return settings.model_dump() | {"holdout_from": step.test.first, "data_from": step.train.first}


@dataclass(frozen=True)
class StepJob:
    """One step. It shares no state with other steps, so they can run in any order or process.

    Attributes:
        path: The step's run directory.
        settings: The settings of the whole walk-forward.
    """

    step: Step
    path: Path
    data_paths: Sequence[Path]
    settings: RunSettings

    def complete(self, run_task: TaskRunner) -> None:
        """Mine, fit and score, skipping the work that is already stored."""
        if not (self.path / JOURNAL_NAME).exists():
            settings = resolve_settings(_get_step_values(self.step, self.settings))
            create_run(self.data_paths, self.path, settings, {STEP: self.step})
        with track_job(RunDirectory(self.path)) as is_unfinished:
            run_task(partial(_complete_step, self.step, is_unfinished), self.path)


def _complete_step(step: Step, is_unfinished: bool, workspace: Workspace) -> None:
    directory = workspace.directory
    if directory.data is None:
        # The walk-forward logs its use of holdout dates once, for all of its steps.
        context = prepare_step_context(step, workspace.context)
        context.store_identity(directory)
        directory.set_fact(DATA, context.get_data_record())
    else:
        context = workspace.load_run_context()
    market = context.market  # The search releases it.
    if is_unfinished:
        complete_search(
            directory,
            context,
            create_runtime=workspace.create_runtime,
            on_progress=workspace.on_progress,
        )
    _ = context.panel  # This verifies the data of a run that had already finished.
    combination, _ = load_run_combination(directory, context, DEFAULT_COMBINATION)
    settings, threads = context.settings, context.threads
    del context  # Frees the training panel and its caches.

    # The panel ends with the test period, so later rows cannot even add a symbol to it.
    test_stop = np.datetime64(step.test.last) + np.timedelta64(1, "D")
    panel = replace(market, holdout_start=test_stop.astype("datetime64[ns]")).development()
    first_row = market.first_holdout_row
    signals = Signals(panel, settings, load_library_grids(panel, settings))
    scores = compute_combined_score(combination, signals, slice(first_row, None), threads)
    table = to_long_table(panel, {"score": scores})
    test_table = table[table["date"] >= np.datetime64(step.test.first)]
    write_table(test_table, directory.path / SCORES_NAME, ".parquet")
    record = StepScores(test=step.test, formulas=len(combination.terms))
    directory.set_fact(SCORED_STEP, record)
