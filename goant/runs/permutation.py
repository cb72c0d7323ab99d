"""The permutation test: the same search, repeated on labels that nothing predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from goant.evaluation.calibration import calibrate_evaluator
from goant.methods.registry import search_in_memory
from goant.runs.jobs.backends import LOCAL_BACKEND, Backend
from goant.runs.jobs.executor import execute_jobs
from goant.runs.jobs.tasks import TaskRunner, Workspace
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.journal import Fact
from goant.search.records import Record
from goant.search.replay import PERMUTATION_TEST
from goant.search.settings import DEFAULT_ALLOCATOR, MODEL_FREE_ALLOCATORS, RunSettings
from goant.search.verdict import PermutationTest


class CompletedRepeats(Record):
    """The best score of each repeat, by its number. Another `version` may search differently."""

    version: str
    best_scores: dict[int, float]


COMPLETED_REPEATS = Fact("luck.repeats", CompletedRepeats)


@dataclass(frozen=True)
class RepeatJob:
    """One search on the labels that `number` shuffles. It fits its own q*."""

    number: int
    settings: RunSettings

    def complete(self, run_task: TaskRunner) -> float:
        return run_task(self._find_best_score)

    def _find_best_score(self, workspace: Workspace) -> float:
        threads = workspace.context.threads
        evaluator = workspace.context.create_shuffled_evaluator(self.number)
        calibration = calibrate_evaluator(evaluator, threads=threads)
        with search_in_memory(evaluator, calibration, self.settings, threads) as journal:
            return journal.list_scores()[0][1]


def run_permutation_test(
    directory: RunDirectory,
    context: EvaluationContext,
    repeat_count: int,
    backend: Backend = LOCAL_BACKEND,
    on_progress: Callable[[int], None] | None = None,
) -> PermutationTest:
    """Run the repeats that are not stored yet, and store the test."""
    settings, numbers = directory.settings, range(1, repeat_count + 1)
    if settings.queen not in MODEL_FREE_ALLOCATORS:
        settings = settings.model_copy(update={"queen": DEFAULT_ALLOCATOR})
    repeats = directory.get_fact(COMPLETED_REPEATS)
    if repeats is None or repeats.version != version("goant"):
        repeats = CompletedRepeats(version=version("goant"), best_scores={})
    best_scores = repeats.best_scores
    jobs = [RepeatJob(number, settings) for number in numbers if number not in best_scores]

    def store_repeat(index: int, best_score: float) -> None:
        best_scores[jobs[index].number] = best_score
        directory.set_fact(COMPLETED_REPEATS, repeats)
        if on_progress:
            on_progress(len(best_scores.keys() & numbers))

    execute_jobs(jobs, context, backend, store_repeat)
    with directory.open_journal() as journal:
        test = PermutationTest(
            best_score=journal.list_scores()[0][1],
            shuffled_scores=tuple(best_scores[number] for number in numbers),
        )
        journal.set_fact(PERMUTATION_TEST, test)
    return test
