"""Admission gates decide whether a score counts, and verification gates whether it is tradable."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from goant.evaluation.residual import ExplainedVariance
from goant.evaluation.result import Metrics
from goant.formula.grammar import MAX_DEPTH, MAX_EXPANDED_NODES, MAX_NODES
from goant.formula.tree import Formula


@dataclass(frozen=True, slots=True)
class Gate[Subject]:
    name: str
    description: str
    predicate: Callable[[Subject], bool]


@dataclass(frozen=True, slots=True)
class Candidate:
    """The input of the admission gates. Coverage counts scorable bars after the warm-up.

    Attributes:
        formula: The formula without its outer sign.
        varies: Whether some bar has distinct values.
        ic_coverage: The fraction of bars with an IC; 0 if too few days have one for a t-statistic.
        value_coverage: The fraction of member cells with a value.
        turnover_margin: `max_turnover` minus the formula's turnover.
        may_be_expansion: Whether the user defines operators, whose expansions may be larger.
    """

    formula: Formula
    varies: bool
    ic_coverage: float
    value_coverage: float
    explained: ExplainedVariance
    turnover_margin: float = 0.0
    may_be_expansion: bool = False

    @property
    def is_within_size_limits(self) -> bool:
        if self.may_be_expansion:
            return self.formula.size <= MAX_EXPANDED_NODES
        return self.formula.depth <= MAX_DEPTH and self.formula.size <= MAX_NODES


ADMISSION_GATES: tuple[Gate[Candidate], ...] = (
    Gate(
        "depth",
        f"at most {MAX_DEPTH} operators deep and {MAX_NODES} nodes, excluding its sign",
        lambda c: c.is_within_size_limits,
    ),
    Gate(
        "explained",
        "the library explains under half of it, and all exposures together under 90%",
        lambda c: c.explained.by_library < 0.5 and c.explained.total < 0.9,
    ),
    Gate("constant", "distinct values on some date", lambda c: c.varies),
    Gate("dates", "an IC on 80% of dates after its warm-up", lambda c: c.ic_coverage >= 0.8),
    Gate("coverage", "a value on 60% of member cells", lambda c: c.value_coverage >= 0.6),
    Gate("turnover", "turnover within `max_turnover`", lambda c: c.turnover_margin >= 0),
)

VERIFICATION_GATES: tuple[Gate[Metrics], ...] = (
    Gate("rank_ic", "rank IC of at least 0.01", lambda m: m.rank_ic >= 0.01),
    Gate("t_stat", "t of at least 2", lambda m: m.t_stat >= 2),
    Gate("months", "a positive IC in 52% of months", lambda m: m.positive_months >= 0.52),
    Gate("days", "a positive IC on 60% of days", lambda m: m.positive_days >= 0.6),
    Gate(
        "stability",
        "the ICs of the window's two halves are within 0.02",
        lambda m: abs(m.early_ic - m.late_ic) <= 0.02,
    ),
    Gate("spread", "a mean traded spread of at most 25 bp", lambda m: m.spread_bp <= 25),
    Gate("net_return", "a positive return after costs", lambda m: m.net_return > 0),
    Gate(
        "net_to_gross",
        "costs leave the return's sign unchanged",
        lambda m: m.net_return * m.gross_return > 0,
    ),
    Gate("drawdown", "a net drawdown above -50%", lambda m: m.net_drawdown > -0.5),
)

GATE_DESCRIPTIONS = {gate.name: gate.description for gate in ADMISSION_GATES + VERIFICATION_GATES}


def list_failed_gates[Subject](gates: Iterable[Gate[Subject]], subject: Subject) -> tuple[str, ...]:
    return tuple(gate.name for gate in gates if not gate.predicate(subject))
