"""A proposal is a formula to be scored. A trial is a proposal with its evaluation."""

from dataclasses import dataclass

from goant.evaluation.result import Evaluation
from goant.formula.tree import Formula

# The edit that adds two trials' ranks. A blend adds no new signal, so it is never a parent.
BLEND = "blend"


@dataclass(frozen=True, slots=True)
class Proposal:
    """`origin` is its island or method, `edit` its operator, and `parents` are trial numbers."""

    formula: Formula
    origin: str
    edit: str = ""
    parents: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """One unit of budget. Numbers start at 1."""

    number: int
    proposal: Proposal
    evaluation: Evaluation

    @property
    def formula(self) -> Formula:
        """The proposed formula with its better sign."""
        return self.evaluation.formula

    @property
    def origin(self) -> str:
        return self.proposal.origin

    @property
    def score(self) -> float:
        return self.evaluation.metrics.score if self.evaluation.admitted else 0.0
