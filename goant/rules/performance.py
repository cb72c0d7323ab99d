"""An account's performance metrics, and a permutation test of its timing."""

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.trading import compute_days_per_year
from goant.portfolio.performance import compute_annual_return, compute_max_drawdown, compute_sharpe
from goant.rules.trading import Account, RuleSimulator
from goant.search.records import Record


class Performance(Record):
    """Compound returns after costs. `costs` is a share of final wealth, `invested` of bars."""

    total_return: float
    annual_return: float
    sharpe: float
    max_drawdown: float
    trades: int
    invested: float
    costs: float


def count_years(times: NDArray[np.datetime64]) -> float:
    """Count calendar years. Trading days would overstate a suspended stock's annual rate."""
    first, last = times[[0, -1]].astype("datetime64[D]").astype(int)
    return int(last - first + 1) / 365.25


def measure_performance(account: Account, times: NDArray[np.datetime64]) -> Performance:
    """Return the metrics of `account`, whose bars are at `times`."""
    days, day_starts = np.unique(times.astype("datetime64[D]"), return_index=True)
    daily_returns = np.expm1(np.add.reduceat(account.net, day_starts))
    return Performance(
        total_return=compute_annual_return(daily_returns),
        annual_return=compute_annual_return(daily_returns, count_years(times)),
        sharpe=compute_sharpe(daily_returns, compute_days_per_year(days)),
        max_drawdown=compute_max_drawdown(np.expm1(account.net)),
        trades=account.purchase_count,
        invested=account.held.mean(),
        costs=-np.expm1(-account.costs.sum()),
    )


def compute_timing_p_value(account: Account, simulator: RuleSimulator) -> float:
    """Return the share of circular shifts of the holdings, including 0, that earn at least as much.

    A shift preserves the time invested and the pattern of trades, and removes only the timing.
    """
    count = len(account.held)
    returns = simulator.bar_returns[-count:] + np.r_[simulator.gap_returns[-count:][1:], 0]
    shifted_returns = np.fft.irfft(np.fft.rfft(returns) * np.fft.rfft(account.held).conj(), count)
    return float(np.mean(shifted_returns >= shifted_returns[0] - 1e-9))
