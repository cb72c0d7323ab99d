"""The check for repeated formulas that every method shares. It costs no budget."""

from collections.abc import Callable

from goant.search.trial import Proposal

MAX_SAMPLING_ATTEMPTS = 20


class SeenFormulaSet:
    """The formulas proposed so far, ignoring their sign."""

    def __init__(self) -> None:
        self.texts: set[str] = set()

    def __contains__(self, proposal: Proposal) -> bool:
        return proposal.formula.unsigned.text in self.texts

    def add(self, proposal: Proposal) -> Proposal:
        self.texts.add(proposal.formula.unsigned.text)
        return proposal

    def sample_unseen(
        self, draw: Callable[[], Proposal | None], fallback: Callable[[], Proposal]
    ) -> Proposal:
        """Add and return an unseen proposal, or a repeated one if neither sampler finds any."""
        for sampler in (draw, fallback):
            for _ in range(MAX_SAMPLING_ATTEMPTS):
                proposal = sampler()
                if proposal is not None and proposal not in self:
                    return self.add(proposal)
        return self.add(fallback())
