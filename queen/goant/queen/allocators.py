"""The allocators that need no model. Each maps a search summary to a slot count per island."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence

from goant.queen.summary import SearchSummary

MIN_SHARE = 0.1
_EXPLORATION_WEIGHT = 0.25


class Allocator(ABC):
    @abstractmethod
    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        """Return slot counts in the order of `summary.islands`, summing to `summary.slots`."""

    def close(self) -> None:  # noqa: B027
        """Release threads and connections."""


class Apportioner:
    """Rounds shares to slot counts, and carries the rounding error over to later rounds."""

    def __init__(self) -> None:
        self._remainders: defaultdict[int, float] = defaultdict(float)

    def apportion_slots(self, shares: Sequence[float], slot_count: int) -> tuple[int, ...]:
        slots = [0] * len(shares)
        for index, share in enumerate(shares):
            self._remainders[index] += share * slot_count
        for _ in range(slot_count):
            index = max(range(len(shares)), key=self._remainders.__getitem__)
            self._remainders[index] -= 1
            slots[index] += 1
        return tuple(slots)


class RoundRobin(Allocator):
    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        slots, count = range(summary.spent, summary.spent + summary.slots), len(summary.islands)
        return tuple(sum(slot % count == index for slot in slots) for index in range(count))


class Ema(Allocator):
    """Each of three arms gets `MIN_SHARE`. The rest follows the rewards' moving averages."""

    def __init__(self) -> None:
        self._apportioner = Apportioner()

    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        averages = [island.recent if island.pulls else 1.0 for island in summary.islands]
        weights = averages if any(averages) else [1.0] * len(averages)
        min_share = min(MIN_SHARE, 3 * MIN_SHARE / len(weights))
        remainder = 1 - min_share * len(weights)
        shares = [min_share + remainder * weight / sum(weights) for weight in weights]
        return self._apportioner.apportion_slots(shares, summary.slots)


class Ucb(Allocator):
    """UCB1 per slot. A slot counts as a pull immediately, so a round can serve several islands."""

    def allocate_slots(self, summary: SearchSummary) -> tuple[int, ...]:
        slots = [0] * len(summary.islands)

        def compute_bound(index: int) -> float:
            island = summary.islands[index]
            pulls = island.pulls + slots[index]
            if not island.pulls:
                return 1e9 - pulls
            total_pulls = summary.spent + sum(slots)
            return island.value + _EXPLORATION_WEIGHT * math.sqrt(2 * math.log(total_pulls) / pulls)

        for _ in range(summary.slots):
            slots[max(range(len(slots)), key=compute_bound)] += 1
        return tuple(slots)
