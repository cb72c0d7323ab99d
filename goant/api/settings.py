"""The settings classes, choices and argument defaults. Importing it does not import NumPy."""

# ruff: noqa: F401
from typing import get_args

from goant.evaluation.settings import ScoringSettings
from goant.formula.settings import DEFAULT_DIALECT, DialectName
from goant.market.rules_schema import MARKET_NAMES, MarketRules, is_profile_path, parse_market
from goant.market.settings import CommandOption, DataSettings
from goant.models.settings import DEFAULT_COMBINATION, CombinationName
from goant.portfolio.settings import (
    EXPORT_FORMATS,
    ApplySettings,
    BacktestSettings,
    ExportFormat,
    PortfolioSettings,
)
from goant.queen.distil.settings import (
    DEFAULT_RUN_COUNT,
    FIRST_SEED,
    HINDSIGHT,
    MAX_STATE_COUNT,
    TrainingSettings,
)
from goant.rules.settings import RuleSettings
from goant.runs.factor_library.settings import (
    AdoptionSettings,
    FormulaAdoptionSettings,
    MonitorSettings,
)
from goant.search.settings import (
    DEFAULT_ALLOCATOR,
    DEFAULT_METHOD,
    DEFAULT_QUEEN_MODEL,
    LOCAL_QUEEN,
    METHODS,
    METHODS_WITH_ISLANDS,
    MODEL_FREE_ALLOCATORS,
    RunSettings,
    validate_settings,
)
from goant.search.walk_forward_settings import WalkForwardRunSettings, WalkForwardSettings

DIALECTS: tuple[DialectName, ...] = get_args(DialectName)
DEFAULT_REFINE_BUDGET = 200
DEFAULT_REPEATS = 19
MAX_REPEATS = 9999
DEFAULT_SEEDS = "101-105"
DEFAULT_SHEET_COUNT = 300
