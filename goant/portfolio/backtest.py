"""Backtests a score as a portfolio under a market's rules.

Every phase buys on the first bar, and then rebalances on its own bars. Its target weights also run
without frictions and at each fund size. `gross` is the frictionless return. `blocked` is gross
minus costs minus net: the effect of orders that were refused, partly filled, delayed or rounded.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import SettingsError
from goant.evaluation.costs import get_capital
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.trading import compute_days_per_year
from goant.market.panel import Grid, Panel
from goant.portfolio.attribution import (
    SOURCES,
    Attribution,
    attribute_returns,
    build_attribution_tables,
    compute_risk_shares,
)
from goant.portfolio.bars import build_backtest_inputs, remove_frictions
from goant.portfolio.benchmark import (
    BenchmarkWeights,
    Index,
    align_index_returns,
    compute_bar_returns,
)
from goant.portfolio.diagnostics import compute_quantile_metrics, compute_quantile_returns
from goant.portfolio.industries import Industries
from goant.portfolio.notes import list_backtest_notes
from goant.portfolio.orders import round_prices
from goant.portfolio.performance import COST_COLUMNS, compute_metrics
from goant.portfolio.rebalancing import Rebalancer
from goant.portfolio.results import Backtest
from goant.portfolio.settings import BacktestSettings
from goant.portfolio.simulation import Ledger, PhaseLedgers, run_schedule

_FUND_MULTIPLES = (0.1, 1, 10, 100, 1000)
_CAPACITY_METRICS = ("return", "excess", "sharpe", "invested", "impact", "blocked")
# The default takes evenly spaced phases if all of them would exceed one of these counts.
_MAX_DEFAULT_PHASES, _MAX_DEFAULT_REBALANCES = 30, 5_000

type Daily = dict[str, NDArray]


class _Phase(NamedTuple):
    ledger: Ledger
    daily: Daily
    daily_by_size: dict[float, Daily]
    attribution: Attribution
    exceeded_limits: Counter[str]


def backtest_scores(
    panel: Panel,
    scores: Grid,
    scoring: ScoringSettings,
    settings: BacktestSettings,
    *,
    first_row: int = 0,
    benchmark: Index | None = None,
    benchmark_weights: BenchmarkWeights | None = None,
    industries: Industries | None = None,
) -> Backtest:
    """Trade the (times, symbols) `scores` from `first_row` to the end of the panel.

    The earlier rows give the risk model and the costs their history.

    Args:
        benchmark: The index of `excess`. Default: the return of `benchmark_weights`.
        benchmark_weights: What risk is measured against. Default: the equal-weight universe.

    Raises:
        SettingsError: If the window has fewer than 3 days or at most `entry_lag` bars, or if the
            limits conflict.
        DataError: If a benchmark does not cover the window.
    """
    times = panel.times[first_row:]
    if len(times) <= scoring.entry_lag or len(np.unique(times.astype("M8[D]"))) < 3:
        raise SettingsError(
            f"A backtest needs at least 3 days after the formulas' warm-up, and more bars than "
            f"entry_lag={scoring.entry_lag}; got {len(np.unique(times.astype('M8[D]')))} days and "
            f"{len(times)} bars."
        )
    settings = _resolve_defaults(settings, panel, scoring, len(times))
    rebalancer = Rebalancer(
        panel, scores, scoring, settings, first_row, industries, benchmark_weights
    )
    simulator = _Simulator(rebalancer, first_row, benchmark)
    interval, phase_count = settings.rebalance or 1, settings.phases or 1
    offsets = (np.arange(phase_count) * min(interval, len(times) - 1) // phase_count).tolist()
    phases = [simulator.run_phase(offset) for offset in offsets]

    dates, days_per_year = simulator.dates, simulator.days_per_year
    year_count = max(len(dates) / days_per_year, 1.0)  # Less than a year is not annualised.

    def measure_phase(phase: _Phase, days: NDArray | slice, years: float) -> dict[str, float]:
        daily = {name: column[days] for name, column in phase.daily.items()}
        sources = phase.attribution.returns[days], phase.attribution.variances[days]
        realised, predicted = compute_risk_shares(*sources, days_per_year)
        risks = {"tracking_error": realised.sum(), "predicted_tracking_error": predicted.sum()}
        return compute_metrics(daily, days_per_year, years) | risks

    by_phase = [measure_phase(phase, slice(None), year_count) for phase in phases]
    metrics = _average_metrics(by_phase)
    years = [
        {"year": year} | _average_metrics([measure_phase(p, dates.year == year, 1) for p in phases])
        for year in dates.year.unique().tolist()
    ]
    capacity = []
    for size in settings.fund_sizes or ():
        by_size = [
            compute_metrics(p.daily_by_size[size], days_per_year, year_count) for p in phases
        ]
        capacity.append({"capital": size} | _average_metrics(by_size))
    by_quantile = compute_quantile_returns(panel, scores, scoring, first_row, settings.quantiles)
    periods_per_year = len(by_quantile) / len(dates) * days_per_year
    attribution, by_industry = build_attribution_tables(
        [phase.attribution for phase in phases],
        rebalancer.risk_model.industries.names,
        days_per_year,
        year_count,
    )
    ledger = phases[0].ledger.build_entry_table(times, panel.symbols)
    exceeded_limits = sum((phase.exceeded_limits for phase in phases), Counter[str]())
    resolved = rebalancer.settings.model_copy(
        update={"commission": simulator.conditions.commission}
    )
    return Backtest(
        settings=resolved,
        metrics=metrics,
        annualised=year_count > 1,
        daily=pd.DataFrame({"date": dates} | phases[0].daily),
        years=pd.DataFrame(years),
        ledger=ledger,
        holdings=_build_holdings_table(phases[0].ledger, panel.symbols),
        capacity=pd.DataFrame(capacity, columns=["capital", *_CAPACITY_METRICS]),
        quantiles=compute_quantile_metrics(by_quantile, periods_per_year, year_count),
        phases=pd.DataFrame({"phase": n} | row for n, row in zip(offsets, by_phase, strict=True)),
        phase_excess=pd.DataFrame(
            {"date": dates}
            | {str(n): p.daily["excess"] for n, p in zip(offsets, phases, strict=True)}
        ),
        attribution=attribution,
        industries=by_industry,
        benchmark=benchmark.name if benchmark else rebalancer.benchmark.name,
        excludes_dividends=simulator.excludes_dividends,
        notes=list_backtest_notes(rebalancer, benchmark, ledger, metrics, exceeded_limits),
    )


def _resolve_defaults(
    settings: BacktestSettings, panel: Panel, scoring: ScoringSettings, bar_count: int
) -> BacktestSettings:
    capital = settings.capital or get_capital(panel, scoring)
    interval = settings.rebalance or scoring.horizon
    affordable_phases = min(_MAX_DEFAULT_REBALANCES * interval // bar_count, _MAX_DEFAULT_PHASES)
    default_sizes = tuple(capital * multiple for multiple in _FUND_MULTIPLES)
    resolved = {
        "capital": capital,
        "rebalance": interval,
        "phases": min(settings.phases or max(affordable_phases, 1), interval, bar_count - 1),
        "fund_sizes": default_sizes if settings.fund_sizes is None else settings.fund_sizes,
    }
    return settings.model_copy(update=resolved)


class _Simulator:
    """Holds what the phases share. The rebalancer's settings have their defaults resolved."""

    def __init__(
        self,
        rebalancer: Rebalancer[BacktestSettings],
        first_row: int,
        index: Index | None,
    ) -> None:
        panel, rows = rebalancer.panel, slice(first_row, None)
        self._rebalancer, self._first_row = rebalancer, first_row
        self._bars, self.conditions = build_backtest_inputs(
            panel, rebalancer.liquidity, rows, rebalancer.scoring.entry_price, rebalancer.settings
        )
        self._frictionless = remove_frictions(self.conditions)
        days = pd.DatetimeIndex(panel.times[rows]).normalize()
        self.days_per_year = compute_days_per_year(days.unique().to_numpy())
        # Bar 0 has no trade, so its day counts only if it has later bars.
        self._day_starts = 1 + np.unique(days[1:], return_index=True)[1]
        self.dates = days[self._day_starts]
        self._stock_returns = compute_bar_returns(panel, first_row)
        self._weights = rebalancer.benchmark.weights[first_row:-1]
        growth = 1 + np.einsum("tj,tj->t", self._weights, self._stock_returns, dtype=float)
        self._weighted_returns = np.multiply.reduceat(growth, self._day_starts - 1) - 1
        self._benchmark_returns = self._weighted_returns
        if index is not None:
            self._benchmark_returns = align_index_returns(index.levels, days)
        self.excludes_dividends = index is not None and not index.has_dividends

    def run_phase(self, offset: int) -> _Phase:
        rebalancer, bars, conditions = self._rebalancer, self._bars, self.conditions
        settings, first_bar = rebalancer.settings, rebalancer.scoring.entry_lag - 1
        capital = settings.capital or 0
        other_sizes = [size for size in settings.fund_sizes or () if size != capital]
        ledgers = PhaseLedgers(
            Ledger(bars, conditions, capital, with_entries=offset == 0, with_values=True),
            Ledger(bars, self._frictionless, capital),
            [Ledger(bars, conditions, size) for size in other_sizes],
        )
        later_bars = range(first_bar + offset, len(bars.close) - 1, settings.rebalance or 1)
        decision_bars = sorted({first_bar, *later_bars})
        exceeded_limits = run_schedule(rebalancer, ledgers, self._first_row, decision_bars)

        gross = ledgers.frictionless.aggregate_by_day(self._day_starts)["return"]
        daily_by_size = {
            size: self._build_daily(ledger, gross)
            for size, ledger in zip(
                (capital, *other_sizes), (ledgers.traded, *ledgers.resized), strict=True
            )
        }
        daily = daily_by_size[capital]
        attribution = attribute_returns(
            rebalancer.risk_model,
            self._first_row,
            ledgers.traded.pop_weights(first_bar + 1)[:-1] - self._weights,
            self._stock_returns,
            self._day_starts - 1,
            daily["return"] - self._weighted_returns,
        )
        daily |= dict(zip(SOURCES, attribution.returns.T, strict=True))
        variance = attribution.variances.sum(axis=1).clip(min=0)
        frequency, rows = rebalancer.risk_model.frequency, self._first_row + self._day_starts - 1
        days_per_year = frequency.per_year[rows] / frequency.per_day[rows]
        daily["predicted_tracking_error"] = np.sqrt(variance * days_per_year)
        return _Phase(ledgers.traded, daily, daily_by_size, attribution, exceeded_limits)

    def _build_daily(self, ledger: Ledger, gross: NDArray) -> Daily:
        daily = ledger.aggregate_by_day(self._day_starts)
        daily["blocked"] = gross - sum(daily[cost] for cost in COST_COLUMNS[:-1]) - daily["return"]
        comparable = daily["return"] - self.excludes_dividends * daily["dividends"]
        benchmark = self._benchmark_returns
        return daily | {"gross": gross, "benchmark": benchmark, "excess": comparable - benchmark}


def _average_metrics(records: list[dict[str, float]]) -> dict[str, float]:
    means = {name: float(sum(row[name] for row in records) / len(records)) for name in records[0]}
    return means | {"days": records[0]["days"]}


def _build_holdings_table(ledger: Ledger, symbols: tuple[str, ...]) -> pd.DataFrame:
    state = ledger.state
    prices = state.last_price.copy()
    round_prices(prices)
    table = pd.DataFrame({"symbol": symbols, "shares": state.shares, "price": prices})
    table["weight"] = table["shares"] * table["price"] / max(state.totals[-1, :2].sum(), 1e-9)
    return table[table["shares"] != 0].sort_values("weight", ascending=False, ignore_index=True)
