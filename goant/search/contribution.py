"""What each signal adds to a ridge of all the others, measured out of fold.

The days are divided into contiguous folds. In each fold, the signal's residual on the others is
weighted as the remaining folds fit it. The gain is the mean reduction in squared error, whose
expectation is negative for noise.

A child inherits the noise of the folds on which its parent was selected, so selection never sees
the validation folds, and rewards are measured on those alone. Sketches and daily ICs suffice, so
this costs no budget.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.evaluation.moments import DENSE_SHRINKAGE, RISK_AVERSION, Matrix, multiply_exactly
from goant.evaluation.result import SKETCH_MISSING, Evaluation
from goant.search.thinning import TrialArrays, subsample_sketch

MAX_SIGNALS = 500
_FOLD_COUNT = 6
_FACTOR_BLOCK_ROWS = 100
_SELECTION_FOLDS, _VALIDATION_FOLDS = [0, 2, 3, 5], [1, 4]


class Contribution(NamedTuple):
    """A signal's value to the set.

    Attributes:
        selection_gain: The out-of-fold increase in the set's squared IC, on the selection folds.
        validation_gain: That increase on the validation folds, as fitted on the selection folds.
        strength: The absolute IC of its residual on the others, over all folds.
        redundancy: The fraction of its variance that the others explain.
    """

    selection_gain: float
    validation_gain: float
    strength: float
    redundancy: float


class SignalSet:
    """A set of signals by trial number. Beyond `MAX_SIGNALS`, the weakest are dropped.

    Attributes:
        numbers: The signals in the set.
    """

    def __init__(self, threads: int = 1) -> None:
        self.numbers: list[int] = []
        self._threads = threads
        self._ranks, self._risks = _QuantizedMatrix(), _QuantizedMatrix()
        self._products = self._inverse_factor = np.empty((0, 0))
        self._fold_ics = np.empty((0, _FOLD_COUNT))

    def add_signals(
        self, evaluations: Mapping[int, Evaluation | TrialArrays]
    ) -> dict[int, Contribution]:
        """Add at least one admitted signal, and return the contribution of every signal."""
        self._extend_moments(list(evaluations.values()))
        self.numbers += evaluations
        while len(factor := self._inverse_factor) < len(self.numbers):
            stop = len(factor) + _FACTOR_BLOCK_ROWS
            self._inverse_factor = _extend_inverse_factor(factor, self._products[:stop, :stop])
        weights = factor.T @ (factor @ self._fold_ics)
        precisions = np.einsum("ij,ij->j", factor, factor)
        residual_ics = weights / np.sqrt(precisions)[:, None]
        selection_ics = residual_ics[:, _SELECTION_FOLDS]
        gains = (
            _compute_gains(average_other_folds(selection_ics), selection_ics),
            _compute_gains(selection_ics.mean(axis=1)[:, None], residual_ics[:, _VALIDATION_FOLDS]),
        )
        novelty = (1 / precisions - DENSE_SHRINKAGE) / np.maximum(self._products.diagonal(), 1e-9)
        # Rounded, so that the last bits of a matrix product cannot change a search.
        strengths = np.abs(residual_ics.mean(axis=1)).round(8)
        columns = *np.round(gains, 11), strengths, (1 - novelty).clip(0, 1).round(5)
        rows = map(Contribution._make, np.column_stack(columns).tolist())
        contributions = dict(zip(self.numbers, rows, strict=True))
        if len(self.numbers) > MAX_SIGNALS:
            self._retain_rows(np.sort(np.argsort(-strengths, kind="stable")[:MAX_SIGNALS]))
        return contributions

    def get_moments(self) -> tuple[Matrix, Matrix]:
        """Return the ridge's products and the (signals, folds) mean ICs, ordered as `numbers`."""
        return self._products, self._fold_ics

    def _extend_moments(self, evaluations: Sequence[Evaluation | TrialArrays]) -> None:
        """The ridge's penalised moments are the products of the ranks plus those of the risks."""
        sketches = np.array([subsample_sketch(e.sketch) for e in evaluations])
        present = sketches != SKETCH_MISSING
        ics = np.nan_to_num(np.array([e.daily_ic for e in evaluations], np.float32))
        deviations = ics - ics.mean(axis=1, keepdims=True)
        steps = np.maximum(np.abs(deviations).max(axis=1), 1e-9) / 127
        risks = np.rint(deviations / steps[:, None]).astype(np.int8)
        ranks = sketches * present
        squares = np.einsum("ij,ij->i", ranks, ranks, dtype=np.int32)
        rank_scales = np.sqrt(present.mean(axis=1) / np.maximum(squares, 1))
        risk_scales = steps * np.sqrt(RISK_AVERSION / ics.shape[1])
        border = self._ranks.append_rows(ranks, rank_scales, self._threads)
        border += self._risks.append_rows(risks, risk_scales, self._threads)
        self._products = np.block([[self._products, border[:, : len(self.numbers)].T], [border]])
        folds = np.array_split(ics, _FOLD_COUNT, axis=1)
        fold_ics = [fold.sum(axis=1, dtype=float) / max(fold.shape[1], 1) for fold in folds]
        self._fold_ics = np.vstack([self._fold_ics, np.column_stack(fold_ics)])

    def _retain_rows(self, rows: NDArray[np.intp]) -> None:
        self.numbers = [self.numbers[row] for row in rows]
        self._fold_ics, self._products = self._fold_ics[rows], self._products[rows][:, rows]
        self._inverse_factor = np.empty((0, 0))
        self._ranks.retain_rows(rows)
        self._risks.retain_rows(rows)


class _QuantizedMatrix:
    """Rows of bytes, each with a scale."""

    def __init__(self) -> None:
        self._values, self._scales = np.empty((0, 0), np.int8), np.empty(0)

    def append_rows(self, values: NDArray[np.int8], scales: Matrix, threads: int) -> Matrix:
        """Return the new rows' dot products with all rows."""
        self._values = np.vstack([self._values.reshape(-1, values.shape[1]), values])
        self._scales = np.append(self._scales, scales)
        return multiply_exactly(values, self._values, threads) * np.outer(scales, self._scales)

    def retain_rows(self, rows: NDArray[np.intp]) -> None:
        self._values, self._scales = self._values[rows], self._scales[rows]


def _extend_inverse_factor(factor: Matrix, products: Matrix) -> Matrix:
    """Return the inverse Cholesky factor of the penalised `products`, given its leading block."""
    size = len(factor)
    solved = products[size:, :size] @ factor.T
    complement = products[size:, size:] - solved @ solved.T
    complement[np.diag_indices_from(complement)] += DENSE_SHRINKAGE
    corner = np.linalg.inv(np.linalg.cholesky(complement))
    return np.block([[factor, np.zeros(solved.shape).T], [-corner @ solved @ factor, corner]])


def average_other_folds(values: Matrix) -> Matrix:
    """Return, for each column of (signals, folds) `values`, the mean of the other columns."""
    return (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)


def _compute_gains(fitted_ics: Matrix, test_ics: Matrix) -> Matrix:
    return np.mean(fitted_ics * (2 * test_ics - fitted_ics), axis=1)
