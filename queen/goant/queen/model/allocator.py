"""The allocator that queries a model. For each period (`AllocationPeriods`):

1. Submit the question before the period starts, unless its decision is in the journal.
2. When the period starts, wait for the answer, and journal the decision before applying it.
3. Follow its plan until the period ends. After an invalid or missing answer, follow UCB.
"""

import time
from collections.abc import Callable
from copy import replace

from goant.queen.allocators import Allocator, Apportioner, Ucb
from goant.queen.audit import UNPARSED, QueenDecision
from goant.queen.model.client import ModelClient, NoAnswerError
from goant.queen.model.periods import AllocationPeriods
from goant.queen.model.plans import compute_plan_shares
from goant.queen.model.question import Answer, format_summary
from goant.queen.summary import SearchSummary
from goant.search.settings import RunSettings
from goant.search.strategy import DecisionLog

_MAX_STORED_CHARACTERS = 200


class PlanAllocator(Allocator):
    def __init__(self, plan: str) -> None:
        self._plan = plan
        self._apportioner = Apportioner()

    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        shares = compute_plan_shares(self._plan, summary)
        return self._apportioner.apportion_slots(shares, summary.slots)


class Queen(Allocator):
    def __init__(self, settings: RunSettings, log: DecisionLog, client: ModelClient) -> None:
        self._settings, self._log, self._client = settings, log, client
        self._periods: AllocationPeriods | None = None
        self._pending: dict[int, tuple[SearchSummary, Callable[[], Answer]]] = {}
        self._delegate: Allocator = Ucb()

    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        current_round = summary.round_number
        if self._periods is None:
            self._periods = AllocationPeriods(self._settings, current_round)
            if self._log.get_decision(current_round) is None:
                self._client.require_model()
                self._pending[current_round] = summary, self._client.submit_question(summary)
        if current_round in self._periods.starts:
            plan = self._get_decision(summary, self._periods.length).plan
            self._delegate = Ucb() if plan is None else PlanAllocator(plan)
        for start in self._periods.starts[1:]:
            is_due = self._periods.get_question_round(start) == current_round
            if is_due and self._log.get_decision(start) is None:
                self._pending[start] = summary, self._client.submit_question(summary)
        return self._delegate.allocate_slots(summary)

    def close(self) -> None:
        self._client.close()

    def _get_decision(self, summary: SearchSummary, round_count: int) -> QueenDecision:
        if (recorded := self._log.get_decision(summary.round_number)) is not None:
            return QueenDecision.model_validate(recorded)
        decision = self._wait_for_decision(summary, round_count)
        self._log.record_decision(summary.round_number, decision.model_dump(mode="json"))
        return decision

    def _wait_for_decision(self, summary: SearchSummary, round_count: int) -> QueenDecision:
        question, wait_for_answer = self._pending.pop(summary.round_number)
        start_time = time.monotonic()
        try:
            answer = wait_for_answer()
            fallback = None if answer.plan else UNPARSED
        except NoAnswerError as error:
            answer, fallback = Answer(""), error.cause
        slots = min(summary.slots * round_count, summary.budget - summary.spent)
        period = replace(summary, slots=slots)
        ucb_shares = [count / slots for count in Ucb().allocate_slots(period)]
        roles, plan = [island.role for island in summary.islands], answer.plan
        shares = compute_plan_shares(plan, period) if plan else ucb_shares
        return QueenDecision(
            round=summary.round_number,
            question=format_summary(question),
            answer=ascii(answer.text[:_MAX_STORED_CHARACTERS])[1:-1],
            plan=plan,
            confidence=(answer.probabilities or {}).get(plan) if plan else None,
            fallback=fallback,
            shares=dict(zip(roles, shares, strict=True)),
            ucb_shares=dict(zip(roles, ucb_shares, strict=True)),
            seconds_waited=time.monotonic() - start_time,
        )
