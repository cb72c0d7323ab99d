"""`random`: samples from the plain grammar, without learning. The control for other methods."""

from collections.abc import Callable, Sequence
from random import Random

from goant.formula.tree import Formula
from goant.search.novelty import SeenFormulaSet
from goant.search.settings import MethodOptions
from goant.search.strategy import SearchContext, Strategy
from goant.search.trial import Proposal, Trial


class RandomSearch(Strategy):
    """Proposes unseen formulas from `_sample_call`, else `_sample`. A subclass may replace both."""

    def __init__(self, context: SearchContext, options: MethodOptions) -> None:
        self._context = context
        self._sample: Callable[[Random], Formula] = context.grammar.sample
        self._sample_call: Callable[[Random, str, set[str]], Proposal | None] = lambda *_: None
        self._seen = SeenFormulaSet()

    def ask(self, numbers: range) -> list[Proposal]:
        return [self._propose_formula(number) for number in numbers]

    def tell(self, trials: Sequence[Trial]) -> None:
        pass

    def _propose_formula(self, trial_number: int) -> Proposal:
        rng = self._context.create_stream("random", trial_number)
        if proposal := self._sample_call(rng, "random", self._seen.texts):
            return self._seen.add(proposal)

        def sample_proposal() -> Proposal:
            return Proposal(self._sample(rng), "random", "fresh")

        return self._seen.sample_unseen(sample_proposal, sample_proposal)
