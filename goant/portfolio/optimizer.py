"""The optimised portfolio: the most expected return after costs, at a tracking-error target.

    alpha = 0.6 * expected_ic * standardised score * specific volatility * sqrt(horizon)

`goant.portfolio.solver` states the problem. Limits that no portfolio can meet are an error. Those
that only the present holdings prevent, such as a suspended stock, are exceeded by the least amount.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.evaluation.execution import BUY, SELL
from goant.market.panel import Grid, Panel
from goant.portfolio import risk
from goant.portfolio.orders import Columns, Quotes, Vector
from goant.portfolio.risk import RiskModel
from goant.portfolio.settings import OPTIMIZER_DEFAULTS, PortfolioSettings
from goant.portfolio.solver import UNBOUNDED, Problem, Solution, solve_problem
from goant.portfolio.styles import STYLES

# A rank IC overstates the returns that a portfolio earns, most of all a long-only one.
_ALPHA_SHRINKAGE = 0.6
# If the target cannot be reached, the risk aversion stops at this multiple of its cost-free value.
_MIN_RISK_AVERSION_RATIO = 0.05
_DEFAULT_ACTIVE_WEIGHT = 0.02
_HARD_STIFFNESS, _SOFT_STIFFNESS = 1e10, 1e6
_VIOLATION_TOLERANCE = 1e-4

# The order of the problem's terms: the budget, the style limits, then the market and styles, the
# components and the score as independent factors.
_STYLE_TERMS = slice(1, 1 + len(STYLES))
_FACTOR_TERMS = slice(_STYLE_TERMS.stop, _STYLE_TERMS.stop + len(risk.FACTORS))
_RISK_TERMS = slice(_FACTOR_TERMS.start, _FACTOR_TERMS.stop + risk.COMPONENT_COUNT + 1)
_TURNOVER_TERM, _GROSS_TERM = _RISK_TERMS.stop, _RISK_TERMS.stop + 1
_INDUSTRY_TERMS = slice(_GROSS_TERM + 1, None)


class Limits(NamedTuple):
    """The settings of the same names, with their defaults on one bar. `inf` means no limit."""

    max_active_weight: float
    max_industry_weight: float
    max_style_exposure: float
    tracking_error: float
    max_weight: float
    max_turnover: float
    max_leverage: float


class OptimalWeights(NamedTuple):
    """See `Allocation`."""

    weights: Vector
    max_weights: Vector
    exceeded_limits: tuple[str, ...]
    tracking_error: float


@dataclass(frozen=True, eq=False)
class Optimizer:
    """Chooses weights on any row of `panel`. `benchmark` has (times, symbols) weights."""

    panel: Panel
    model: RiskModel
    benchmark: Grid
    settings: PortfolioSettings
    horizon: int

    def compute_weights(
        self, row: int, current: Vector, equity: float, quotes: Quotes
    ) -> OptimalWeights:
        """Return the optimum at the close of `row`, from the `current` (symbols,) weights.

        Raises:
            SettingsError: If the limits conflict whatever is held.
        """
        weights, max_weights = current.copy(), np.full(len(current), inf)
        if not self.panel.members[row].any():
            return OptimalWeights(weights, max_weights, (), 0.0)
        limits = self.resolve_limits(row)
        problem, columns, exceeded = self.build_problem(row, current, equity, quotes, limits)
        solution = solve_problem(problem)
        exceeded += _list_exceeded_limits(problem, solution)
        # Without `max_weight`, the benchmark itself meets every limit.
        if exceeded and limits.max_weight < inf:
            self._require_consistent_limits(row, equity, quotes, limits)
        weights[columns] = solution.weights
        # Rounding to lots may cross a default bound, but not one that the user set.
        if (self.settings.max_weight, self.settings.max_active_weight) != (None, None):
            max_weights[columns] = problem.upper
        tracking_error = float(np.sqrt(solution.variance * self.model.frequency.per_year[row]))
        return OptimalWeights(weights, max_weights, exceeded, tracking_error)

    def resolve_limits(self, row: int) -> Limits:
        """Return the limits on `row`. The default bounds are wider in a small universe."""
        width = max(_DEFAULT_ACTIVE_WEIGHT, 2 / np.count_nonzero(self.panel.members[row]))
        defaults = OPTIMIZER_DEFAULTS | {"max_active_weight": width, "max_industry_weight": width}
        values = ((name, getattr(self.settings, name)) for name in Limits._fields)
        return Limits._make(defaults.get(n, inf) if value is None else value for n, value in values)

    def build_problem(
        self, row: int, current: Vector, equity: float, quotes: Quotes, limits: Limits
    ) -> tuple[Problem, Columns, tuple[str, ...]]:
        """Return the problem, its panel columns, and the limits that it had to relax."""
        model, long_short = self.model, self.settings.long_short
        is_eligible = self.panel.members[row] | (self.benchmark[row] > 0)
        columns = np.flatnonzero(is_eligible | (current != 0))
        current, benchmark = current[columns], self.benchmark[row, columns].astype(float)
        benchmark /= benchmark.sum() or 1
        max_weight = np.where(is_eligible[columns], min(limits.max_weight, UNBOUNDED), 0)
        upper = np.minimum(benchmark + limits.max_active_weight, max_weight)
        lower = np.maximum(benchmark - limits.max_active_weight, -max_weight * long_short)
        if long_short:
            unshortable_floor = np.maximum(lower, np.minimum(current, 0))
            lower = np.where(quotes.costs.is_shortable[columns], lower, unshortable_floor)
        relaxed = ("max_active_weight",) * bool((lower > upper + _VIOLATION_TOLERANCE).any())
        is_tradable = quotes.is_tradable[columns]
        lower = np.where(is_tradable, np.minimum(lower, upper), current)
        upper = np.where(is_tradable, upper, current)

        industries, groups = np.unique(model.industries.codes[row, columns], return_inverse=True)
        styles, signal = model.exposures[:, row].take(columns, axis=1), model.signal[row, columns]
        exposures = np.ones((_RISK_TERMS.stop, len(columns)))
        exposures[_STYLE_TERMS], exposures[-1] = styles, risk.SCORE_VOLATILITY * signal
        exposures[_FACTOR_TERMS] = model.loadings[row].T @ exposures[: _STYLE_TERMS.stop]
        exposures[_FACTOR_TERMS.stop : -1] = model.components[:, row, columns]
        variance, ceiling, stiffness = np.zeros((3, _INDUSTRY_TERMS.start + len(industries)))
        variance[_RISK_TERMS] = 1
        variance[_INDUSTRY_TERMS] = model.industry_variance[row, industries]
        ceiling[:], stiffness[:] = UNBOUNDED, _HARD_STIFFNESS
        ceiling[_STYLE_TERMS] = min(limits.max_style_exposure, UNBOUNDED)
        ceiling[_INDUSTRY_TERMS][industries > 0] = min(limits.max_industry_weight, UNBOUNDED)
        stiffness[_STYLE_TERMS] = stiffness[_INDUSTRY_TERMS] = _SOFT_STIFFNESS
        floor = -ceiling

        # The bounds on names take precedence over the budget, the turnover and the leverage.
        net_weight = 0.0 if long_short else 1.0
        budget = min(max(net_weight, lower.sum()), upper.sum())
        relaxed += ("the full investment",) * bool(abs(budget - net_weight) > _VIOLATION_TOLERANCE)
        floor[0] = ceiling[0] = budget - benchmark.sum()
        # Investing new cash is not turnover.
        max_traded = 2 * limits.max_turnover + abs(budget - current.sum()) if current.any() else inf
        for name, term, limit, origin in (
            ("max_turnover", _TURNOVER_TERM, max_traded, current),
            ("max_leverage", _GROSS_TERM, limits.max_leverage if long_short else inf, 0 * current),
        ):
            if limit < inf:
                nearest = origin.clip(lower, upper)
                minimum = np.abs(nearest - origin).sum() + abs(budget - nearest.sum())
                ceiling[term] = max(limit, minimum + 1e-6)
                relaxed += (name,) * bool(minimum > limit + _VIOLATION_TOLERANCE)

        bars_per_year = model.frequency.per_year[row]
        ic = self.settings.expected_ic or OPTIMIZER_DEFAULTS["expected_ic"]
        alpha_scale = _ALPHA_SHRINKAGE * ic * np.sqrt(self.horizon)
        volatility = min(limits.tracking_error, UNBOUNDED) / np.sqrt(bars_per_year)
        cost_free_aversion = alpha_scale * np.sqrt(len(columns)) / min(volatility, 1)
        problem = Problem(
            alpha=alpha_scale * signal.astype(float),
            benchmark=benchmark,
            current=current,
            lower=lower,
            upper=upper,
            buy_cost=quotes.costs.linear[BUY, columns],
            sell_cost=quotes.costs.linear[SELL, columns],
            impact=quotes.costs.impact[columns] * np.sqrt(equity),
            short_cost=quotes.costs.borrow_rate[columns] * (self.horizon / bars_per_year),
            specific_variance=model.specific_variance[row, columns].astype(float),
            exposures=exposures,
            groups=groups,
            term_variance=variance,
            floor=floor,
            ceiling=ceiling,
            stiffness=stiffness,
            risk_aversion=float(_MIN_RISK_AVERSION_RATIO * cost_free_aversion),
            max_variance=float(volatility**2),
        )
        return problem, columns, relaxed

    def _require_consistent_limits(
        self, row: int, equity: float, quotes: Quotes, limits: Limits
    ) -> None:
        """Raise if no portfolio meets `limits`, and name a minimal subset that conflicts."""
        quotes = quotes._replace(is_tradable=np.ones_like(quotes.is_tradable))
        no_holdings = np.zeros(len(quotes.price))

        def has_conflict(candidate: Limits) -> bool:
            problem, _, relaxed = self.build_problem(row, no_holdings, equity, quotes, candidate)
            return bool(relaxed or _list_exceeded_limits(problem, solve_problem(problem)))

        if not has_conflict(limits):
            return
        for name in Limits._fields:
            if has_conflict(candidate := limits._replace(**{name: inf})):
                limits = candidate
        named = [f"{name}={value:.4g}" for name, value in limits._asdict().items() if value < inf]
        raise SettingsError(
            f"No fully invested portfolio of the {self.panel.members[row].sum()} members on "
            f"{pd.Timestamp(self.panel.times[row]).date()} meets {' and '.join(named)}; the "
            f"benchmark's largest weight is {self.benchmark[row].max():.4g}. "
            f"Raise {'one of these limits' if len(named) > 1 else 'this limit'}."
        )


def _list_exceeded_limits(problem: Problem, solution: Solution) -> tuple[str, ...]:
    excess = np.abs(solution.terms) - problem.ceiling
    violations = {
        "max_industry_weight": excess[_INDUSTRY_TERMS].max(),
        "max_style_exposure": excess[_STYLE_TERMS].max(),
        "max_leverage": excess[_GROSS_TERM],
        "tracking_error": solution.variance / problem.max_variance - 1,
    }
    return tuple(name for name, violation in violations.items() if violation > _VIOLATION_TOLERANCE)
