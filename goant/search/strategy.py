"""The interface of a search method, and its inputs.

A strategy never holds data or the evaluator. It is a pure function of its context and of the
trials passed to `tell`, so a run can be resumed by replay.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, NamedTuple, Protocol

from pydantic import JsonValue

from goant.evaluation.result import Calibration
from goant.formula.definitions import parse_definitions
from goant.formula.grammar import Grammar
from goant.formula.vocabulary import Vocabulary
from goant.market.panel import Panel
from goant.search.records import CellRecord
from goant.search.settings import INDUSTRY_COLUMNS, MethodOptions, RunSettings
from goant.search.trial import Proposal, Trial

Decision = dict[str, JsonValue]


def create_random_stream(seed: int, purpose: str, number: int) -> Random:
    """Create a generator that depends only on the three arguments."""
    return Random(f"{seed}/{purpose}/{number}")


def create_grammar(vocabulary: Vocabulary, settings: RunSettings) -> Grammar:
    """Create the grammar of a search with `settings`."""
    macros = parse_definitions(settings.operators)
    return Grammar(vocabulary, unit_invariant=settings.unit_invariant, macros=macros)


class Host(Protocol):
    """Constructs a named component of a strategy, in this process or as an actor.

    Only methods may be called on the result, and their arguments and results must be picklable.
    """

    def __call__[T](self, name: str, component: Callable[..., T], /, *args: Any) -> T: ...


def host_locally[T](name: str, component: Callable[..., T], /, *args: Any) -> T:
    return component(*args)


class DecisionLog(Protocol):
    """Stores non-deterministic decisions, such as a model's, for replay."""

    def get_decision(self, round_number: int) -> Decision | None: ...

    def record_decision(self, round_number: int, decision: Decision) -> None: ...


class NullDecisionLog:
    """Stores nothing, for a search that is never resumed."""

    def get_decision(self, round_number: int) -> Decision | None:
        return None

    def record_decision(self, round_number: int, decision: Decision) -> None:
        pass


class PanelSummary(NamedTuple):
    """The development window's length, and its industry column if the prior may use one."""

    bar_count: int = 1000
    industry: str | None = None
    intraday_share: float = 0.0


def summarize_panel(panel: Panel, settings: RunSettings) -> PanelSummary:
    names = (name for name in INDUSTRY_COLUMNS if name in panel.groups and settings.use_industry)
    return PanelSummary(len(panel.times), next(names, None), settings.intraday_share)


@dataclass(frozen=True)
class SearchContext:
    """Everything that a strategy may depend on."""

    settings: RunSettings
    grammar: Grammar
    calibration: Calibration
    host: Host = host_locally
    decision_log: DecisionLog = field(default_factory=NullDecisionLog)
    panel: PanelSummary = field(default_factory=PanelSummary)

    def create_stream(self, purpose: str, number: int) -> Random:
        return create_random_stream(self.settings.seed, purpose, number)


class Strategy(ABC):
    """The base of each search method, which is constructed as `Method(context, options)`.

    Attributes:
        is_pipelined: Whether each round is asked for before the previous one is told.
    """

    Options: ClassVar[type[MethodOptions]] = MethodOptions
    is_pipelined: ClassVar[bool] = False

    @abstractmethod
    def ask(self, numbers: range) -> Sequence[Proposal]:
        """Return one proposal for each of the round's trial numbers."""

    @abstractmethod
    def tell(self, trials: Sequence[Trial]) -> None:
        """Update the state with one round's trials, which are in trial order."""

    def list_cells(self) -> Sequence[CellRecord]:
        """Return the map's current cells, or none if the method has no map."""
        return ()

    def list_strongest_signals(self) -> Sequence[int]:
        """Return the trials that remain in the method's `SignalSet`, if it has one."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Release threads and connections."""
