"""The records of a walk-forward.

A walk-forward is a run without trials. Its journal holds the data, settings, status and openings,
and each of its steps is an ordinary run under `steps/`.
"""

from datetime import date
from pathlib import Path

from goant.errors import RunError
from goant.search.directory import RunDirectory
from goant.search.journal import Fact
from goant.search.records import Record, Window
from goant.search.verdict import FAMILY_WISE_LEVEL
from goant.search.walk_forward_settings import WalkForwardSettings
from goant.storage.names import SCORES_NAME, STEPS_NAME


class Step(Record):
    """One step. It is mined and fitted on the dates of `train`, and scores those of `test`."""

    number: int
    train: Window
    test: Window
    in_holdout: bool

    def get_path(self, parent: RunDirectory) -> Path:
        return parent.path / STEPS_NAME / f"{self.number:03}"

    def get_scores_path(self, parent: RunDirectory) -> Path:
        return self.get_path(parent) / SCORES_NAME


class StepScores(Record):
    """The dates that a step has scored, and the number of formulas in its model."""

    test: Window
    formulas: int


class Schedule(Record):
    """The steps that are planned so far. Those in the holdout are added when it is opened."""

    steps: tuple[Step, ...]


class OutOfSampleMetrics(Record):
    """The IC metrics of the stitched score on `days` days. None if they cannot be measured."""

    days: int = 0
    rank_ic: float | None = None
    icir: float | None = None
    t_stat: float | None = None
    positive_days: float | None = None
    neutral_rank_ic: float | None = None
    p_value: float | None = None


class StepResult(Step, OutOfSampleMetrics):
    """`formulas` counts the inputs of the step's model."""

    formulas: int


class WalkForwardResult(Record):
    """The result of the stitched score.

    Attributes:
        combined: The metrics of all steps. `development` and `holdout` partition them.
        daily_ic: The rank IC of each day that has one.
    """

    steps: tuple[StepResult, ...]
    combined: OutOfSampleMetrics
    development: OutOfSampleMetrics
    holdout: OutOfSampleMetrics | None
    daily_ic: dict[date, float]

    @property
    def window(self) -> Window:
        return Window(first=self.steps[0].test.first, last=self.steps[-1].test.last)

    @property
    def verdict(self) -> str:
        """The holdout's verdict once it is opened, and until then the development window's."""
        metrics = self.holdout or self.development
        where = "on the holdout" if self.holdout else "out of sample"
        if metrics.p_value is None:
            return f"Nothing real was found: the steps gave too few scores to test {where}."
        p_value = "p < 0.001" if metrics.p_value < 0.001 else f"p = {metrics.p_value:.3f}"
        evidence = f"rank IC {metrics.rank_ic:.3f} on {metrics.days:,} days, {p_value}"
        if metrics.p_value > FAMILY_WISE_LEVEL:
            return f"Nothing real was found: the score is not confirmed {where} ({evidence})."
        caveat = "" if self.holdout else " Tuning settings on it would overstate it."
        return f"The score predicts {where} ({evidence}).{caveat}"


WALK_FORWARD = Fact("walk_forward", WalkForwardSettings)
SCHEDULE = Fact("walk_forward.schedule", Schedule)
RESULT = Fact("walk_forward.result", WalkForwardResult)
# These two are in the journal of a step.
STEP = Fact("walk_forward.step", Step)
SCORED_STEP = Fact("walk_forward.scores", StepScores)


def is_walk_forward(directory: RunDirectory) -> bool:
    return directory.get_fact(WALK_FORWARD) is not None


def list_steps(directory: RunDirectory) -> tuple[Step, ...]:
    """Return the planned steps, or none if they have not been planned yet."""
    schedule = directory.get_fact(SCHEDULE)
    return schedule.steps if schedule else ()


def require_single_run(directory: RunDirectory) -> None:
    """Raise `RunError` for a walk-forward, which has no formulas or model of its own."""
    if is_walk_forward(directory):
        steps = list_steps(directory)
        example = f", such as the newest, {steps[-1].get_path(directory)}" if steps else ""
        raise RunError(
            f"{directory.path} is a walk-forward, which has one model per step. Give the run of a "
            f"step instead{example}."
        )
