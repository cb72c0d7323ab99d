"""Proposals that call the user's own operators."""

from collections.abc import Container
from random import Random

from goant.formula.grammar import Grammar
from goant.formula.macro_sampling import MacroSampler
from goant.search.trial import Proposal
from goant.workers.genes import GeneSampler

OPERATOR_SHARE = 0.25
_MAX_ATTEMPTS = 5


class OperatorProposer:
    """Fills `OPERATOR_SHARE` of the slots offered to it, if `grammar` has minable operators."""

    def __init__(self, grammar: Grammar) -> None:
        self._sampler = None
        if grammar.macros:
            self._sampler = MacroSampler(grammar, GeneSampler(grammar).sample_quantity)

    def sample_proposal(self, rng: Random, origin: str, *seen: Container[str]) -> Proposal | None:
        """Return an unseen proposal whose `edit` is the call as a user would write it, or None.

        Without operators it does not advance `rng`.
        """
        if self._sampler is None or rng.random() >= OPERATOR_SHARE:
            return None
        for _ in range(_MAX_ATTEMPTS):
            call = self._sampler.sample_call(rng)
            if call and not any(call.formula.text in texts for texts in seen):
                return Proposal(call.formula, origin, call.text)
        return None
