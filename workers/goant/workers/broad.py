"""The islands of the objective `model`, which start from the broad prior."""

from collections.abc import Mapping
from random import Random

from goant.archive.view import MapView
from goant.formula.grammar import Grammar
from goant.formula.tree import Formula, make_call
from goant.formula.variation import mutate_window, point_mutation
from goant.search.strategy import PanelSummary
from goant.search.trial import Proposal
from goant.workers.connector import Connector
from goant.workers.island import Island, Mutation
from goant.workers.prior import BroadPrior
from goant.workers.shaped import exchange_input

_FALLBACK_DEPTH = 3
_HISTORY_WINDOWS = (5, 10, 20, 60)


def compare_with_history(formula: Formula, grammar: Grammar, rng: Random) -> Formula:
    operator = rng.choice(("ts_delta", "ts_zscore"))
    return make_call(operator, formula, params=(rng.choice(_HISTORY_WINDOWS),))


def compare_with_group(formula: Formula, grammar: Grammar, rng: Random) -> Formula | None:
    if not (groups := grammar.vocabulary.groups):
        return None
    return make_call("group_demean", formula, params=(rng.choice(groups),))


_EDITS: dict[str, Mutation] = {
    "point": point_mutation,
    "window": mutate_window,
    "history": compare_with_history,
    "group": compare_with_group,
}
_EDIT_WEIGHTS = {"point": 2, "window": 1, "history": 4, "group": 3}


class BroadIsland(Island):
    """An island whose parentless proposals come from the broad prior."""

    def __init__(
        self, grammar: Grammar, seed: int, tournament_size: int, panel: PanelSummary
    ) -> None:
        self._prior = BroadPrior(grammar, panel)
        super().__init__(self._prior.grammar, seed, tournament_size)

    def _sample_parentless(self, rng: Random) -> Proposal:
        return Proposal(self._prior.sample_formula(rng), self.role, "gene")

    def _sample_fallback(self, rng: Random) -> Proposal:
        """A long search exhausts the prior's templates, but never the plain grammar."""
        return Proposal(self._grammar.sample(rng, _FALLBACK_DEPTH), self.role, "fresh")


class BroadExplorer(BroadIsland):
    """Samples the prior. `fixed_proposals` maps some trial numbers to their proposals."""

    role = "explorer"

    def __init__(
        self,
        grammar: Grammar,
        seed: int,
        tournament_size: int,
        panel: PanelSummary,
        fixed_proposals: Mapping[int, Proposal],
    ) -> None:
        super().__init__(grammar, seed, tournament_size, panel)
        self._fixed_proposals = fixed_proposals

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        return self._sample_parentless(rng)


class BroadExploiter(BroadIsland):
    """Varies an elite, or compares it with its own history or with its group."""

    role = "exploiter"

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        parent = self._select_parent(view, rng)
        edit = rng.choices(list(_EDIT_WEIGHTS), list(_EDIT_WEIGHTS.values()))[0]
        child = _EDITS[edit](parent.formula.unsigned, self._grammar, rng)
        return self._build_proposal(child and self._prior.accept_formula(child), edit, parent)


class BroadConnector(BroadIsland, Connector):
    """Applies one elite's statistic to a distant elite's input. The model spans their sums."""

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        first, second = self._select_distant_pair(view, rng)
        child = exchange_input(first.formula.unsigned, second.formula.unsigned, rng)
        return self._build_proposal(
            child and self._prior.accept_formula(child), "exchange", first, second
        )
