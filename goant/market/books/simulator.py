"""Simulated order-book snapshots with one known signal, for tests and benchmarks.

Each symbol has a latent price that follows a random walk, and quotes on the adjacent ticks. An
AR(1) imbalance adds depth to one side of the book, and drift in that direction to the price.
"""

import numpy as np
import pandas as pd

from goant.errors import SettingsError
from goant.market.simulator import sample_ar1

PLANTED_BOOK_SIGNAL = "imbalance"

_TICK = 0.01
_STEP_SECONDS = 3
_SESSION_OPENS = (pd.Timedelta(hours=9.5), pd.Timedelta(hours=13))
_STEP_VOLATILITY = 3e-4


def simulate_book(
    *,
    symbols: int = 10,
    days: int = 5,
    minutes: int = 120,
    levels: int = 5,
    seed: int = 0,
    strength: float = 0.05,
    quiet: float = 0.05,
) -> pd.DataFrame:
    """Return snapshots in GoAnt's layout, three seconds apart, sorted by time and symbol.

    Args:
        minutes: The length of each of the two daily sessions, which open at 09:30 and 13:00.
        strength: The drift per step for a unit imbalance, in standard deviations of the return.
        quiet: The share of snapshots omitted, as by a feed when the book is unchanged.

    Raises:
        SettingsError: A count is below 1, `minutes` exceeds 120, or `quiet` is not in [0, 1).
    """
    if min(symbols, days, minutes, levels) < 1 or minutes > 120 or not 0 <= quiet < 1:
        raise SettingsError(
            "symbols, days and levels must be at least 1, minutes from 1 to 120, and quiet in "
            f"[0, 1); got {symbols=}, {days=}, {levels=}, {minutes=}, {quiet=}."
        )
    rng = np.random.default_rng(seed)
    steps = np.arange(1, minutes * 60 // _STEP_SECONDS + 1) * np.timedelta64(_STEP_SECONDS, "s")
    times_of_day = np.concatenate([start.to_timedelta64() + steps for start in _SESSION_OPENS])
    times = (pd.bdate_range("2024-01-02", periods=days).to_numpy()[:, None] + times_of_day).ravel()
    shape = (len(times), symbols)

    imbalance = sample_ar1(rng, shape, 0.98)
    returns = rng.standard_normal(shape)
    returns[1:] += strength * imbalance[:-1]
    log_price = rng.normal(np.log(20), 0.4, symbols) + _STEP_VOLATILITY * returns.cumsum(0)
    ticks = np.exp(log_price) / _TICK
    bid = np.floor(ticks) - (rng.random(shape) < 0.1)
    ask = np.floor(ticks) + 1 + (rng.random(shape) < 0.1)
    last = np.where(rng.random(shape) < 0.5, bid, ask) * _TICK
    is_emitted = rng.random(shape) >= quiet
    volume = 100.0 * rng.poisson(8, shape) * (is_emitted & (rng.random(shape) < 0.8))

    def accumulate_daily(values: np.ndarray) -> np.ndarray:
        return values.reshape(days, -1, symbols).cumsum(axis=1).reshape(shape)

    def sample_sizes(log_bias: np.ndarray) -> np.ndarray:
        return 100 * np.ceil(40 * np.exp(log_bias + 0.5 * rng.standard_normal(shape)))

    grids = {"last": last.round(2), "cum_volume": accumulate_daily(volume)}
    grids["cum_amount"] = accumulate_daily(volume * last).round(2)
    for level in range(levels):
        grids[f"bid_px{level + 1}"] = ((bid - level) * _TICK).round(2)
        grids[f"ask_px{level + 1}"] = ((ask + level) * _TICK).round(2)
        grids[f"bid_sz{level + 1}"] = sample_sizes(0.3 * imbalance)
        grids[f"ask_sz{level + 1}"] = sample_sizes(-0.3 * imbalance)
    step, symbol = np.nonzero(is_emitted)
    codes = pd.Index([f"SIM{number:04d}" for number in range(1, symbols + 1)])
    columns = {name: grid[is_emitted] for name, grid in grids.items()}
    keys = {"time": times[step], "symbol": codes.take(symbol)}
    return pd.DataFrame({**keys, **columns, "simulated": True}, copy=False)
