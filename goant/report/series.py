"""Rounding and aggregation of arrays for compact JSON."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def round_for_json(values: ArrayLike, digits: int = 4) -> Any:
    """Return `values` as a rounded number or nested lists, with None where not finite."""
    array = np.asarray(values, np.float64).round(digits)
    is_finite = np.isfinite(array)
    return (array if is_finite.all() else np.where(is_finite, array, np.array(None))).tolist()


def compute_segment_means(
    values: NDArray[np.floating], start_rows: ArrayLike = (0,)
) -> NDArray[np.float64]:
    """Return the mean, ignoring NaN, of each segment of rows that begins at one of `start_rows`."""
    is_valid, start_rows = ~np.isnan(values), np.asarray(start_rows)
    sums = np.add.reduceat(np.where(is_valid, values, 0), start_rows, dtype=np.float64)
    counts = np.add.reduceat(is_valid, start_rows, dtype=np.int64)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
