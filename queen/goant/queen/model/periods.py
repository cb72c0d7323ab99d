"""The schedule of the Queen's decisions.

A round takes milliseconds, far less than a model's answer. One decision therefore applies to a
period of several rounds, and its question is submitted in the previous period, while the search
continues. The schedule depends on the settings and never on a clock, so replay is exact.
"""

import math

from goant.search.settings import RunSettings

_MAX_ISLAND_PERIODS, _MAX_FAMILY_PERIODS = 10, 6


class AllocationPeriods:
    """`starts` has each period's first round. `first_round` is the first after the opening."""

    def __init__(self, settings: RunSettings, first_round: int) -> None:
        rounds = range(first_round, math.ceil(settings.budget / settings.effective_round_width) + 1)
        has_families = settings.allocate == "families"
        max_count = _MAX_FAMILY_PERIODS if has_families else _MAX_ISLAND_PERIODS
        self.length = math.ceil(len(rounds) / max_count) or 1
        self._lead = 1 if has_families else max(1, self.length - 1)
        self.starts = rounds[:: self.length]

    def get_question_round(self, start: int) -> int:
        """Return the round whose summary is the question for the period at `start`."""
        return max(self.starts[0], start - self._lead)
