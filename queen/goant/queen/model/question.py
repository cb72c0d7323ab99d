"""The Queen's prompt and answer format: one definition for teachers, training and serving.

There is one question about islands, and one about islands and families. A summary's `families`
selects between them. The answer names one of seven plans by a letter. That letter is the only free
token, so one forward pass gives the probability of every plan.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from goant.queen.allocators import MIN_SHARE
from goant.queen.model.plans import EVEN_PLAN as EVEN_PLAN
from goant.queen.model.plans import FAMILY_PLANS
from goant.queen.model.plans import PLANS as PLANS
from goant.queen.summary import FamilySummary, IslandRecord, SearchSummary

# For each objective, the breadth below which the prompt reports few signals or pairs.
_MIN_BREADTHS = {"model": 0.1, "yield": 0.7}
_REPORTED_ARM_COUNT = 3
STAGES = ("early", "middle", "late")
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"plan": {"type": "string", "enum": list(PLANS)}},
    "required": ["plan"],
    "additionalProperties": False,
}
SAMPLE_SUMMARY = SearchSummary(
    2, 10, 10, 500, (IslandRecord("explorer", 10, 0.3, 0.2, 0.1),), 4, 3, 0, 2
)
SAMPLE_FAMILY_SUMMARY = replace(
    SAMPLE_SUMMARY,
    islands=(*SAMPLE_SUMMARY.islands, IslandRecord("trend", 5, 0.3, 0.2, 0.1)),
    families=FamilySummary("yield", {"trend": 1}, 0.3, has_blends=True),
)
_FAMILY_INSTRUCTION = (
    "Share a factor search's budget to maximise its final objective. Families sample new formulas. "
    "Of the islands, the explorer finds new signals, and the connector crosses and blends them. A "
    "variant repeats a strong signal. Answer in JSON with a plan: "
    + "; ".join(f"{plan} {', '.join(groups)}" for plan, groups in FAMILY_PLANS.items())
    + "."
)
_INSTRUCTION = (
    "Share a factor search's budget so that it finds many strong, distinct factors. The explorer "
    "tries new formulas, the exploiter repairs good ones, the connector crosses them. Answer in "
    "JSON with the plan that names the islands to favour: "
    + "; ".join(f"{plan} {', '.join(roles)}" for plan, roles in PLANS.items())
    + "."
)


@dataclass(frozen=True, slots=True)
class Answer:
    """A model's output and, if reported, its probabilities of the plans, which sum to 1."""

    text: str
    probabilities: Mapping[str, float] | None = None

    @property
    def plan(self) -> str | None:
        """None unless the text is JSON that names a plan."""
        try:
            plan = json.loads(self.text)["plan"]
            return plan if plan in PLANS else None
        except ValueError, LookupError, TypeError, RecursionError:
            return None


def format_answer(plan: str) -> str:
    return json.dumps({"plan": plan})


def format_summary(summary: SearchSummary) -> str:
    """Format `summary` with integers only, because each digit costs a token."""
    if summary.families:
        return _format_family_summary(summary, summary.families)
    lines = [
        f"{island.role} pulls {compute_pull_share(summary, island):.0%} "
        f"value {100 * island.value:.0f} recent {100 * island.recent:.0f} "
        f"quality {100 * island.quality:.0f}"
        for island in summary.islands
    ]
    lines.append(
        f"coverage {summary.coverage} isolation {summary.isolation:.0%} "
        f"stagnation {summary.stagnation}"
    )
    leader = find_leader(summary) or "none"
    lines.append(f"budget left {compute_remaining_budget(summary):.0%} leader {leader}")
    return "\n".join(lines)


def _format_family_summary(summary: SearchSummary, families: FamilySummary) -> str:
    """Use words for what decides the plan, because a small model compares numbers unreliably."""
    tried = sorted((arm for arm in summary.islands if arm.pulls), key=lambda arm: -arm.quality)
    added = ", ".join(arm.role for arm in tried[:_REPORTED_ARM_COUNT]) or "none"
    quantity = "few" if is_sparse(families) else "many"
    if families.objective == "model":
        state = f"{quantity} signals"
    else:
        state = f"blending, {quantity} pairs" if families.has_blends else "searching"
    return f"added most: {added}\nobjective {families.objective}, {find_stage(summary)}, {state}"


def find_stage(summary: SearchSummary) -> str:
    """Return the name of the third of the budget that the search is in."""
    return STAGES[min(len(STAGES) * summary.spent // summary.budget, len(STAGES) - 1)]


def is_sparse(families: FamilySummary) -> bool:
    """Return whether the prompt reports few signals or, once blending has started, few pairs."""
    is_reported = families.objective == "model" or families.has_blends
    return is_reported and families.breadth < _MIN_BREADTHS[families.objective]


def compute_pull_share(summary: SearchSummary, island: IslandRecord) -> float:
    return island.pulls / (sum(other.pulls for other in summary.islands) or 1)


def find_leader(summary: SearchSummary) -> str | None:
    """Return the role with the highest quality. A small model compares numbers unreliably."""
    best = max(summary.islands, key=lambda island: island.quality)
    return best.role if best.quality else None


def compute_remaining_budget(summary: SearchSummary) -> float:
    return 1 - summary.spent / summary.budget


def build_messages(summary: SearchSummary) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": _FAMILY_INSTRUCTION if summary.families else _INSTRUCTION},
        {"role": "user", "content": format_summary(summary)},
    ]


def compute_question_version(has_families: bool = True) -> str:
    """Hash a question's prompt and plans, to detect an adapter that was trained on others."""
    messages = build_messages(SAMPLE_FAMILY_SUMMARY if has_families else SAMPLE_SUMMARY)
    definition = [messages, SCHEMA, format_answer(EVEN_PLAN), MIN_SHARE]
    return hashlib.sha256(json.dumps(definition).encode()).hexdigest()[:12]


def list_question_versions() -> list[str]:
    """Return the versions of the questions that this GoAnt can ask."""
    return [compute_question_version(has_families) for has_families in (True, False)]
