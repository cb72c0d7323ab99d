"""A run as a Python object."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, Unpack

import pandas as pd

from goant import api
from goant.api.runtimes import open_backend
from goant.errors import RunError
from goant.evaluation.result import DESCRIPTOR_AXES
from goant.runs.execution import ProgressCallback
from goant.runs.holdout import Holdout, get_opened_holdout, open_holdout
from goant.runs.overview import LinearTerm, build_theme_table, summarize_overview
from goant.runs.sharding.context import select_context
from goant.runs.summary import build_trial_table, format_factors_csv, summarize_run
from goant.runs.walk_forward.execution import execute_walk_forward
from goant.runs.walk_forward.scores import read_score_table
from goant.runs.walk_forward.summary import summarize_walk_forward
from goant.search.context import EvaluationContext, InputOverrides
from goant.search.directory import RunDirectory
from goant.search.ledger import LedgerUsage, update_ledger
from goant.search.records import Status
from goant.search.settings import RunSettings
from goant.search.walk_forward import RESULT, WalkForwardResult, is_walk_forward, list_steps


class Run:
    """A view of a run directory. Each attribute is read on access, so it follows a live run.

    A `Run` is path-like, so every function that takes a run's path accepts it.

    Raises:
        RunError: If `path` is not a run directory.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.directory = RunDirectory(self.path)

    def __fspath__(self) -> str:
        return fspath(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.status}, {len(self.directory.snapshot.factors)} factors>"

    def _repr_html_(self) -> str:
        return api.report(self)._repr_html_()

    @property
    def status(self) -> Status:
        return self.directory.state.status

    @property
    def settings(self) -> RunSettings:
        return self.directory.settings

    @property
    def digest(self) -> str:
        with self.directory.open_journal() as journal:
            return journal.digest

    @property
    def themes(self) -> pd.DataFrame:
        """The model's themes, largest first. The holdout columns are NaN until it is opened."""
        return build_theme_table(summarize_overview(self.directory)["themes"])

    @property
    def linear_model(self) -> pd.DataFrame:
        """The linear model's formulas and weights, each with the trait that it favours."""
        model = summarize_overview(self.directory)["model"]
        return pd.DataFrame(model and model["linear"], columns=list(LinearTerm.model_fields))

    @property
    def factors(self) -> pd.DataFrame:
        """The locked factors, best first, with their development metrics."""
        return build_trial_table(self.directory.factors)

    @property
    def trials(self) -> pd.DataFrame:
        with self.directory.open_journal() as journal:
            return build_trial_table(journal.list_trials())

    @property
    def cells(self) -> pd.DataFrame:
        """The Mental Map: each cell's elite, and its centre in the search's coordinates.

        Those are scaled, and ignore a formula's outer sign. `evaluate` gives a signed descriptor.
        """
        with self.directory.open_journal() as journal:
            cells = journal.list_cells()
        rows = [(c.cell, c.elite, c.score, c.visits, *c.centre[:6]) for c in cells]
        return pd.DataFrame(rows, columns=["cell", "elite", "score", "visits", *DESCRIPTOR_AXES])

    def summary(self, *, trials: bool = True) -> dict[str, Any]:
        """Return the JSON values that `goant show --json` prints."""
        return summarize_run(self.directory, include_trials=trials)

    def holdout(
        self,
        *,
        threads: int | None = None,
        ray: str | None = None,
        **overrides: Unpack[InputOverrides],
    ) -> Holdout:
        """Open the holdout, and log the opening. The arguments are as for `resume`.

        Raises:
            RunError: If the run has not finished, or its development data has changed.
            DataError: If the holdout is empty or fails its audit.
        """
        self.directory.require_finished()
        context = EvaluationContext.from_run(self.directory, threads=threads, **overrides)
        with open_backend(ray, self.path.name) as backend:
            return open_holdout(self.directory, select_context(context, backend))

    def get_opened_holdout(self) -> Holdout | None:
        """Return the stored result of `holdout`, or None. This logs no opening."""
        return get_opened_holdout(self.directory)

    def get_ledger_usage(self) -> LedgerUsage:
        """Return the counts of runs, trials and holdout openings on this run's data."""
        return update_ledger(self.directory)

    def get_factors_csv(self) -> str:
        """Return the content of `factors.csv`, computed from the journal."""
        return format_factors_csv(self.directory)


class WalkForward(Run):
    """A view of a walk-forward. It has no trials or factors of its own: its steps have them."""

    def __repr__(self) -> str:
        return f"<WalkForward {self.path}: {self.status}, {len(list_steps(self.directory))} steps>"

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's training and test periods, status and out-of-sample metrics."""
        steps = summarize_walk_forward(self.directory)["steps"]
        return pd.json_normalize(
            [step | {"themes": list(step["themes"])} for step in steps], sep="_"
        )

    @property
    def result(self) -> WalkForwardResult:
        """The metrics of the stitched score. Raises `RunError` until every step has finished."""
        self.directory.require_finished()
        return self.directory.require_fact(RESULT)

    @property
    def scores(self) -> pd.DataFrame:
        """The stitched out-of-sample score: `date`, `symbol`, `score` and `step`."""
        return read_score_table(self.directory, self.result.steps)

    def get_step(self, number: int) -> Run:
        """Return the run of the step `number`, counted from 1."""
        steps = list_steps(self.directory)
        if not 1 <= number <= len(steps):
            raise RunError(f"number must be from 1 to {len(steps)}; got {number}.")
        return Run(steps[number - 1].get_path(self.directory))

    def summary(self, *, trials: bool = True) -> dict[str, Any]:
        """Return the JSON values that `goant walk-forward --json` and `goant show --json` print."""
        return super().summary(trials=trials) | summarize_walk_forward(self.directory)

    def holdout(  # type: ignore[override]
        self,
        *,
        threads: int | None = None,
        ray: str | None = None,
        on_progress: ProgressCallback | None = None,
        **overrides: Unpack[InputOverrides],
    ) -> Self:
        """Continue the steps through the holdout, and log the opening."""
        context = EvaluationContext.from_run(self.directory, threads=threads, **overrides)
        with open_backend(ray, self.path.name) as backend:
            execute_walk_forward(
                self.directory, context, backend=backend, on_progress=on_progress, open_holdout=True
            )
        return self


def open_run(path: str | PathLike[str]) -> Run:
    """Open the run or the walk-forward in the directory `path`, whether or not it has finished."""
    run = Run(path)
    return WalkForward(path) if is_walk_forward(run.directory) else run
