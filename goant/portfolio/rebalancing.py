"""One rebalance: from a bar's score and an account to orders. Backtests and `apply` share it."""

from functools import cached_property
from typing import Any

import numpy as np

from goant.errors import SettingsError
from goant.evaluation.costs import build_cost_curve, estimate_liquidity
from goant.evaluation.labels import fill_forward
from goant.evaluation.settings import ScoringSettings
from goant.market.panel import Grid, Panel
from goant.market.rules import compute_lot_sizes
from goant.portfolio.benchmark import BenchmarkWeights, build_benchmark
from goant.portfolio.industries import Industries
from goant.portfolio.optimizer import Optimizer
from goant.portfolio.orders import Account, Allocation, Quotes, round_prices
from goant.portfolio.risk import RiskModel, estimate_risk_model
from goant.portfolio.selection import DEFAULT_BUFFER, compute_top_weights, get_default_top
from goant.portfolio.settings import OPTIMIZER_DEFAULTS, PortfolioSettings


def resolve_rule_defaults[S: PortfolioSettings](settings: S, member_count: float) -> S:
    """Fill in the portfolio rule's defaults that do not vary by date."""
    defaults = OPTIMIZER_DEFAULTS.copy()
    if settings.portfolio == "top-k":
        defaults = {"top": get_default_top(member_count), "buffer": DEFAULT_BUFFER}
    elif not settings.long_short:
        del defaults["max_leverage"]
    missing = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return settings.model_copy(update=missing)


def check_rule(
    panel: Panel,
    settings: PortfolioSettings,
    industries: Industries | None,
    benchmark_weights: BenchmarkWeights | None,
) -> None:
    """Raise `SettingsError` if `settings` do not apply to this market and these inputs."""
    if settings.long_short and not panel.rules.short_sales:
        raise SettingsError(
            f"long_short needs short sales, which the market '{panel.rules.name}' forbids."
        )
    if settings.long_short and benchmark_weights is not None:
        raise SettingsError("long_short is measured against cash, so omit --benchmark-weights.")
    if settings.max_industry_weight is not None and industries is None:
        raise SettingsError(
            "max_industry_weight needs an `industry` or `sector` column, or --industry-column."
        )


class Rebalancer[S: PortfolioSettings]:
    """Applies a portfolio rule at the close of any row from `first_row` on, without later data.

    Its orders are for the next bar, so `scores` (times, symbols) is delayed by `entry_lag` - 1.

    Raises:
        SettingsError: See `check_rule`.
        DataError: If `benchmark_weights` does not cover `first_row`.
    """

    def __init__(
        self,
        panel: Panel,
        scores: Grid,
        scoring: ScoringSettings,
        settings: S,
        first_row: int,
        industries: Industries | None = None,
        benchmark_weights: BenchmarkWeights | None = None,
    ) -> None:
        check_rule(panel, settings, industries, benchmark_weights)
        self.panel, self.scoring, self._industries = panel, scoring, industries
        self.settings = resolve_rule_defaults(settings, panel.members[first_row].sum())
        self.benchmark = build_benchmark(panel, benchmark_weights, first_row, settings.long_short)
        self.liquidity = estimate_liquidity(panel)
        self.scores = np.full(panel.shape, np.nan, np.float32)
        delay = min(scoring.entry_lag - 1, len(scores))
        np.copyto(self.scores[delay:], scores[: len(scores) - delay], where=panel.members[delay:])
        raw_close = panel.fields["close"] / panel.trading.get("adj_factor", np.float32(1))
        self._is_tradable = raw_close > 0
        if "volume" in panel.fields and not panel.intraday:
            self._is_tradable &= panel.fields["volume"] != 0
        self._prices = fill_forward(raw_close)
        self._lots = compute_lot_sizes(panel, np.arange(len(panel.times)))

    @cached_property
    def risk_model(self) -> RiskModel:
        return estimate_risk_model(self.panel, self.scores, self._industries)

    @cached_property
    def optimizer(self) -> Optimizer:
        weights, horizon = self.benchmark.weights, self.scoring.horizon
        return Optimizer(self.panel, self.risk_model, weights, self.settings, horizon)

    def get_quotes(self, row: int) -> Quotes:
        commission, price = self.settings.commission, self._prices[row].astype(float)
        round_prices(price)
        minimum_buy, lot_size = (grid[min(row, len(grid) - 1)] for grid in self._lots)
        return Quotes(
            price,
            self._is_tradable[row],
            minimum_buy,
            lot_size,
            build_cost_curve(self.panel, self.liquidity, row, commission),
            self.panel.rules.commission if commission is None else commission,
            0.0 if commission == 0 else self.panel.rules.minimum_commission,
        )

    def compute_allocation(self, row: int, account: Account, quotes: Quotes) -> Allocation:
        """Return the target weights. An account without equity closes its positions."""
        settings, scores = self.settings, self.scores[row]
        equity = account.compute_equity(quotes.price)
        current = account.shares * quotes.price / max(equity, 1e-9)
        details: list[Any] = []
        if equity <= 1e-9:
            weights = np.zeros(len(current))
        elif settings.top and settings.buffer:
            rule = settings.top, settings.buffer
            weights = compute_top_weights(scores, current, quotes.is_tradable, *rule)
        else:
            weights, *details = self.optimizer.compute_weights(row, current, equity, quotes)
        columns = np.flatnonzero((weights != 0) | (account.shares != 0))
        sequence = columns[np.argsort(-scores[columns], kind="stable")]
        return Allocation(weights, weights == current, sequence, *details)
