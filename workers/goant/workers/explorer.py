"""The Explorer island: random trees and large mutations."""

from random import Random

from goant.archive.view import MapView
from goant.formula.variation import hoist_subtree, insert_operator, mutate_subtree
from goant.search.trial import Proposal
from goant.workers.island import Island

_RANDOM_TREE_SHARE = 0.3
_MUTATIONS = (("subtree", mutate_subtree), ("insertion", insert_operator), ("hoist", hoist_subtree))


class Explorer(Island):
    role = "explorer"

    def _sample_proposal(self, view: MapView, rng: Random) -> Proposal | None:
        if rng.random() < _RANDOM_TREE_SHARE:
            return self._sample_parentless(rng)
        parent = self._select_parent(view, rng)
        edit, mutate = rng.choices(_MUTATIONS, weights=(3, 1, 1))[0]
        child = mutate(parent.formula.unsigned, self._grammar, rng)
        return self._build_proposal(child, edit, parent)
