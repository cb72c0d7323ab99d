"""How much of a ridge's IC a few signals carry, from the moments of a `SignalSet` alone."""

import numpy as np

from goant.evaluation.moments import DENSE_SHRINKAGE, Matrix
from goant.models.ridge import fit_forward_weights
from goant.search.contribution import average_other_folds

_SPARSE_COUNT = 5


def measure_dense_advantage(products: Matrix, fold_ics: Matrix) -> float:
    """Return the fraction of the ridge's out-of-fold IC that the best few signals lack.

    Args:
        products: (signals, signals), the ridge's moments before shrinkage.
        fold_ics: (signals, folds), the mean IC of each signal in each fold.

    Returns:
        1 if the ridge has no positive IC. The result is negative if the few signals predict better.
    """
    fitted_ics = average_other_folds(fold_ics)
    dense = np.linalg.solve(products + DENSE_SHRINKAGE * np.eye(len(products)), fitted_ics)
    sparse = np.column_stack(
        [fit_forward_weights(products, ics, _SPARSE_COUNT) for ics in fitted_ics.T]
    )

    def compute_ic(weights: Matrix) -> float:
        variances = (weights * (products @ weights)).sum(axis=0)
        return float(np.mean((weights * fold_ics).sum(axis=0) / np.sqrt(variances + 1e-18)))

    dense_ic = compute_ic(dense)
    return 1 - compute_ic(sparse) / dense_ic if dense_ic > 0 else 1.0
