"""The search loop. Each round:

1. Ask the strategy for proposals (`Strategy.ask`).
2. Commit them, which charges the budget (`Journal.record_proposals`).
3. Evaluate them, unless the journal already holds their results (`Runtime.evaluate`).
4. Commit the results (`Journal.record_trials`).
5. Tell the strategy, in trial order (`Strategy.tell`).

For a pipelined strategy, steps 4 and 5 and the next step 1 overlap with the evaluation between
them. Resuming is the same loop with a new strategy: recorded rounds replay without reading data.
"""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from threadpoolctl import threadpool_limits

from goant.evaluation.result import Evaluation
from goant.formula.tree import Formula
from goant.search.journal import Journal
from goant.search.settings import RunSettings
from goant.search.strategy import Strategy
from goant.search.trial import Proposal, Trial

type BatchEvaluator = Callable[[Sequence[Formula]], Sequence[Evaluation]]

# An evaluating thread needs the GIL between kernels, and by default waits 5 ms for it.
_SWITCH_INTERVAL_SECONDS = 1e-4


def iter_rounds(settings: RunSettings) -> Iterator[range]:
    """Yield the trial numbers of each round."""
    end = settings.budget + 1
    for first in range(1, end, settings.effective_round_width):
        yield range(first, min(first + settings.effective_round_width, end))


def run_search(
    strategy: Strategy,
    settings: RunSettings,
    evaluate: BatchEvaluator,
    journal: Journal,
    *,
    on_told: Callable[[int], None] = lambda trial_count: None,
    threads: int = 1,
) -> Generator[int]:
    """Spend the budget, yielding the number of evaluated trials after each round.

    Args:
        on_told: Called after each `tell`, on its thread, with the number of trials told so far.
        threads: If above 1, a pipelined strategy works on its own thread. No result changes.
    """
    rounds = list(iter_rounds(settings))
    untold: Sequence[Trial] = ()

    def commit_trials(trials: Sequence[Trial]) -> None:
        if trials and journal.evaluated_count < trials[-1].number:
            journal.record_trials(trials)

    def tell_trials(trials: Sequence[Trial]) -> None:
        if trials:
            commit_trials(trials)
            strategy.tell(trials)
            on_told(trials[-1].number)

    def prepare_round(trials: Sequence[Trial], numbers: range) -> Sequence[Proposal]:
        tell_trials(trials)
        return strategy.ask(numbers) if numbers else ()

    # After a strategy's small matrix products, idle BLAS threads spin on the evaluator's cores.
    with closing(strategy), threadpool_limits(1, user_api="blas"):
        proposals: Sequence[Proposal] = ()
        try:
            for numbers, next_numbers in zip(rounds, [*rounds[1:], range(0)], strict=True):
                proposals = proposals or strategy.ask(numbers)
                journal.record_proposals(numbers, proposals)
                is_recorded = journal.evaluated_count >= numbers[-1]
                task = partial(
                    prepare_round, untold, next_numbers if strategy.is_pipelined else range(0)
                )
                in_background = strategy.is_pipelined and threads > 1 and not is_recorded
                with _start_task(task, in_background=in_background) as get_proposals:
                    trials = _evaluate_round(numbers, proposals, evaluate, journal, is_recorded)
                    proposals, untold = get_proposals(), trials
                if not (strategy.is_pipelined and next_numbers):
                    tell_trials(trials)
                    untold = ()
                yield numbers[-1]
        finally:
            commit_trials(untold)


@contextmanager
def _start_task[T](task: Callable[[], T], *, in_background: bool) -> Iterator[Callable[[], T]]:
    """Yield the function that returns the result of `task`."""
    if not in_background:
        result = task()
        yield lambda: result
        return
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        with ThreadPoolExecutor(1) as executor:
            yield executor.submit(task).result
    finally:
        sys.setswitchinterval(interval)


def _evaluate_round(
    numbers: range,
    proposals: Sequence[Proposal],
    evaluate: BatchEvaluator,
    journal: Journal,
    is_recorded: bool,
) -> list[Trial]:
    if is_recorded:
        evaluations: Sequence[Evaluation] = [journal.get_evaluation(number) for number in numbers]
    else:
        evaluations = evaluate([proposal.formula for proposal in proposals])
    return [Trial(*fields) for fields in zip(numbers, proposals, evaluations, strict=True)]
