"""The verdict at the top of a report. A negative test result is always the headline."""

from collections.abc import Collection
from typing import Any, Literal

from goant.evaluation.result import Evaluation
from goant.market.findings import format_count
from goant.search.ledger import LedgerUsage
from goant.search.records import Record, Status
from goant.search.replay import HoldoutRecord
from goant.search.verdict import FAMILY_WISE_LEVEL, PermutationTest

Tone = Literal["bad", "open", "good"]
_STATUS_VERBS = {Status.FAILED: "failed", Status.QUEUED: "is queued", Status.RUNNING: "is running"}


class Verdict(Record):
    """`tone` is "open" if no test is conclusive, or no confirmed factor covers its costs."""

    tone: Tone
    headline: str
    details: tuple[str, ...]


def build_run_verdict(
    summary: dict[str, Any],
    holdout: HoldoutRecord | None,
    permutation_test: PermutationTest | None,
    usage: LedgerUsage,
) -> Verdict:
    """Return the verdict of the run whose `summarize_run` result is `summary`."""
    results: list[tuple[Tone, str]] = []
    notes: list[str] = []
    if summary["status"] != Status.FINISHED:
        results.append(_assess_unfinished_run(summary))
        notes += [summary["error"]] if summary["error"] else []
    elif not (summary["factors"] or summary["model"]):
        results.append(("bad", summary["verdict"]))
    else:
        results += [_assess_holdout(holdout)] if holdout else []
        results += [_assess_permutation_test(permutation_test)] if permutation_test else []
        results.sort(key=lambda result: result[0] != "bad")
        if not holdout:
            has_holdout = summary["data"]["holdout_from"] is not None
            notes.append(_describe_unscored_holdout(has_holdout, summary["holdout_openings"]))
        if results and not permutation_test:
            notes.append("The run has not been tested against luck.")
    (tone, headline), *other_results = results or [("open", summary["verdict"])]
    notes += [str(usage)] if usage.runs else []
    details = (*(text for _, text in other_results), *notes)
    return Verdict(tone=tone, headline=headline, details=details)


def build_formulas_verdict(evaluations: Collection[Evaluation], has_holdout: bool) -> Verdict:
    """Return the verdict of a user's formulas: how many of `evaluations` pass every gate."""
    tradable_count = sum(evaluation.tradable for evaluation in evaluations)
    if len(evaluations) == 1:
        headline = f"The formula {'passes every' if tradable_count else 'fails a'} gate"
    else:
        total = format_count(len(evaluations), "formula")
        verb = "passes" if tradable_count <= 1 else "pass"
        headline = f"{tradable_count or 'None'} of {total} {verb} every gate"
    details = (
        "Each is scored as written. No result is corrected for the number of formulas tried.",
        _describe_unscored_holdout(has_holdout, opening_count=0),
    )
    tone: Tone = "open" if tradable_count else "bad"
    return Verdict(tone=tone, headline=f"{headline} on the development window.", details=details)


def _assess_unfinished_run(summary: dict[str, Any]) -> tuple[Tone, str]:
    status = summary["status"]
    text = (
        f"The run {_STATUS_VERBS.get(status, f'was {status}')}, with {summary['spent']:,} of "
        f"{summary['budget']:,} evaluations spent."
    )
    if summary["factors"]:
        text += " Its factors are provisional, and nothing is shown to be real."
    return "bad" if status == Status.FAILED else "open", text


def _assess_holdout(holdout: HoldoutRecord) -> tuple[Tone, str]:
    confirmed = [factor for factor in holdout.factors if factor.confirmed]
    if not (confirmed or holdout.combined.confirmed):
        return "bad", holdout.verdict
    return "good" if any(factor.net_return > 0 for factor in confirmed) else "open", holdout.verdict


def _assess_permutation_test(test: PermutationTest) -> tuple[Tone, str]:
    is_negative = test.p_value > FAMILY_WISE_LEVEL and max(test.shuffled_scores) >= test.best_score
    return "bad" if is_negative else "open", test.verdict


def _describe_unscored_holdout(has_holdout: bool, opening_count: int) -> str:
    if not has_holdout:
        return "There is no holdout: the development window covers every date of the data."
    state = "has been opened, but has given no verdict yet" if opening_count else "is sealed"
    return f"The holdout {state}: nothing here is scored on its dates."
