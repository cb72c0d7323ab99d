"""Where a run's evaluations are computed and its strategy's components are hosted."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Evaluation
from goant.formula.tree import Formula
from goant.search.strategy import host_locally


class ComponentLostError(Exception):
    """A hosted component died and lost its state. The run rebuilds its strategy by replay."""


class Runtime(Protocol):
    def evaluate(self, formulas: Sequence[Formula]) -> Sequence[Evaluation]:
        """Score each formula with its better sign, in order."""

    def host[T](self, name: str, component: Callable[..., T], /, *args: Any) -> T:
        """See `Host`. Hosting a name again replaces its component."""

    def close(self) -> None: ...


class LocalRuntime:
    """Runs in this process, and evaluates a round's formulas on `threads` threads."""

    host = staticmethod(host_locally)

    def __init__(self, evaluator: Evaluator, threads: int) -> None:
        self._evaluator = evaluator
        self._threads = threads

    def evaluate(self, formulas: Sequence[Formula]) -> Sequence[Evaluation]:
        return self._evaluator.evaluate_many(formulas, orient=True, threads=self._threads)

    def close(self) -> None:
        pass
