"""A factor risk model, estimated point in time: row t uses no data after bar t.

    return = market + style exposures . style returns + industry return + specific return

Each bar's factor returns come from a ridge regression over the previous bar's members. Their
covariance, each industry's variance and each stock's specific variance are exponentially weighted.
Statistical factors (`components`) add the co-movement that the styles leave.

An optimiser seeks out the risks that its model lacks, and a score's stocks move together by more
than their styles explain. So the score itself is one more factor, of a fixed volatility.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.market.panel import Grid, Panel
from goant.portfolio.components import track_components
from goant.portfolio.industries import UNKNOWN_INDUSTRY, Industries
from goant.portfolio.styles import (
    STYLES,
    BarFrequency,
    compute_running_mean,
    compute_style_exposures,
    measure_bar_frequency,
    standardize_rows,
)

FACTORS = ("market", *STYLES)
# The standard deviation, per bar, of the score's correlation with the specific returns.
SCORE_VOLATILITY = 0.07
COMPONENT_COUNT = 5
_COMPONENT_HALF_LIFE_DAYS = 120
_FACTOR_HALF_LIFE_DAYS = 60
_SPECIFIC_HALF_LIFE_DAYS = 40
_SPECIFIC_SHRINKAGE = 0.15
_PRIOR_DAILY_VARIANCE = 0.02**2
_MIN_VARIANCE = 1e-14
# Each penalty counts as this many stocks without the factor's return.
_STYLE_PENALTY, _INDUSTRY_PENALTY = 10.0, 2.0


class RiskModel(NamedTuple):
    """Forecasts for the next bar, and realised factor returns. Variances are per bar.

    Attributes:
        exposures: (`STYLES`, times, symbols). Every stock's market exposure is 1.
        signal: (times, symbols), the standardised score times the specific volatility.
        components: (`COMPONENT_COUNT`, times, symbols), exposures to factors of unit variance.
        loadings: (times, `FACTORS`, `FACTORS`), the Cholesky factor of their covariance.
        factor_returns, industry_returns: (times, `FACTORS`) and (times, industries), earned by
            the previous row's exposures.
    """

    exposures: Grid
    industries: Industries
    signal: Grid
    components: Grid
    loadings: NDArray[np.float64]
    industry_variance: Grid
    specific_variance: Grid
    factor_returns: NDArray[np.float64]
    industry_returns: NDArray[np.float64]
    frequency: BarFrequency


def estimate_risk_model(panel: Panel, scores: Grid, industries: Industries | None) -> RiskModel:
    """Estimate the model on every row of `panel`. `scores` (times, symbols) may have gaps."""
    industries = industries or Industries(np.zeros(panel.shape, np.int32), (UNKNOWN_INDUSTRY,))
    frequency, close = measure_bar_frequency(panel), panel.fields["close"]
    returns = np.full(panel.shape, np.nan, np.float32)
    np.divide(close[1:] - close[:-1], close[:-1], out=returns[1:])
    exposures = compute_style_exposures(panel, returns, frequency)
    bar_count, factor_count, industry_count = len(close), len(FACTORS), len(industries.names)
    factor_returns = np.full((bar_count, factor_count), np.nan)
    industry_returns = np.full((bar_count, industry_count), np.nan)
    mean_squares = np.full((bar_count, 1), np.nan)
    residuals = returns.copy()
    _regress_returns(
        returns,
        panel.members,
        exposures,
        industries.codes,
        (factor_returns, industry_returns, mean_squares),
        np.zeros((factor_count + industry_count, factor_count + 2)),
        np.ones(factor_count + 1),
    )

    def forecast_variance(squares: NDArray, half_life_days: float, prior: Grid | float) -> Grid:
        means = compute_running_mean(squares, half_life_days, frequency)
        np.copyto(means, prior, where=np.isnan(means))
        return means

    prior = (_PRIOR_DAILY_VARIANCE / frequency.per_day[:, None]).astype(np.float32)
    mean_variance = forecast_variance(mean_squares, _SPECIFIC_HALF_LIFE_DAYS, prior) + _MIN_VARIANCE
    specific_variance = forecast_variance(returns, _SPECIFIC_HALF_LIFE_DAYS, mean_variance)
    specific_variance *= 1 - _SPECIFIC_SHRINKAGE
    specific_variance += _SPECIFIC_SHRINKAGE * mean_variance
    industry_variance = forecast_variance(industry_returns**2, _FACTOR_HALF_LIFE_DAYS, 0.0)
    products = (factor_returns[:, :, None] * factor_returns[:, None]).reshape(bar_count, -1)
    covariance = forecast_variance(products, _FACTOR_HALF_LIFE_DAYS, 0.0).astype(float)
    diagonal = covariance[:, :: factor_count + 1]
    diagonal += 1e-3 * diagonal + _MIN_VARIANCE  # keeps a short history positive definite
    residuals -= factor_returns[:, :1]
    residuals[1:] -= np.einsum("ktj,tk->tj", exposures[:, :-1], factor_returns[1:, 1:].astype("f4"))
    components = np.zeros((COMPONENT_COUNT, *panel.shape), np.float32)
    decays = 0.5 ** (1 / (_COMPONENT_HALF_LIFE_DAYS * frequency.per_day))
    track_components(residuals, specific_variance, panel.members, decays, components)
    signal = standardize_rows(np.where(panel.members, scores, np.nan), panel.members, returns)
    signal *= np.sqrt(specific_variance)
    return RiskModel(
        exposures,
        industries,
        signal,
        components,
        np.linalg.cholesky(covariance.reshape(-1, factor_count, factor_count)),
        industry_variance,
        specific_variance,
        np.nan_to_num(factor_returns),
        np.nan_to_num(industry_returns),
        frequency,
    )


@compiled
def _regress_returns(
    returns: Grid,
    members: NDArray[np.bool_],
    exposures: Grid,
    codes: NDArray[np.int32],
    outputs: tuple[NDArray[np.float64], ...],
    sums: NDArray[np.float64],
    observation: NDArray[np.float64],
) -> None:
    """Fill `outputs`, and replace `returns` with the squared specific returns.

    A gap takes the members' mean, so a new stock starts from it. `sums` holds the normal
    equations: a row per factor, then per industry; a column per factor, the return and the count.
    """
    factor_returns, industry_returns, mean_squares = outputs
    size = factor_returns.shape[1]
    for t in range(1, len(returns)):
        sums[:] = 0
        for j in range(returns.shape[1]):
            if members[t - 1, j] and np.isfinite(returns[t, j]):
                for k in range(1, size):
                    observation[k] = exposures[k - 1, t - 1, j]
                observation[size], group = returns[t, j], size + codes[t - 1, j]
                sums[group, size + 1] += 1
                for column in range(size + 1):
                    sums[group, column] += observation[column]
                    for k in range(min(column + 1, size)):
                        sums[k, column] += observation[k] * observation[column]
        count = sums[0, 0]
        if count < 2:
            returns[t] = np.nan
            continue
        for group in range(size, len(sums)):
            # A single industry would only duplicate the market.
            penalty = np.inf if sums[group, size + 1] == count else _INDUSTRY_PENALTY
            sums[group, size + 1] += penalty
            for k in range(size):
                for column in range(k, size + 1):
                    sums[k, column] -= sums[group, k] * sums[group, column] / sums[group, size + 1]
        for k in range(size):
            sums[k, k] += _STYLE_PENALTY * (k > 0)
            for row in range(k + 1, size):
                for column in range(row, size + 1):
                    sums[row, column] -= sums[k, row] * sums[k, column] / sums[k, k]
        for k in range(size - 1, -1, -1):
            for column in range(k + 1, size):
                sums[k, size] -= sums[k, column] * factor_returns[t, column]
            factor_returns[t, k] = sums[k, size] / sums[k, k]
        for group in range(size, len(sums)):
            for k in range(size):
                sums[group, size] -= sums[group, k] * factor_returns[t, k]
            sums[group, size] /= sums[group, size + 1]
            if sums[group, 0]:
                industry_returns[t, group - size] = sums[group, size]
        total = 0.0
        for j in range(returns.shape[1]):
            group = size + codes[t - 1, j]
            residual = returns[t, j] - factor_returns[t, 0] - sums[group, size]
            for k in range(1, size):
                residual -= exposures[k - 1, t - 1, j] * factor_returns[t, k]
            # A fitted residual is too small by the stock's leverage in the regression.
            leverage = 1 / sums[group, size + 1] + size / (count + size + _STYLE_PENALTY)
            returns[t, j] = residual * residual / (1 - leverage * members[t - 1, j])
            if members[t - 1, j] and np.isfinite(residual):
                total += returns[t, j]
        mean_squares[t, 0] = total / count
        for j in range(returns.shape[1]):
            if not np.isfinite(returns[t, j]):
                returns[t, j] = total / count
