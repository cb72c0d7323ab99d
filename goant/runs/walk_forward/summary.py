"""A walk-forward's state and result as JSON values, read from its journals alone."""

from typing import Any

from goant.runs.overview import OVERVIEW
from goant.search.directory import RunDirectory
from goant.search.records import Status
from goant.search.walk_forward import (
    RESULT,
    SCORED_STEP,
    WALK_FORWARD,
    OutOfSampleMetrics,
    Step,
    list_steps,
)
from goant.storage.names import JOURNAL_NAME


def summarize_walk_forward(directory: RunDirectory) -> dict[str, Any]:
    """Return the values that replace or extend those of `summarize_run`."""
    is_finished = directory.state.status is Status.FINISHED
    result = directory.require_fact(RESULT) if is_finished else None
    steps = [
        _summarize_step(directory, step)
        for step in (result.steps if result else list_steps(directory))
    ]
    windows = ("combined", "development", "holdout")
    return {
        "verdict": result and result.verdict,
        "budget": directory.settings.budget * max(len(steps), 1),
        "spent": sum(step["spent"] for step in steps),
        "walk_forward": directory.require_fact(WALK_FORWARD).model_dump(mode="json"),
        "steps": steps,
        **(result.model_dump(include=set(windows)) if result else dict.fromkeys(windows)),
    }


def _summarize_step(directory: RunDirectory, step: Step) -> dict[str, Any]:
    path = step.get_path(directory)
    values = OutOfSampleMetrics().model_dump() | step.model_dump(mode="json")
    values |= {"run": path.relative_to(directory.path).as_posix()}
    if not (path / JOURNAL_NAME).is_file():
        return (
            {"formulas": None, "themes": {}} | values | {"status": Status.QUEUED.value, "spent": 0}
        )
    run = RunDirectory(path)
    with run.open_journal() as journal:
        spent, scores = journal.spent, journal.get_fact(SCORED_STEP)
        overview = journal.get_fact(OVERVIEW)
    return values | {
        "formulas": scores and scores.formulas,
        "themes": {theme.name: theme.share for theme in overview.themes} if overview else {},
        "status": run.state.status.value,
        "spent": spent,
    }
