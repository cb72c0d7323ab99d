"""Statistical factors: the principal components of what the styles leave, tracked bar by bar.

They capture themes that span industries, and stand in for industries where the data has none.
"""

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.market.panel import Grid

_MAX_DEVIATIONS = 4.0


@compiled
def track_components(
    residuals: Grid,
    variances: Grid,
    members: NDArray[np.bool_],
    decays: NDArray[np.float64],
    loadings: Grid,
) -> None:
    """Fill the (components, times, symbols) `loadings` of factors with unit variance.

    Each bar is one step of subspace iteration on the exponentially weighted correlation matrix.
    A component's variance is measured out of sample, and only its excess over noise counts.
    """
    component_count, bar_count, symbol_count = loadings.shape
    products = np.zeros((component_count, symbol_count))
    axes = np.zeros((component_count, symbol_count))
    scaled, excess = np.zeros(symbol_count), np.zeros(component_count)
    total_weight = 0.0
    for t in range(1, bar_count):
        decay, squares, count = decays[t], 0.0, 0.0
        for j in range(symbol_count):
            value = residuals[t, j] / np.sqrt(variances[t - 1, j])
            is_valid = np.isfinite(value)
            scaled[j] = min(max(value, -_MAX_DEVIATIONS), _MAX_DEVIATIONS) if is_valid else 0.0
            if members[t - 1, j] and is_valid:
                squares, count = squares + scaled[j] ** 2, count + 1
        total_weight = decay * total_weight + 1
        for k in range(component_count):
            projection = 0.0
            for j in range(symbol_count):
                projection += axes[k, j] * scaled[j] * members[t - 1, j]
            if projection:
                excess[k] = decay * excess[k] + projection**2 - squares / count
            else:
                projection = 1.0  # An axis starts from a bar's residuals.
            for j in range(symbol_count):
                products[k, j] = decay * products[k, j] + projection * scaled[j]
                axes[k, j] = products[k, j]
            size = _compute_dot(axes[k], axes[k], members[t])
            for previous in range(k):
                overlap = _compute_dot(axes[k], axes[previous], members[t])
                for j in range(symbol_count):
                    axes[k, j] -= overlap * axes[previous, j]
            remainder = _compute_dot(axes[k], axes[k], members[t])
            scale = 1 / np.sqrt(remainder) if remainder > 1e-6 * size else 0.0
            deviation = np.sqrt(max(excess[k], 0.0) / total_weight)
            for j in range(symbol_count):
                axes[k, j] *= scale
                loadings[k, t, j] = deviation * axes[k, j] * np.sqrt(variances[t, j])


@compiled
def _compute_dot(first: NDArray, second: NDArray, members: NDArray[np.bool_]) -> float:
    total = 0.0
    for j in range(len(members)):
        total += first[j] * second[j] * members[j]
    return total
