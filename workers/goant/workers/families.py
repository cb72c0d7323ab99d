"""Islands that each propose one family of formulas. A proposal's `edit` is its family's name."""

from random import Random

from goant.archive.view import Elite, MapView
from goant.formula.operators import OPERATORS
from goant.formula.tree import make_call
from goant.formula.variation import get_subtree, list_paths, replace_subtree
from goant.search.trial import Proposal
from goant.workers.intraday_rules import INTRADAY
from goant.workers.island import Island
from goant.workers.prior import BroadPrior
from goant.workers.prior_rules import FAMILIES

VARIANT = "variant"
_FAMILY_NAMES = frozenset({*FAMILIES, INTRADAY, VARIANT})
_VARIANT_TOURNAMENT_SIZE = 16
_MAX_WINDOW_RATIO = 1.5


def get_arm(proposal: Proposal) -> str:
    """Return the name under which an allocator knows the island that made `proposal`."""
    return proposal.edit if proposal.edit in _FAMILY_NAMES else proposal.origin


class _PriorIsland(Island):
    """Samples the whole prior when its family has no unseen formula left."""

    def __init__(self, prior: BroadPrior, seed: int, family: str) -> None:
        super().__init__(prior.grammar, seed, _VARIANT_TOURNAMENT_SIZE)
        self._prior, self._family = prior, family

    def _sample_parentless(self, rng: Random) -> Proposal:
        return Proposal(self._prior.sample_formula(rng), self.role, self._family)


class FamilyExplorer(_PriorIsland):
    """Samples one family of the broad prior."""

    role = "explorer"

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        return Proposal(self._prior.sample_formula(rng, self._family), self.role, self._family)


class VariantExploiter(_PriorIsland):
    """Rescales one window of a strong signal.

    A variant adds little information and little noise, and raises its parent's weight in a model.

    Attributes:
        leaders: The parents, sampled in proportion to `score`. Without any, parents are the elites
            with a high t-statistic.
    """

    role = "exploiter"
    leaders: tuple[Elite, ...] = ()

    def _select_parent(self, view: MapView, rng: Random) -> Elite:
        if not self.leaders:
            return super()._select_parent(view, rng)
        return rng.choices(self.leaders, [leader.score for leader in self.leaders])[0]

    def _compute_fitness(self, elite: Elite) -> float:
        return elite.metrics.t_stat

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        parent = self._select_parent(view, rng)
        formula = parent.formula.unsigned
        sites = [(path, get_subtree(formula, path)) for path in list_paths(formula)]
        if not (sites := [(p, n) for p, n in sites if n.args and OPERATORS[n.op].windowed]):
            return None
        path, node = rng.choice(sites)
        window = round(node.window * _MAX_WINDOW_RATIO ** rng.uniform(-1, 1))
        if window < OPERATORS[node.op].min_window:
            return None
        variant = make_call(node.op, *node.args, params=(window, *node.params[1:]))
        child = self._prior.accept_formula(replace_subtree(formula, path, variant))
        return self._build_proposal(child, VARIANT, parent)
