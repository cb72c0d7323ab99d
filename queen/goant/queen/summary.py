"""The state of a search, which is an allocator's input. The field names are corpus keys."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from goant.archive.view import Placement

COVERAGE_WEIGHT, QUALITY_WEIGHT, REDUNDANCY_WEIGHT = 0.4, 0.5, 0.1
_REWARD_SMOOTHING = 0.1
# Gains in quality are rare, so their moving average needs a longer memory.
_QUALITY_SMOOTHING = 0.03


def compute_reward(placement: Placement) -> float:
    """Return coverage plus quality minus redundancy, shifted into [0, 1]."""
    return (
        COVERAGE_WEIGHT * placement.coverage
        + QUALITY_WEIGHT * placement.quality
        + REDUNDANCY_WEIGHT * (1 - placement.redundancy)
    )


@dataclass(frozen=True, slots=True)
class IslandRecord:
    """value: the island's mean reward, its Q-value.
    recent: a moving average of the reward.
    quality: a moving average of the reward's quality term, which measures the change in yield.
    """

    role: str
    pulls: int = 0
    value: float = 0.0
    recent: float = 0.0
    quality: float = 0.0

    def with_reward(self, placement: Placement) -> IslandRecord:
        pulls, reward = self.pulls + 1, compute_reward(placement)
        return IslandRecord(
            self.role,
            pulls,
            value=self.value + (reward - self.value) / pulls,
            recent=self.recent + (reward - self.recent) * max(_REWARD_SMOOTHING, 1 / pulls),
            quality=self.quality
            + (placement.quality - self.quality) * max(_QUALITY_SMOOTHING, 1 / pulls),
        )


@dataclass(frozen=True, slots=True)
class FamilySummary:
    """weights: the relative probability of each family in the broad prior.
    breadth: the map's latest `MapAnalysis.breadth`, whose scale depends on the objective.
    has_blends: whether the Connector has pairs to blend.
    """

    objective: Literal["model", "yield"]
    weights: dict[str, float]
    breadth: float
    has_blends: bool


@dataclass(frozen=True, slots=True)
class SearchSummary:
    """round_number: counts from 1.
    islands: the arms to allocate to. With `allocate='families'`, each family is one too.
    slots: the evaluations to allocate in this round.
    isolation: the fraction of cells with no neighbour.
    stagnation: the number of trials since coverage last increased.
    families: None with `allocate='islands'`, whose corpus lines omit the key.
    """

    round_number: int
    slots: int
    spent: int
    budget: int
    islands: tuple[IslandRecord, ...]
    cells: int
    coverage: int
    isolation: float
    stagnation: int
    families: Annotated[FamilySummary | None, Field(exclude_if=lambda value: not value)] = None
