"""The colony: a map, its islands and an allocator, as one strategy. In each round:

1. The allocator divides the slots among the islands (`Allocator.allocate_slots`).
2. Each island drafts formulas for its slots, from a view of the map (`Island.draft_proposals`).
3. The selector chooses one draft for each slot (`DraftSelector.select_drafts`).
4. The map admits the evaluated trials in order (`MentalMap.admit_trials`), and each island
   receives the placements of its own (`Island.record_results`).
"""

from collections.abc import Mapping, Sequence
from copy import replace
from itertools import accumulate

from goant.archive.mental_map import MentalMap
from goant.archive.view import Elite, MapView
from goant.methods.families import FamilyArms
from goant.queen.allocators import Allocator
from goant.queen.factory import create_allocator
from goant.queen.summary import IslandRecord, SearchSummary
from goant.search.novelty import SeenFormulaSet
from goant.search.records import CellRecord
from goant.search.strategy import SearchContext, Strategy
from goant.search.trial import Proposal, Trial
from goant.workers.families import get_arm
from goant.workers.island import Island

_MAX_PULLS_AT_BLEND_START = 200


class DraftSelector:
    """Selects among the drafts for each slot. The base class takes the first unseen one."""

    @property
    def drafts_per_slot(self) -> int:
        return 2

    def select_drafts(
        self, drafts: Sequence[Sequence[Proposal]], seen: SeenFormulaSet
    ) -> list[Proposal]:
        """Return one proposal for each slot of `drafts`, and add it to `seen`."""
        return [seen.add(next((d for d in slot if d not in seen), slot[0])) for slot in drafts]

    def record_trials(self, trials: Sequence[Trial], view: MapView) -> None:
        """Receive the evaluated `trials`, and the `view` of the map after their admission."""


class Colony(Strategy):
    """The first island gets the first `opening_length` trials, which seed the map.

    `allocator` may be replaced between rounds, as a rollout does. It treats each island of
    `families` as one more arm.
    """

    def __init__(
        self,
        context: SearchContext,
        archive: MentalMap,
        islands: Mapping[str, Island],
        selector: DraftSelector | None = None,
        opening_length: int = 0,
        families: FamilyArms | None = None,
    ) -> None:
        self.allocator: Allocator = create_allocator(context)
        self._budget = context.settings.budget
        # A run of version 0.1, which has `unit_invariant=False`, must replay its own choices.
        self._replaces_repeats = context.settings.unit_invariant or self.is_pipelined
        self._resets_connector = context.settings.unit_invariant
        self._opening_length = opening_length
        self._archive = archive
        self._families = families
        self._islands = {**islands, **(families.islands if families else {})}
        self._selector = selector or DraftSelector()
        self._records = {role: IslandRecord(role) for role in self._islands}
        self._seen = SeenFormulaSet()
        self._view = archive.get_view()
        self._round_count = self._trial_count = self._stagnation = 0
        self.is_blending = False

    def build_summary(self, slot_count: int) -> SearchSummary:
        """Return the state from which the next round's `slot_count` slots are allocated."""
        summary = SearchSummary(
            round_number=self._round_count + 1,
            slots=slot_count,
            spent=self._trial_count,
            budget=self._budget,
            islands=tuple(self._records.values()),
            cells=len(self._view.cells),
            coverage=self._view.coverage,
            isolation=self._view.graph.isolation,
            stagnation=self._stagnation,
        )
        if self._families is None:
            return summary
        families = self._families.build_summary(summary, self._archive, self._view)
        return replace(summary, families=families)

    def ask(self, numbers: range) -> list[Proposal]:
        if numbers[0] <= self._opening_length:
            sizes = (len(numbers), *[0] * (len(self._islands) - 1))
        else:
            sizes = self.allocator.allocate_slots(self.build_summary(len(numbers)))
        count = self._selector.drafts_per_slot
        slots = [numbers[end - n : end] for n, end in zip(sizes, accumulate(sizes), strict=True)]
        # Every call precedes the first read of a result, so islands on Ray draft in parallel.
        results = [
            island.draft_proposals(self._view, island_slots, self._seen.texts, count)
            for island, island_slots in zip(self._islands.values(), slots, strict=True)
            if island_slots
        ]
        drafts = [slot for result in results for slot in result]
        proposals = self._selector.select_drafts(drafts, self._seen)
        if self._replaces_repeats:
            self._replace_repeats(proposals, numbers)
        self._round_count += 1
        self._trial_count += len(numbers)
        return proposals

    def _replace_repeats(self, proposals: list[Proposal], numbers: range) -> None:
        """Redraft each slot whose drafts were all proposed by other islands in this round."""
        texts: set[str] = set()
        for index, proposal in enumerate(proposals):
            if (text := proposal.formula.unsigned.text) in texts:
                island, slot = self._islands[get_arm(proposal)], numbers[index : index + 1]
                [[draft]] = island.draft_proposals(self._view, slot, self._seen.texts, 1)
                proposals[index] = self._seen.add(draft)
            texts.add(text)

    def tell(self, trials: Sequence[Trial]) -> None:
        placements = self._archive.admit_trials(trials)
        self._view = self._archive.get_view()
        self._selector.record_trials(trials, self._view)
        results = [(t.proposal, placement) for t, placement in zip(trials, placements, strict=True)]
        for role, island in self._islands.items():
            if island_results := [result for result in results if get_arm(result[0]) == role]:
                island.record_results(island_results)
        # Rewards in the opening are not comparable with the other islands' rewards.
        is_after_opening = trials[0].number > self._opening_length
        for proposal, placement in results:
            if is_after_opening and (role := get_arm(proposal)) in self._records:
                self._records[role] = self._records[role].with_reward(placement)
            self._stagnation = 0 if placement.coverage else self._stagnation + 1
        if self._view.pairs and not self.is_blending:
            self.is_blending = True
            self._discount_pulls()
            # The rewards of its crossovers say nothing of its blends, and could starve it.
            if self._resets_connector and "connector" in self._records:
                self._records["connector"] = IslandRecord("connector")

    def _discount_pulls(self) -> None:
        """Scale the pull counts down, so that a bandit adapts to the rewards of blending."""
        total = sum(record.pulls for record in self._records.values())
        if total > _MAX_PULLS_AT_BLEND_START:
            for role, record in self._records.items():
                pulls = record.pulls * _MAX_PULLS_AT_BLEND_START // total
                self._records[role] = replace(record, pulls=pulls)

    def list_cells(self) -> list[CellRecord]:
        return [
            CellRecord(
                cell=i,
                centre=c.centre,
                elite=c.elite.number,
                score=self._get_cell_score(c.elite),
                visits=c.visits,
            )
            for i, c in enumerate(self._view.cells)
        ]

    def _get_cell_score(self, elite: Elite) -> float:
        return elite.score

    def close(self) -> None:
        self.allocator.close()
