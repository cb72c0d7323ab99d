"""The types, constants and helpers that an interface needs to present the API's results."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goant.compilation import on_compile as on_compile
    from goant.market.intraday.simulator import (
        PLANTED_INTRADAY_FORMULAS as PLANTED_INTRADAY_FORMULAS,
    )
    from goant.market.simulator import PLANTED_FORMULAS as PLANTED_FORMULAS
    from goant.portfolio.performance import COST_COLUMNS as COST_COLUMNS
    from goant.portfolio.results import Backtest as Backtest
    from goant.portfolio.targets import Targets as Targets
    from goant.report.returns import ReturnUnit as ReturnUnit
    from goant.runs.execution import Progress as Progress
    from goant.runs.execution import ProgressCallback as ProgressCallback
    from goant.runs.holdout import Holdout as Holdout
    from goant.search.trial import BLEND as BLEND
    from goant.storage.names import FACTORS_NAME as FACTORS_NAME
    from goant.storage.names import JOURNAL_NAME as JOURNAL_NAME
    from goant.storage.outputs import check_output_path as check_output_path

# Each module is imported on first use, as in `goant.api`.
_MODULES = {
    "on_compile": "goant.compilation",
    "PLANTED_INTRADAY_FORMULAS": "goant.market.intraday.simulator",
    "PLANTED_FORMULAS": "goant.market.simulator",
    "COST_COLUMNS": "goant.portfolio.performance",
    "Backtest": "goant.portfolio.results",
    "Targets": "goant.portfolio.targets",
    "ReturnUnit": "goant.report.returns",
    "Progress": "goant.runs.execution",
    "ProgressCallback": "goant.runs.execution",
    "Holdout": "goant.runs.holdout",
    "BLEND": "goant.search.trial",
    "FACTORS_NAME": "goant.storage.names",
    "JOURNAL_NAME": "goant.storage.names",
    "check_output_path": "goant.storage.outputs",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"{_MODULES[name]}:{name}")
