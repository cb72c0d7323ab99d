"""Ridge weights for ranked factors, from their correlations and daily ICs alone.

Regressing a ranked label on ranked factors needs only C, the factors' correlations, and m, their
mean ICs. An evaluation has already measured both, so a fit reads no market data.

1. Penalise: A = C + shrinkage * I. The default models add the covariance of the daily ICs, which
   discounts the directions whose mean IC is least certain.
2. Select forward: add the factor that raises m' A^-1 m the most, up to the limit.
3. Solve A w = m over the selected factors.
4. For the `ridge` method, regress their daily ICs on the market's states, and solve for those
   slopes in the same way, with more shrinkage. That gives each weight a tilt for each state.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from goant.evaluation.moments import DENSE_SHRINKAGE, RISK_AVERSION, Matrix, Moments

# Not cross-validated: the search has already selected its formulas on every available day.
_SHRINKAGE = 0.2
_TILT_SHRINKAGE = 1.0
_STATE_SHRINKAGE = 0.1
_MIN_RELATIVE_GAIN = 1e-4


def fit_dense_weights(moments: Moments) -> Matrix:
    """Return a weight for every signal."""
    with threadpool_limits(1):
        return _solve_dense_weights(_add_risk(moments), moments)


def fit_sparse_weights(moments: Moments, max_formulas: int) -> Matrix:
    """Return weights, at most `max_formulas` nonzero, that replicate `fit_dense_weights`' score."""
    with threadpool_limits(1):
        products = _add_risk(moments)
        dense_weights = _solve_dense_weights(products, moments)
        return fit_forward_weights(products, products @ dense_weights, max_formulas)


def fit_forward_weights(products: Matrix, targets: Matrix, max_count: int) -> Matrix:
    """Return ridge weights that are zero except for the signals of `select_forward`."""
    selected, weights = select_forward(products, targets, max_count), np.zeros(len(targets))
    submatrix = products[np.ix_(selected, selected)]
    weights[selected] = _solve_ridge(submatrix, _SHRINKAGE, targets[selected])
    return weights


def _solve_dense_weights(products: Matrix, moments: Moments) -> Matrix:
    return _solve_ridge(products, DENSE_SHRINKAGE, _compute_mean_ic(moments))


def _compute_mean_ic(moments: Moments) -> Matrix:
    return moments.daily_ic.sum(axis=0) / max(len(moments.daily_ic), 1)


def _add_risk(moments: Moments) -> Matrix:
    deviations = moments.daily_ic - _compute_mean_ic(moments)
    covariance = deviations.T @ deviations / max(len(deviations), 1)
    return moments.correlations + RISK_AVERSION * covariance


def fit_ridge_weights(moments: Moments, max_formulas: int, states: Matrix) -> Matrix:
    """Return (signals, 1 + states) weights and tilts, with at most `max_formulas` nonzero rows.

    `states` is (days, states), standardized.
    """
    correlations, daily_ic, scored_days = moments
    weights = np.zeros((len(correlations), 1 + states.shape[1]))
    with threadpool_limits(1):  # makes the sums independent of the core count
        if not scored_days.any():
            return weights
        mean_ic, states = daily_ic.mean(axis=0), states[scored_days]
        selected = select_forward(correlations, mean_ic, max_formulas)
        submatrix = correlations[np.ix_(selected, selected)]
        weights[selected, 0] = _solve_ridge(submatrix, _SHRINKAGE, mean_ic[selected])
        covariances = states.T @ (daily_ic - mean_ic)[:, selected] / len(states)
        slopes = _solve_ridge(states.T @ states / len(states), _STATE_SHRINKAGE, covariances)
        weights[selected, 1:] = _solve_ridge(submatrix, _TILT_SHRINKAGE, slopes.T)
    return weights


def _solve_ridge(products: Matrix, shrinkage: float, targets: Matrix) -> Matrix:
    return np.asarray(np.linalg.solve(products + shrinkage * np.eye(len(products)), targets), float)


def select_forward(correlations: Matrix, mean_ic: Matrix, max_count: int) -> list[int]:
    """Select factors by a pivoted Cholesky factorisation, with one pass over them per step."""
    penalised = correlations + _SHRINKAGE * np.eye(len(correlations))
    residual_ic, variance = mean_ic.copy(), penalised.diagonal().copy()
    cholesky = np.zeros((min(max_count, len(mean_ic)), len(mean_ic)))
    selected: list[int] = []
    total_gain = 0.0
    for step in range(len(cholesky)):
        gains = residual_ic**2 / variance
        best = int(np.argmax(gains))
        if gains[best] <= _MIN_RELATIVE_GAIN * total_gain:
            break
        root = np.sqrt(variance[best])
        cholesky[step] = (penalised[best] - cholesky[:step, best] @ cholesky[:step]) / root
        residual_ic = residual_ic - cholesky[step] * residual_ic[best] / root
        variance -= cholesky[step] ** 2
        variance[best] = np.inf
        total_gain += gains[best]
        selected.append(best)
    return selected
