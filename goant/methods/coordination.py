"""The alternatives to a shared map that the paper's ablations use."""

from collections.abc import Callable, Mapping, Sequence, Set

from goant.archive.view import MapView, Placement
from goant.search.novelty import SeenFormulaSet
from goant.search.trial import Proposal, Trial
from goant.workers.island import Island


class PrivateMemoryIsland:
    """Wraps an island so that its views contain only its own trials."""

    def __init__(self, island: Island) -> None:
        self._island = island
        self._trial_numbers: set[int] = set()

    def draft_proposals(
        self, view: MapView, numbers: Sequence[int], seen: Set[str], count: int
    ) -> list[list[Proposal]]:
        cells = tuple(cell for cell in view.cells if cell.elite.number in self._trial_numbers)
        self._trial_numbers.update(numbers)
        private_view = MapView(cells, view.quality_floor)
        return self._island.draft_proposals(private_view, numbers, seen, count)

    def record_results(self, results: Sequence[tuple[Proposal, Placement]]) -> None:
        self._island.record_results(results)


class BordaVote:
    """Every island drafts a formula for each slot, and a Borda count selects the one to evaluate.

    The Explorer ranks by unseen subtrees, the Exploiter by best parent score, and the Connector by
    number of fields. Ties go to each island in rotation.
    """

    def __init__(self, islands: Mapping[str, Island]) -> None:
        self._islands = islands
        self._seen_subtrees: set[str] = set()
        self._scores: dict[int, float] = {}

    def select_proposals(
        self, view: MapView, numbers: range, seen: SeenFormulaSet
    ) -> list[Proposal]:
        drafts = [i.draft_proposals(view, numbers, seen.texts, 1) for i in self._islands.values()]
        winners = []
        for number, *slots in zip(numbers, *drafts, strict=True):
            offset = number % len(slots)
            candidates = [slot[0] for slot in slots[offset:] + slots[:offset]]
            candidates = [c for c in candidates if c not in seen] or candidates
            winners.append(seen.add(self._select_winner(candidates)))
        return winners

    def record_trials(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._scores[trial.number] = trial.score
            self._seen_subtrees.update(node.text for node in trial.proposal.formula.walk())

    def _select_winner(self, candidates: Sequence[Proposal]) -> Proposal:
        scorers: dict[str, Callable[[Proposal], float]] = {
            "explorer": self._compute_novelty,
            "exploiter": lambda c: max((self._scores[n] for n in c.parents), default=0),
            "connector": lambda c: len(c.formula.fields),
        }
        scores = [[scorers[role](candidate) for candidate in candidates] for role in self._islands]
        votes = [sum(row[i] > x for row in scores for x in row) for i in range(len(candidates))]
        return candidates[votes.index(max(votes))]

    def _compute_novelty(self, proposal: Proposal) -> float:
        unseen_count = sum(node.text not in self._seen_subtrees for node in proposal.formula.walk())
        return unseen_count / proposal.formula.size
