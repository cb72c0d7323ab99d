"""Evolves a rule on an instrument's development bars, and replays it on any window."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from goant.engine.interpreter import Engine
from goant.errors import DataError
from goant.formula.tree import Formula
from goant.market.panel import Panel
from goant.rules.evolution import EvolutionResult, evolve_population
from goant.rules.genome import GenomeOperators
from goant.rules.indicators import add_indicators, get_indicator_formula, list_available_indicators
from goant.rules.performance import (
    Performance,
    compute_timing_p_value,
    count_years,
    measure_performance,
)
from goant.rules.settings import RuleSettings
from goant.rules.trading import RuleSimulator
from goant.search.context import get_window
from goant.search.records import Window

MIN_BARS = 250


@dataclass(frozen=True, eq=False)
class RuleResult:
    """A rule and buy-and-hold over one window. `bars` has `date`, `value`, `held` and wealth."""

    window: Window
    rule: Performance
    buy_and_hold: Performance
    timing_p_value: float
    bars: pd.DataFrame


def count_warm_up_bars(panel: Panel) -> int:
    """Return the first bar on which an order from every indicator can fill."""
    names = list_available_indicators(panel)
    return 1 + max(get_indicator_formula(name).lookback for name in names)


def find_rule(
    development: Panel,
    settings: RuleSettings,
    on_generation: Callable[[int, int], None] | None = None,
) -> EvolutionResult:
    """Evolve a rule on a one-symbol panel. Raise `DataError` if it has under `MIN_BARS` bars."""
    if len(development.times) < MIN_BARS:
        raise DataError(
            f"A rule needs {MIN_BARS} bars before the holdout, and this symbol has "
            f"{len(development.times)}. Choose another, or a later --holdout-from."
        )
    names, first_row = list_available_indicators(development), count_warm_up_bars(development)
    panel = add_indicators(development, names)
    engine, simulator = Engine(panel, cache_bytes=0), RuleSimulator(panel)
    years = count_years(panel.times[first_row:])

    def compute_return(rule: Formula) -> float:
        return float(simulator.trade_values(engine.values(rule)[:, 0], first_row).net.sum()) / years

    series = {name: panel.fields[name][:, 0] for name in names}
    operators = GenomeOperators(settings.style, series)
    return evolve_population(operators, compute_return, settings, on_generation)


def replay_rule(rule: Formula, panel: Panel, first_row: int) -> RuleResult:
    """Trade `rule` from `first_row` to the end of a one-symbol panel."""
    values = Engine(add_indicators(panel, rule.fields)).values(rule)[:, 0]
    simulator, times = RuleSimulator(panel), panel.times[first_row:]
    account = simulator.trade_values(values, first_row)
    passive = simulator.trade_buy_and_hold(first_row)
    bars = {
        "date": times,
        "value": values[first_row:],
        "held": account.held,
        "rule": np.exp(np.cumsum(account.net)),
        "buy_and_hold": np.exp(np.cumsum(passive.net)),
    }
    return RuleResult(
        window=get_window(panel, first_row),
        rule=measure_performance(account, times),
        buy_and_hold=measure_performance(passive, times),
        timing_p_value=compute_timing_p_value(account, simulator),
        bars=pd.DataFrame(bars),
    )
