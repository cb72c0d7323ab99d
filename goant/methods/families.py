"""The arms that `allocate='families'` adds to a colony, and the summary of their market."""

import math

from goant.archive.mental_map import MentalMap
from goant.archive.view import MapView
from goant.queen.model.periods import AllocationPeriods
from goant.queen.summary import FamilySummary, SearchSummary
from goant.search.settings import RunSettings
from goant.workers.families import VARIANT, FamilyExplorer, VariantExploiter
from goant.workers.island import Island
from goant.workers.prior import BroadPrior


class FamilyArms:
    """`islands` has one island for each family of `prior`, and one for variants."""

    def __init__(self, prior: BroadPrior, settings: RunSettings, opening_length: int) -> None:
        self._objective, self._weights = settings.objective, prior.get_family_weights()
        self._variants = VariantExploiter(prior, settings.seed, VARIANT)
        self.islands: dict[str, Island] = {
            VARIANT: self._variants,
            **{name: FamilyExplorer(prior, settings.seed, name) for name in self._weights},
        }
        first_round = math.ceil(opening_length / settings.effective_round_width) + 1
        periods = AllocationPeriods(settings, first_round)
        self._pending_rounds = set(map(periods.get_question_round, periods.starts))
        self._breadth = 0.0

    def build_summary(
        self, summary: SearchSummary, archive: MentalMap, view: MapView
    ) -> FamilySummary:
        """`archive` is analysed once per period, in the round of the Queen's question."""
        if summary.round_number in self._pending_rounds:
            self._pending_rounds.remove(summary.round_number)
            analysis = archive.analyze_signals(summary.budget - summary.spent, summary.budget)
            self._breadth, self._variants.leaders = analysis.breadth, analysis.leaders
        return FamilySummary(self._objective, self._weights, self._breadth, bool(view.pairs))
