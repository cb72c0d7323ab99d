"""The Python API. It takes paths or DataFrames, and returns tables as DataFrames."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goant.api import checking as checking
    from goant.api import queen as queen
    from goant.api import types as types
    from goant.api.checking import check as check
    from goant.api.comparing import compare as compare
    from goant.api.demo import run_demo as run_demo
    from goant.api.evaluating import evaluate as evaluate
    from goant.api.libraries import Library as Library
    from goant.api.libraries import monitor as monitor
    from goant.api.mining import mine as mine
    from goant.api.mining import resume as resume
    from goant.api.permutation import luck as luck
    from goant.api.refining import refine as refine
    from goant.api.reporting import report as report
    from goant.api.rules import evolve_rule as evolve_rule
    from goant.api.run import Run as Run
    from goant.api.run import WalkForward as WalkForward
    from goant.api.run import open_run as open_run
    from goant.api.trading import apply as apply
    from goant.api.trading import backtest as backtest
    from goant.api.trading import combine as combine
    from goant.api.trading import export as export
    from goant.api.walking_forward import walk_forward as walk_forward

# Each module is imported on first use, which keeps the start-up time of a command low.
_MODULES = {
    "Library": "libraries",
    "Run": "run",
    "WalkForward": "run",
    "apply": "trading",
    "backtest": "trading",
    "check": "checking",
    "combine": "trading",
    "compare": "comparing",
    "evaluate": "evaluating",
    "evolve_rule": "rules",
    "export": "trading",
    "luck": "permutation",
    "mine": "mining",
    "monitor": "libraries",
    "open_run": "run",
    "refine": "refining",
    "report": "reporting",
    "resume": "mining",
    "run_demo": "demo",
    "walk_forward": "walking_forward",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("checking", "queen", "types"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
