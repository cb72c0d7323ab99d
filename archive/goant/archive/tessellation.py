"""Centroidal Voronoi tessellation by Lloyd's algorithm."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from goant.evaluation.result import DESCRIPTOR_AXES, DESCRIPTOR_LIMIT

type Points = NDArray[np.float64]

_ITERATION_COUNT = 8
_POINTS_PER_SITE = 16
_NORMAL_IQR = 1.349


def relax_centres(centres: Points, points: Points) -> Points:
    """Return `centres`, each repeatedly moved to the mean of the `points` nearest to it."""
    centres = centres.copy()
    for _ in range(_ITERATION_COUNT):
        _, indices = KDTree(centres).query(points)
        sums, counts = np.zeros_like(centres), np.bincount(indices, minlength=len(centres))
        np.add.at(sums, indices, points)
        centres[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    return centres


def generate_sites(count: int) -> Points:
    """Return (count, axes) centres for a normal distribution with median 0 and IQR 1."""
    shape = (count * _POINTS_PER_SITE, len(DESCRIPTOR_AXES))
    points = np.random.default_rng(0).normal(0, 1 / _NORMAL_IQR, shape)
    points = points.clip(-DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT)
    return relax_centres(points[:count], points)
