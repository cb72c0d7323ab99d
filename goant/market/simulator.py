"""Simulate a daily market with or without planted signals, for the demo and for tests.

1. Sample the price-independent inputs: volatility, shocks, turnover, spreads and suspensions.
2. Iterate over the days. Each planted formula is computed at the close from the observable
   bars, and its rank tilts the next session's return.
3. Sample each bar's range, apply splits, and drop the suspended days.

With no signals, no formula has a true rank IC. Every shock to a log price is symmetric about zero,
volatility and volume depend on a shock's size but never its sign, all stocks share one drift, and
prices are not rounded. Conditional on any history, each of two stocks is therefore equally likely
to outperform the other. Bid-ask bounce is unpredictable too, if trades enter at the next open.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import SettingsError

Array = NDArray[np.floating]

_FIRST_DAY = "2015-01-05"
_INDUSTRIES = (
    "Banks", "Chemicals", "Energy", "Food", "Health",
    "Machinery", "Media", "Property", "Software", "Utilities",
)  # fmt: skip
_DAILY_DRIFT = 2e-4
_OVERNIGHT_VARIANCE_SHARE = 0.2
_SUSPENSIONS_PER_DAY = 1 / 1000
_SPLITS_PER_DAY = 1 / 1500
_IC_PER_TILT = 1.8  # measured: the 5-day rank IC of a signal that never decays
_MAX_LOOKBACK = 21  # of the planted formulas, in bars


class _RecentBars(NamedTuple):
    """The last `_MAX_LOOKBACK` adjusted bars, newest last, NaN where suspended."""

    close: Array
    volume: Array
    turnover: Array


class _Signal(NamedTuple):
    formula: str
    compute: Callable[[_RecentBars], Array]


def _standardize(window: Array) -> Array:
    centred = window - window.mean(axis=0)
    return centred / np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(window) - 1))


_SIGNALS = {
    "reversal": _Signal("-ts_pct(close, 10)", lambda bars: 1 - bars.close[-1] / bars.close[-11]),
    "volume_surge": _Signal(
        "-ts_zscore(volume, 20)", lambda bars: -_standardize(bars.volume[-20:])[-1]
    ),
    "low_volatility": _Signal(
        "-ts_std(returns, 20)", lambda bars: -(bars.close[1:] / bars.close[:-1] - 1).std(axis=0)
    ),
    "price_volume": _Signal(
        "-ts_corr(close, volume, 10)",
        lambda bars: -(_standardize(bars.close[-10:]) * _standardize(bars.volume[-10:])).sum(0),
    ),
    "low_turnover": _Signal(
        "-ts_mean(turnover, 20)", lambda bars: -bars.turnover[-20:].mean(axis=0)
    ),
}

PLANTED_FORMULAS: dict[str, str] = {name: signal.formula for name, signal in _SIGNALS.items()}


@dataclass(frozen=True)
class _Draws:
    """Each array has shape (days, symbols), except `half_spread`, of shape (symbols,)."""

    volatility: Array
    overnight_returns: Array
    session_returns: Array
    turnover: Array
    volume: Array
    half_spread: Array
    is_trading: NDArray[np.bool_]


def simulate_market(
    *,
    symbols: int = 200,
    days: int = 1000,
    seed: int = 0,
    signals: Iterable[str] = tuple(PLANTED_FORMULAS),
    strength: float = 0.03,
) -> pd.DataFrame:
    """Return a long table of raw daily bars, sorted by date and symbol, with `simulated` true.

    Args:
        signals: Keys of `PLANTED_FORMULAS`. With none, no formula predicts the ranks of returns.
        strength: The mean rank IC of each signal against the 5-day label.

    Raises:
        SettingsError: If a signal is unknown or a number is out of range.
    """
    names = sorted(set(signals))
    if unknown := [name for name in names if name not in _SIGNALS]:
        raise SettingsError(f"Unknown signal {unknown[0]!r}. Choose from {', '.join(_SIGNALS)}.")
    if symbols < 1 or days < 1:
        raise SettingsError(f"symbols and days must be at least 1; got {symbols=}, {days=}.")
    if not 0 <= strength <= 0.3:
        raise SettingsError(f"strength must be a rank IC from 0 to 0.3; got {strength=}.")

    rng = np.random.default_rng(seed)
    industry = rng.permutation(symbols) % len(_INDUSTRIES)
    draws = _sample_draws(rng, industry, days)
    opens, closes = _simulate_prices(rng, draws, [_SIGNALS[name] for name in names], strength)
    columns = _build_raw_bars(rng, draws, opens, closes)
    day, symbol = np.nonzero(draws.is_trading)
    codes = pd.Index([f"SIM{number:04d}" for number in range(1, symbols + 1)])
    dates = pd.bdate_range(_FIRST_DAY, periods=days)
    keys = {"date": dates.take(day), "symbol": codes.take(symbol)}
    labels = {"industry": pd.Index(_INDUSTRIES).take(industry[symbol]), "simulated": True}
    return pd.DataFrame(keys | columns | labels, copy=False)


def _sample_normal(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def sample_ar1(rng: np.random.Generator, shape: tuple[int, ...], persistence: float) -> Array:
    """Sample stationary AR(1) series of unit variance along the first axis."""
    series = _sample_normal(rng, shape)
    series[1:] *= (1 - persistence**2) ** 0.5
    for step in range(1, len(series)):
        series[step] += persistence * series[step - 1]
    return series


def _sample_draws(rng: np.random.Generator, industry: NDArray[np.int64], day_count: int) -> _Draws:
    symbol_count = len(industry)
    shape = (day_count, symbol_count)
    market_volatility = np.exp(0.25 * sample_ar1(rng, (day_count, 1), 0.98))
    log_level = 0.25 * _sample_normal(rng, symbol_count) + 0.25 * sample_ar1(rng, shape, 0.96)
    volatility = 0.015 * market_volatility * np.exp(log_level)
    shock_scale = np.exp(0.25 * _sample_normal(rng, shape))  # heavy tails; also scales volume
    beta = 1 + 0.2 * _sample_normal(rng, symbol_count)

    def sample_returns(share: float) -> Array:
        market = 0.009 * _sample_normal(rng, (day_count, 1)) * beta
        sector = 0.005 * _sample_normal(rng, (day_count, len(_INDUSTRIES)))[:, industry]
        specific = volatility * shock_scale * _sample_normal(rng, shape)
        return share**0.5 * (market_volatility * (market + sector) + specific)

    log_turnover = 0.6 * sample_ar1(rng, shape, 0.995) + 0.3 * sample_ar1(rng, shape, 0.7)
    turnover = 1.2 * shock_scale * np.exp(log_turnover)
    size = _sample_normal(rng, symbol_count)
    is_trading = np.ones(shape, dtype=np.bool_)
    for _ in range(rng.poisson(day_count * symbol_count * _SUSPENSIONS_PER_DAY)):
        start = rng.integers(day_count)
        is_trading[start : start + rng.geometric(0.25), rng.integers(symbol_count)] = False
    is_trading[0] = True
    return _Draws(
        volatility=volatility,
        overnight_returns=sample_returns(_OVERNIGHT_VARIANCE_SHARE),
        session_returns=sample_returns(1 - _OVERNIGHT_VARIANCE_SHARE) + _DAILY_DRIFT,
        turnover=turnover,
        volume=np.ceil(turnover / 100 * 6e8 * np.exp(0.8 * size)),
        half_spread=5e-4 * np.exp(0.3 * _sample_normal(rng, symbol_count) - 0.4 * size),
        is_trading=is_trading,
    )


def _simulate_prices(
    rng: np.random.Generator, draws: _Draws, signals: list[_Signal], strength: float
) -> tuple[Array, Array]:
    """Return the adjusted opens and closes. Each is a trade at the bid or at the ask."""
    shape = draws.is_trading.shape
    opens, closes = np.empty(shape), np.empty(shape)
    sides = rng.integers(0, 2, (2, *shape), dtype=np.int8) * 2 - 1
    log_mid = rng.normal(np.log(25), 0.6, shape[1])
    mixer = _SignalMixer(signals, strength)
    tilt: Array = np.zeros(shape[1])
    for day in range(shape[0]):
        log_mid += draws.overnight_returns[day]
        opens[day] = np.exp(log_mid + sides[0, day] * draws.half_spread)
        log_mid += draws.session_returns[day] + tilt * draws.volatility[day]
        closes[day] = np.exp(log_mid + sides[1, day] * draws.half_spread)
        if signals and day + 1 >= _MAX_LOOKBACK:
            window = slice(day + 1 - _MAX_LOOKBACK, day + 1)
            nan_mask = np.where(draws.is_trading[window], np.float32(1), np.float32(np.nan))
            grids = closes[window].astype(np.float32), draws.volume[window], draws.turnover[window]
            tilt = mixer.compute_tilt(_RecentBars(*(grid * nan_mask for grid in grids)))
    return opens, closes


class _SignalMixer:
    """Weights the signals so that each has the same IC.

    A label accumulates five days of tilts, so a signal's IC depends on its decay rate and on the
    tilts of the other signals. `_correlation[i, j]` tracks both effects: it is the correlation of
    signal i with signal j over the following days.
    """

    def __init__(self, signals: list[_Signal], strength: float) -> None:
        self._signals = signals
        self._targets = np.full(len(signals), strength / _IC_PER_TILT)
        self._correlation = np.eye(len(signals))
        self._recent_scores: deque[Array] = deque(maxlen=5)

    def compute_tilt(self, recent: _RecentBars) -> Array:
        """Return each stock's expected return in the next session, in units of its volatility."""
        scores = _standardize_ranks(np.array([signal.compute(recent) for signal in self._signals]))
        self._recent_scores.append(scores)
        correlation = np.mean(self._recent_scores, axis=0) @ scores.T / scores.shape[1]
        ridge = 0.1 * np.eye(len(scores))  # regularises the weights when there are few stocks
        self._correlation += 0.03 * (0.9 * correlation + ridge - self._correlation)
        return np.linalg.solve(self._correlation, self._targets) @ scores


def _standardize_ranks(values: Array) -> Array:
    """Return each row's ranks with mean 0 and variance 1, and 0 where there is no value."""
    is_finite = np.isfinite(values)
    ranks = np.empty(values.shape)
    order = np.where(is_finite, values, np.inf).argsort(axis=1)
    np.put_along_axis(ranks, order, np.arange(values.shape[1]) + 0.5, axis=1)
    counts = np.maximum(is_finite.sum(axis=1, keepdims=True), 1)
    return np.where(is_finite, (ranks / counts - 0.5) * 12**0.5, 0)


def _build_raw_bars(
    rng: np.random.Generator, draws: _Draws, opens: Array, closes: Array
) -> dict[str, Array]:
    rows = draws.is_trading
    factor = np.ones(rows.shape)
    for _ in range(rng.poisson(rows.size * _SPLITS_PER_DAY)):
        day, symbol = rng.integers(rows.shape)
        factor[day:, symbol] *= rng.choice([1.2, 1.5, 2.0])
    factor = factor[rows]
    open_, close = opens[rows] / factor, closes[rows] / factor
    log_return = np.log(close / open_).astype(np.float32)
    variance = (1 - _OVERNIGHT_VARIANCE_SHARE) * draws.volatility[rows] ** 2
    half_spread = np.broadcast_to(draws.half_spread, rows.shape)[rows]

    def sample_overshoot() -> Array:
        """Sample the excursion of a Brownian bridge from open to close beyond its endpoints."""
        depth = rng.standard_exponential(len(log_return), dtype=np.float32)
        excursion = (np.sqrt(log_return**2 + 2 * variance * depth) - np.abs(log_return)) / 2
        return np.exp(excursion + half_spread)

    high = np.maximum(open_, close) * sample_overshoot()
    low = np.minimum(open_, close) / sample_overshoot()
    vwap = (open_ + close) / 4 + (low + (high - low) * rng.uniform(0.2, 0.8, len(log_return))) / 2
    volume = np.rint(draws.volume[rows] * factor)
    prices = {"open": open_, "high": high, "low": low, "close": close}
    trades = {"volume": volume, "amount": vwap * volume}
    turnover = draws.turnover[rows].astype(np.float64)
    return prices | trades | {"turnover": turnover, "adj_factor": factor}
