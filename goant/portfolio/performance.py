"""The performance metrics of backtests and trading rules. The risk-free rate is 0."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Returns = NDArray[np.float64]

COST_COLUMNS = ("fees", "tax", "spread", "impact", "borrow", "blocked")
_ADDITIVE_COLUMNS = ("turnover", "gross", *COST_COLUMNS, "dividends")


def compute_annual_return(returns: Returns, years: float = 1.0) -> float:
    """Return the compound annual rate of simple `returns` that span `years`."""
    return float(max((1 + returns).prod(), 0.0) ** (1 / years) - 1)


def compute_sharpe(returns: Returns, periods_per_year: float) -> float:
    """Return the annualised mean over the sample standard deviation; 0 if that is 0."""
    std = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / std * np.sqrt(periods_per_year)) if std > 1e-12 else 0.0


def compute_max_drawdown(returns: Returns) -> float:
    """Return the largest relative decline from a peak, as a number of at most 0."""
    wealth = np.append(1.0, (1 + returns).cumprod())
    return float((wealth / np.maximum.accumulate(wealth)).min() - 1)


def compute_metrics(
    daily: Mapping[str, Returns], days_per_year: float, years: float = 1.0
) -> dict[str, float]:
    """Return the totals of the columns of a `Backtest.daily` table, divided over `years`.

    `return` compounds. `gross`, the costs and `net` are sums of daily fractions, so they add up.
    """
    returns, benchmark, excess = daily["return"], daily["benchmark"], daily["excess"]
    benchmark_return = compute_annual_return(benchmark, years)
    return {
        "days": len(returns),
        "return": compute_annual_return(returns, years),
        "benchmark": benchmark_return,
        # Against a price index, benchmark + excess is the portfolio's return less its dividends.
        "excess": compute_annual_return(benchmark + excess, years) - benchmark_return,
        "sharpe": compute_sharpe(returns, days_per_year),
        "information_ratio": compute_sharpe(excess, days_per_year),
        "drawdown": compute_max_drawdown(returns),
        "excess_drawdown": compute_max_drawdown(excess / (1 + benchmark)),
        "invested": float((daily["stocks"] / np.maximum(daily["equity"], 1e-9)).mean()),
        **{name: float(daily[name].sum() / years) for name in _ADDITIVE_COLUMNS},
        "net": float(returns.sum() / years),
    }
