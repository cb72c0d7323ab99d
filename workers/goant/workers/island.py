"""The base class of the islands. Islands share no state except views of the map."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from random import Random
from typing import ClassVar

from goant.archive.view import Elite, MapView, Placement
from goant.formula.grammar import Grammar
from goant.formula.tree import Formula
from goant.search.hosting import deferred, one_way
from goant.search.novelty import MAX_SAMPLING_ATTEMPTS
from goant.search.strategy import create_random_stream
from goant.search.trial import Proposal
from goant.workers.own_operators import OperatorProposer

type Mutation = Callable[[Formula, Grammar, Random], Formula | None]


class Island(ABC):
    """Selects parents by tournament. A `tournament_size` of 1 samples them uniformly.

    A subclass may set `_fixed_proposals`, which maps trial numbers to their only draft.
    """

    role: ClassVar[str]

    def __init__(self, grammar: Grammar, seed: int, tournament_size: int) -> None:
        self._grammar = grammar
        self._seed = seed
        self._tournament_size = tournament_size
        self._fixed_proposals: Mapping[int, Proposal] = {}
        self._operator_proposer = OperatorProposer(grammar) if self.role == "explorer" else None

    @deferred
    def draft_proposals(
        self, view: MapView, numbers: Sequence[int], seen: Set[str], count: int
    ) -> list[list[Proposal]]:
        """Return 1 to `count` drafts for each trial number in `numbers`.

        A draft repeats a formula text in `seen` only if sampling finds no other.
        """
        drafted: set[str] = set()
        return [self._draft_slot(view, number, seen, drafted, count) for number in numbers]

    @one_way  # noqa: B027
    def record_results(self, results: Sequence[tuple[Proposal, Placement]]) -> None:
        """Receive the placements of this island's proposals."""

    @abstractmethod
    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        """Make one attempt at a proposal. `view` has at least one parent cell."""

    def _draft_slot(
        self, view: MapView, number: int, seen: Set[str], drafted: set[str], count: int
    ) -> list[Proposal]:
        if number in self._fixed_proposals:
            return [self._fixed_proposals[number]]
        rng = create_random_stream(self._seed, self.role, number)
        proposer = self._operator_proposer
        if proposer and (call := proposer.sample_proposal(rng, self.role, seen, drafted)):
            drafted.add(call.formula.text)
            return [call]
        drafts: list[Proposal] = []
        for attempt in range(count + 2 * MAX_SAMPLING_ATTEMPTS):
            can_breed = bool(view.parent_cells) and attempt < count + MAX_SAMPLING_ATTEMPTS
            if drafts and view.parent_cells and not can_breed:
                break
            draft = self._sample_proposal(view, rng) if can_breed else self._sample_parentless(rng)
            if draft is None or draft.formula.text in seen or draft.formula.text in drafted:
                continue
            drafted.add(draft.formula.text)
            drafts.append(draft)
            if len(drafts) == count:
                break
        return drafts or [self._sample_fallback(rng)]

    def _sample_fallback(self, rng: Random) -> Proposal:
        """Return the proposal for a slot whose every attempt was a repeat."""
        return self._sample_parentless(rng)

    def _sample_parentless(self, rng: Random) -> Proposal:
        return Proposal(self._grammar.sample(rng), self.role, "fresh")

    def _select_cell(self, view: MapView, rng: Random) -> int:
        candidates = rng.choices(view.parent_cells, k=self._tournament_size)
        return max(candidates, key=lambda index: self._compute_fitness(view.cells[index].elite))

    def _compute_fitness(self, elite: Elite) -> float:
        return elite.score

    def _select_parent(self, view: MapView, rng: Random) -> Elite:
        return view.cells[self._select_cell(view, rng)].elite

    def _build_proposal(self, child: Formula | None, edit: str, *parents: Elite) -> Proposal | None:
        if child is None:
            return None
        return Proposal(child, self.role, edit, tuple(parent.number for parent in parents))
