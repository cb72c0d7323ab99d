"""The Queen's audit: whether a model allocated the run, and whether it differed from UCB."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from goant.search.records import Record
from goant.search.strategy import Decision

# The paper names these three limits but does not give their values.
MAX_UNPARSED_RATE = 0.01
MAX_FALLBACK_RATE = 0.01
MIN_DEVIATION = 0.05
UNPARSED = "unparsed"


class QueenDecision(Record):
    """The allocation of the period that starts at `round`.

    confidence: the model's probability of its plan, among the plans. None if it reported none.
    fallback: the reason why UCB allocated the period instead.
    ucb_shares: UCB's allocation of the period, from the state at its start.
    """

    round: int
    question: str
    answer: str
    plan: str | None
    confidence: float | None
    fallback: str | None
    shares: dict[str, float]
    ucb_shares: dict[str, float]
    seconds_waited: float

    @property
    def deviation(self) -> float:
        """The fraction of the slots that UCB would have allocated to another island."""
        return sum(abs(share - self.ucb_shares[role]) for role, share in self.shares.items()) / 2


class QueenAudit(Record):
    """A metric with no observations is None, as is `passed` in a run with no decisions.

    parse_rate: among the answers received.
    confidence, deviation: means over the decisions that have a plan.
    """

    decisions: int = 0
    fallbacks: int = 0
    fallback_causes: dict[str, int] = Field(default_factory=dict)
    parse_rate: float | None = None
    confidence: float | None = None
    deviation: float | None = None
    plans: dict[str, int] = Field(default_factory=dict)
    seconds_waited: float = 0.0
    passed: bool | None = None
    verdict: str = "No model has been asked in this run, so there is nothing to audit."


def audit_decisions(decisions: Sequence[Decision]) -> QueenAudit:
    """Audit the journalled `decisions` of one run."""
    if not decisions:
        return QueenAudit()
    records = [QueenDecision.model_validate(decision) for decision in decisions]
    planned = [decision for decision in records if decision.plan]
    causes = Counter(decision.fallback for decision in records if decision.fallback)
    answer_count = len(planned) + causes[UNPARSED]
    confidences = [decision.confidence for decision in planned if decision.confidence is not None]
    audit = QueenAudit(
        decisions=len(records),
        fallbacks=causes.total(),
        fallback_causes=causes,
        parse_rate=len(planned) / answer_count if answer_count else None,
        confidence=fmean(confidences) if confidences else None,
        deviation=fmean(decision.deviation for decision in planned) if planned else None,
        plans=Counter(sorted(decision.plan or "" for decision in planned)),
        seconds_waited=sum(decision.seconds_waited for decision in records),
    )
    failures = _list_failures(audit)
    verdict = _format_verdict(audit, failures)
    return audit.model_copy(update={"passed": not failures, "verdict": verdict})


def _list_failures(audit: QueenAudit) -> list[str]:
    failures = []
    if audit.fallbacks > MAX_FALLBACK_RATE * audit.decisions:
        causes = ", ".join(f"{cause} {count}" for cause, count in audit.fallback_causes.items())
        count = f"{audit.fallbacks} of {audit.decisions}"
        failures.append(f"{count} decisions fell back to UCB ({causes})")
    if audit.parse_rate is not None and audit.parse_rate < 1 - MAX_UNPARSED_RATE:
        failures.append(f"only {audit.parse_rate:.0%} of the answers parsed")
    if audit.deviation is not None and audit.deviation < MIN_DEVIATION:
        failures.append(f"the deviation from UCB, {audit.deviation:.2f}, is below {MIN_DEVIATION}")
    return failures


def _format_verdict(audit: QueenAudit, failures: list[str]) -> str:
    if failures:
        return f"The Queen FAILS her audit: {'; '.join(failures)}."
    confidence = "not given" if audit.confidence is None else f"{audit.confidence:.2f}"
    return (
        f"The Queen passes her audit: decisions {audit.decisions}, fallbacks {audit.fallbacks}, "
        f"parsed {audit.parse_rate:.0%}, confidence {confidence}, deviation from UCB "
        f"{audit.deviation:.2f}."
    )
