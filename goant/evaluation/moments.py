"""What a linear model of ranked signals needs, from their evaluations and no market data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.evaluator import map_in_threads
from goant.evaluation.result import SKETCH_MISSING, Evaluation

type Matrix = NDArray[np.float64]

# The default model's ridge adds these multiples of the identity and of the daily ICs' covariance.
DENSE_SHRINKAGE = 0.6
RISK_AVERSION = 40.0
_EXACT_BLOCK = 1024  # float32 holds a sum of this many products of bytes exactly


class Moments(NamedTuple):
    """A missing rank or IC counts as 0.

    Attributes:
        correlations: (signals, signals), the mean products of the standardized ranks.
        daily_ic: (scored days, signals).
        scored_days: (days,), true where some signal has an IC.
    """

    correlations: Matrix
    daily_ic: Matrix
    scored_days: NDArray[np.bool_]


def multiply_exactly(left: NDArray[np.int8], right: NDArray[np.int8], threads: int = 1) -> Matrix:
    """Return `left @ right.T` without rounding, so that no CPU or thread count changes a bit."""

    def multiply_block(start: int) -> NDArray[np.float32]:
        columns = slice(start, start + _EXACT_BLOCK)
        block = left[:, columns].astype(np.float32)
        return block @ (block if right is left else right[:, columns].astype(np.float32)).T

    products = np.zeros((len(left), len(right)))
    for block in map_in_threads(multiply_block, range(0, left.shape[1], _EXACT_BLOCK), threads):
        products += block
    return products


def compute_moments(evaluations: Sequence[Evaluation], threads: int = 1) -> Moments:
    """Return the moments of a nonempty sequence of evaluations on one panel."""
    sketches = np.empty((len(evaluations), len(evaluations[0].sketch)), np.int8)
    coverage = np.empty(len(evaluations))
    for row, evaluation in enumerate(evaluations):
        present = evaluation.sketch != SKETCH_MISSING
        np.multiply(evaluation.sketch, present.view(np.int8), out=sketches[row])
        coverage[row] = np.count_nonzero(present) / len(present)
    products = multiply_exactly(sketches, sketches, threads)
    scale = np.sqrt(coverage / np.maximum(products.diagonal(), 1))

    daily_ic = np.stack([evaluation.daily_ic for evaluation in evaluations], axis=1)
    has_ic = ~np.isnan(daily_ic)
    scored_days = np.asarray(has_ic.any(axis=1))
    # An IC applies only to the stocks with a value, so it is scaled by their share.
    ic_scale: Matrix = np.minimum(coverage / np.maximum(has_ic.mean(axis=0), 1e-9), 1)
    correlations = products * np.outer(scale, scale)
    return Moments(correlations, np.nan_to_num(daily_ic[scored_days]) * ic_scale, scored_days)
