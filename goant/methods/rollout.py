"""A search that runs one allocation period at a time under chosen plans, and can be forked."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from goant.evaluation.result import Evaluation
from goant.formula.tree import Formula
from goant.methods.colony import Colony
from goant.methods.validation import ValidationSplit
from goant.queen.allocators import Allocator
from goant.queen.model.allocator import PlanAllocator
from goant.queen.model.periods import AllocationPeriods
from goant.queen.model.plans import CONNECTOR_PLAN, PLANS
from goant.queen.summary import SearchSummary
from goant.search.loop import BatchEvaluator, iter_rounds
from goant.search.selection import DistinctSignalSet
from goant.search.strategy import SearchContext
from goant.search.trial import Trial

# A model tends to repeat its plan, so its training states should come from repeated plans too.
_REPEAT_PROBABILITY = 0.5


class _OpeningFinishedError(Exception):
    pass


class _RaisingAllocator(Allocator):
    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        raise _OpeningFinishedError


class Rollout:
    """The constructor runs the search's opening, which uses no allocator.

    With a `split`, the search sees only its first days, and the objective is the ridge's rank IC
    on the others. Without one, the objective is the yield.
    """

    def __init__(
        self,
        colony: Colony,
        context: SearchContext,
        evaluate: BatchEvaluator,
        split: ValidationSplit | None = None,
    ) -> None:
        self.context = context
        self.summaries: list[SearchSummary] = []
        self._colony, self._evaluate, self._split = colony, evaluate, split
        self._rounds = list(iter_rounds(context.settings))
        self._trials: list[Trial] = []
        self._cache: dict[Formula, Evaluation] = {}
        with suppress(_OpeningFinishedError):
            self._run_rounds(_RaisingAllocator(), len(self._rounds))
        self.periods = AllocationPeriods(context.settings, len(self.summaries) + 1)

    def get_question(self) -> SearchSummary:
        """Return the summary from which the Queen would allocate the next period."""
        start = len(self.summaries) + 1
        if start == self.periods.starts[0]:
            return self._colony.build_summary(len(self._rounds[start - 1]))
        return self.summaries[self.periods.get_question_round(start) - 1]

    def run_period(self, plan: str) -> None:
        self._run_rounds(PlanAllocator(plan), self.periods.length)

    def run_to_end(self, allocator: Allocator) -> None:
        self._run_rounds(allocator, len(self._rounds))

    def hold_plan(self, plan: str) -> None:
        """Finish the run under `plan`. Once blending has started, later periods only blend.

        A single period changes the objective by less than its noise, so the plan is repeated.
        """
        self.run_period(plan)
        while len(self.summaries) < len(self._rounds):
            self.run_period(CONNECTOR_PLAN if self._colony.is_blending else plan)

    def iter_random_periods(self) -> Iterator[int]:
        """Yield each period's first round, then run the period under a random plan.

        The plans do not depend on labels, so a resumed collection reproduces the same states.
        """
        plan = None
        for start in self.periods.starts:
            yield start
            rng = self.context.create_stream("wander", start)
            if plan is None or rng.random() >= _REPEAT_PROBABILITY:
                plan = rng.choice(list(PLANS))
            if start != self.periods.starts[-1]:
                self.run_period(plan)

    def create_fork(self) -> Self:
        """Return an independent copy, which shares the immutable objects and the cache."""
        context = self.context
        shared: list[object] = [context, context.grammar, context.calibration, context.settings]
        for trial in self._trials:
            shared += (trial, trial.proposal, trial.proposal.formula, trial.formula)
            shared += (trial.evaluation, trial.evaluation.metrics, trial.evaluation.sketch)
        fork = copy.copy(self)
        fork._colony = copy.deepcopy(self._colony, {id(item): item for item in shared})
        fork._trials, fork.summaries = [*self._trials], [*self.summaries]
        return fork

    def compute_plan_gains(self) -> dict[str, float]:
        """Return the run's final objective after `hold_plan` of each plan from this state."""
        gains = {}
        for plan in PLANS:
            fork = self.create_fork()
            fork.hold_plan(plan)
            gains[plan] = round(float(fork.measure_objective().mean()), 6)
        return gains

    def compute_yield(self) -> float:
        floor, distinct = self.context.calibration.quality_floor, DistinctSignalSet()
        ranked = sorted(self._trials, key=lambda trial: -trial.score)
        return sum(
            t.score - floor for t in ranked if t.score > floor and distinct.add(t.evaluation.sketch)
        )

    def measure_objective(self) -> np.ndarray:
        """Return the rank IC on each half of the reserved days or, without any, the yield twice."""
        if self._split is None:
            return np.full(2, self.compute_yield())
        evaluations = [self._cache[trial.proposal.formula] for trial in self._trials]
        halves = np.array_split(self._split.compute_daily_ics(evaluations), 2)
        return np.array([half.mean() for half in halves])

    def _run_rounds(self, allocator: Allocator, round_count: int) -> None:
        self._colony.allocator = allocator
        for numbers in self._rounds[len(self.summaries) :][:round_count]:
            summary = self._colony.build_summary(len(numbers))
            proposals = self._colony.ask(numbers)
            evaluations = self._evaluate_formulas([proposal.formula for proposal in proposals])
            trials = list(map(Trial, numbers, proposals, evaluations, strict=True))
            self._colony.tell(trials)
            self._trials += trials
            self.summaries.append(summary)

    def _evaluate_formulas(self, formulas: Sequence[Formula]) -> list[Evaluation]:
        """Evaluate through the cache, because forks often propose the same formulas."""
        uncached = [formula for formula in formulas if formula not in self._cache]
        self._cache.update(zip(uncached, self._evaluate(uncached), strict=True))
        evaluations = [self._cache[formula] for formula in formulas]
        if self._split is None:
            return evaluations
        return list(map(self._split.truncate_evaluation, evaluations))
