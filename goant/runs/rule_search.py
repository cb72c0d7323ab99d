"""The search for a trading rule on one instrument, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from goant.errors import DataError
from goant.market.loading import DataSource, load_market
from goant.rules.evolution import EvolutionResult
from goant.rules.indicators import INDICATOR_FORMULAS
from goant.rules.instrument import build_instrument_panel, find_symbol
from goant.rules.settings import RuleSettings
from goant.rules.study import RuleResult, count_warm_up_bars, find_rule, replay_rule
from goant.search.seal import Seal
from goant.search.verdict import FAMILY_WISE_LEVEL


@dataclass(frozen=True, eq=False)
class TradingRule:
    """An evolved rule with its results. `holdout` is None unless the holdout was opened."""

    symbol: str
    settings: RuleSettings
    evolved: EvolutionResult
    development: RuleResult
    holdout: RuleResult | None
    simulated: bool
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<TradingRule for {self.symbol}: {self.formula}>"

    @property
    def formula(self) -> str:
        """1 or more buys, and 0 or less sells. It names indicators and calendar fields."""
        return self.evolved.rule.text

    @property
    def indicators(self) -> dict[str, str]:
        """The formula of each indicator that the rule names."""
        return {
            name: INDICATOR_FORMULAS[name]
            for name in self.evolved.rule.fields
            if name in INDICATOR_FORMULAS
        }

    @property
    def verdict(self) -> str:
        if self.holdout is None:
            return "The rule is untested: --holdout trades it on the holdout, and logs the opening."
        rule, passive = self.holdout.rule, self.holdout.buy_and_hold
        if rule.total_return == passive.total_return:
            return "On the holdout the rule matched buy-and-hold."
        outcome = "beat" if rule.total_return > passive.total_return else "lost to"
        p_value = self.holdout.timing_p_value
        timing = "was better than" if p_value <= FAMILY_WISE_LEVEL else "is indistinguishable from"
        return (
            f"On the holdout the rule {outcome} buy-and-hold, {rule.total_return:+.1%} against "
            f"{passive.total_return:+.1%}. Its timing {timing} luck (p = {p_value:.2g})."
        )

    @property
    def table(self) -> pd.DataFrame:
        """One row for the rule and one for buy-and-hold, in each window."""
        return pd.DataFrame(
            {"window": window, "account": account, **getattr(result, account).model_dump()}
            for window, result in self._results.items()
            for account in ("rule", "buy_and_hold")
        )

    @property
    def bars(self) -> pd.DataFrame:
        """Each bar's value, holding and wealth. Wealth starts again from 1 in the holdout."""
        windows = [result.bars.assign(window=name) for name, result in self._results.items()]
        return pd.concat(windows, ignore_index=True)

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant rules --json` prints."""
        windows: dict[str, dict[str, Any]] = {
            name: {
                "window": result.window.model_dump(mode="json"),
                "rule": result.rule.model_dump(),
                "buy_and_hold": result.buy_and_hold.model_dump(),
            }
            for name, result in self._results.items()
        }
        if self.holdout:
            # The development p-value is omitted, since the rule was selected for its timing there.
            windows["holdout"] |= {"timing_p_value": self.holdout.timing_p_value}
        return {
            "symbol": self.symbol,
            "formula": self.formula,
            "indicators": self.indicators,
            "verdict": self.verdict,
            "rules_tried": self.evolved.rule_count,
            "best_fitness": list(self.evolved.best_fitness),
            "holdout": None,
            **windows,
            "simulated": self.simulated,
            "settings": self.settings.model_dump(mode="json"),
        }

    @property
    def _results(self) -> dict[str, RuleResult]:
        holdout = {"holdout": self.holdout} if self.holdout else {}
        return {"development": self.development, **holdout}


def search_rule(
    data: DataSource,
    symbol: str | None,
    settings: RuleSettings,
    *,
    open_holdout: bool,
    runs_directory: Path | None,
    on_progress: Callable[[int, int], None] | None,
) -> TradingRule:
    """Evolve a rule and replay it. See `goant.api.evolve_rule`."""
    market = load_market(data, settings)
    seal = Seal(market, runs_directory)
    seal.check_default_split()
    market.require_valid_window("development")
    panel = market.build_full_panel()
    symbol = find_symbol(panel.symbols, symbol)
    instrument = build_instrument_panel(panel, symbol)
    split = int(np.searchsorted(instrument.times, market.holdout_start))
    if open_holdout and split == len(instrument.times):
        raise DataError(
            f"{symbol} has no bar from {market.holdout_from} on, so it has no holdout. Choose an "
            "earlier --holdout-from."
        )
    development = build_instrument_panel(panel, symbol, split)
    evolution = find_rule(development, settings, on_progress)
    warnings = [*market.warnings, *seal.log_development_overlap("rules")]
    if open_holdout:
        warnings += seal.log_holdout_opening("rules")
        market.require_valid_window("holdout")
    return TradingRule(
        symbol=symbol,
        settings=settings,
        evolved=evolution,
        development=replay_rule(evolution.rule, development, count_warm_up_bars(development)),
        holdout=replay_rule(evolution.rule, instrument, split) if open_holdout else None,
        simulated=instrument.simulated,
        warnings=tuple(warnings),
    )
