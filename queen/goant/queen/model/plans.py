"""The plans that the Queen chooses from. A letter's meaning depends on the run's `allocate`."""

from collections.abc import Sequence
from copy import replace

from goant.queen.allocators import MIN_SHARE, Ucb
from goant.queen.summary import SearchSummary
from goant.workers.families import VARIANT

ISLANDS = ("explorer", "exploiter", "connector")
# With `allocate='islands'`: the favoured islands. The others get MIN_SHARE.
PLANS: dict[str, tuple[str, ...]] = {
    "A": ("explorer",),
    "B": ("exploiter",),
    "C": ("connector",),
    "D": ("explorer", "exploiter"),
    "E": ("explorer", "connector"),
    "F": ("exploiter", "connector"),
    "G": ISLANDS,
}
# With `allocate='families'`: the groups of arms that share all slots equally. UCB divides the slots
# of a group in `_BANDIT_GROUPS`, and the prior's weights divide those of its families.
FAMILY_PLANS: dict[str, tuple[str, ...]] = {
    "A": ("families",),
    "B": ("explorer",),
    "C": ("connector",),
    "D": ("all arms",),
    "E": (VARIANT,),
    "F": ("explorer", "connector"),
    "G": ("islands",),
}
CONNECTOR_PLAN, EVEN_PLAN = "C", "G"
# For each objective, the plan of `FAMILY_PLANS` that is closest to the default search.
REFERENCE_PLANS = {"model": "A", "yield": "G"}
_BANDIT_GROUPS = ("all arms", "islands")


def compute_plan_shares(plan: str, summary: SearchSummary) -> tuple[float, ...]:
    """Return the share of the slots of each arm in `summary.islands`."""
    roles = [island.role for island in summary.islands]
    if summary.families is None:
        return compute_island_shares(plan, roles)
    shares = dict.fromkeys(roles, 0.0)
    for group in FAMILY_PLANS[plan]:
        weights = summary.families.weights if group == "families" else {group: 1.0}
        if group in _BANDIT_GROUPS:
            arms = tuple(a for a in summary.islands if group != "islands" or a.role in ISLANDS)
            counts = Ucb().allocate_slots(replace(summary, islands=arms))
            weights = {arm.role: count for arm, count in zip(arms, counts, strict=True)}
        for role, weight in weights.items():
            shares[role] += weight / sum(weights.values()) / len(FAMILY_PLANS[plan])
    return tuple(shares.values())


def compute_island_shares(plan: str, roles: Sequence[str]) -> tuple[float, ...]:
    """Return each role's share of the slots: equal shares if `plan` favours none of `roles`."""
    favoured = [role for role in roles if role in PLANS[plan]] or roles
    share = (1 - MIN_SHARE * (len(roles) - len(favoured))) / len(favoured)
    return tuple(share if role in favoured else MIN_SHARE for role in roles)
