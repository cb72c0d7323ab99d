"""Gaussian-process regression on syntax vectors, updated incrementally."""

from dataclasses import dataclass

import numpy as np

from goant.archive.pairing import Floats
from goant.methods.surrogate.syntax import DIMENSIONS, Vectors, compute_cosines

_LINEAR_SHARE = 0.3
_NOISE_VARIANCE = 0.15


def _compute_kernel(first: Vectors, second: Vectors) -> Floats:
    """Return a polynomial of the cosines. The cubic term models interactions of features."""
    cosines = compute_cosines(first, second)
    return cosines * (_LINEAR_SHARE + (1 - _LINEAR_SHARE) * cosines * cosines)


@dataclass(frozen=True)
class Posterior:
    weights: Floats  # (queries, training rows)
    variance: Floats  # (queries,), as a fraction of the prior variance

    def predict_mean(self, targets: Floats) -> Floats:
        """`targets` has one row for each training row, and optionally several columns."""
        prior_mean = targets.mean(axis=0)
        return prior_mean + self.weights @ (targets - prior_mean)


class SyntaxRegression:
    def __init__(self) -> None:
        self._vectors: Vectors = np.empty((0, DIMENSIONS), np.float32)
        self._inverse: Floats = np.empty((0, 0))

    def add_vectors(self, vectors: Vectors) -> None:
        """Extend the kernel's inverse by its Schur complement, which is cheaper than a refit."""
        cross_block = _compute_kernel(self._vectors, vectors)
        new_block = _compute_kernel(vectors, vectors) + _NOISE_VARIANCE * np.eye(len(vectors))
        solved = self._inverse @ cross_block
        corner = np.linalg.inv(new_block - cross_block.T @ solved)
        border = solved @ corner
        old_block = self._inverse + border @ solved.T
        self._inverse = np.block([[old_block, -border], [-border.T, corner]])
        self._vectors = np.vstack([self._vectors, vectors])

    def compute_posterior(self, vectors: Vectors) -> Posterior:
        covariances = _compute_kernel(vectors, self._vectors)
        weights = covariances @ self._inverse
        return Posterior(weights, np.maximum(1 - (weights * covariances).sum(axis=1), 0))
