"""Each row's least-squares residual of a signal on groups and exposures, all as normal scores.

Per row, the exposures are scored, demeaned by group and orthonormalised once. The residual of a
complete row is then a demeaning and one projection. Where the signal has gaps, conjugate
gradients impute values with a zero residual, which gives the same fit as dropping those cells.
A member with no exposure takes the middle rank.

Plain ranks are bounded, so their residual would retain a rank correlation of about 0.05 with the
exposure, and part of its IC.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.engine.arrays import Float32s, Float64s, Int32s, Int64s, Mask, Uint32s, as_read_only
from goant.engine.interpreter import Engine
from goant.engine.memory import GridPool
from goant.engine.ranking import rank_rows
from goant.errors import DataError
from goant.evaluation.exposures import Exposures
from goant.formula.tree import Formula
from goant.market.memory import require_memory
from goant.market.panel import Grid

_kernel = partial(compiled, fastmath={"reassoc"})

# An exposure that retains less of its norm is linearly dependent on earlier ones.
_MIN_INDEPENDENT_NORM = 1e-2
# Residuals are rounded to this, so that a fully explained signal ties at exactly 0.
_RESOLUTION = 2.0**-12
_TOLERANCE = 1e-8
_MAX_ITERATIONS = 30
# Loops over a multiple of this have no scalar remainder.
_VECTOR_CELLS = 32
# Below this, a direction lies within the exposures' span, up to their quantisation.
_MIN_CURVATURE = 1e-4
_MAX_EXPOSURES_PER_MEMBER = 0.75
_INT16_MAX = 32767


class ExplainedVariance(NamedTuple):
    """Adjusted R-squared of all exposures, and of the library after neutralising."""

    total: float = 0.0
    by_library: float = 0.0


class _Basis(NamedTuple):
    """Orthonormal exposures. Members are packed by row and, within a row, by group.

    Attributes:
        starts, first_groups: Each row's first member and first group.
        columns, group_starts: Each member's column, and each group's first member.
        vectors: Each row's (exposures, members) in turn, quantised to 16 bits. A signal reads all
            of them, so their order determines its speed.
        scales: (rows, exposures), the quantisation step; 0 for a dependent exposure.
    """

    starts: Int64s
    columns: Uint32s
    group_starts: Int64s
    first_groups: Int64s
    vectors: NDArray[np.int16]
    scales: Float32s


def count_median_members(members: NDArray[np.bool_]) -> float:
    """Return the median over the rows with members. Rows before the intraday data have none."""
    counts = members.sum(axis=1)
    return float(np.median(counts[counts > 0])) if counts.any() else 0.0


class Neutralizer:
    """Removes `exposures` from signals. Raises `DataError` if there are too many of them.

    `median_members` replaces that of the engine's panel, if it is a shard of a larger one.
    """

    def __init__(self, engine: Engine, exposures: Exposures, median_members: float = 0) -> None:
        self._is_identity = not any(exposures)
        if self._is_identity:
            return
        groups, numeric_exposures = exposures.groups, [*exposures.styles, *exposures.library]
        self._members = members = engine.panel.members
        self._pool = GridPool(members.shape)
        # Demeaning handles the finest grouping. Each class of the others is an exposure.
        groupings = sorted(groups, key=lambda codes: -int(codes.max()))
        finest, *coarser = groupings or [np.zeros(1, np.int32)]
        classes = [(codes, code) for codes in coarser for code in np.unique(codes[members])]
        exposure_count = len(numeric_exposures) + len(classes)
        median_members = median_members or count_median_members(members)
        max_count = int(_MAX_EXPOSURES_PER_MEMBER * median_members)
        if exposure_count > max_count:
            raise DataError(
                f"{exposure_count} library factors and exposures would explain almost any signal "
                f"on {median_members:.0f} members. Use at most {max_count}, or a wider --universe."
            )
        basis_bytes = 2 * exposure_count * int(members.sum())
        require_memory(basis_bytes, f"Removing {exposure_count} exposures")
        self._basis = basis = _allocate_basis(members, finest, exposure_count)
        for index, (codes, code) in enumerate(classes):
            _add_exposure(basis, index, (codes == code) / np.float32(2))
        for index, exposure in enumerate(numeric_exposures, len(classes)):
            values = engine.values(exposure) if isinstance(exposure, Formula) else exposure
            _add_exposure(basis, index, self._compute_ranks(values.astype(np.float32, copy=False)))
        self._library_start = exposure_count - len(exposures.library)

    def compute_residual(self, values: Grid) -> tuple[Grid, ExplainedVariance]:
        """Return the residual of (times, symbols) `values`, and the explained variance."""
        if self._is_identity:
            return values, ExplainedVariance()
        residual, variances = self.compute_row_variances(values)
        return residual, summarize_variances(variances)

    def compute_row_variances(self, values: Grid) -> tuple[Grid, Float64s]:
        """Return the residual, and each row's total, neutralised and residual variance."""
        variances = np.zeros((len(values), 3))
        if self._is_identity:
            return values, variances
        grid = self._compute_ranks(values)
        _remove_exposures(self._basis, self._library_start, grid, variances)
        return grid, variances

    def _compute_ranks(self, values: Grid) -> Grid:
        ranks = self._pool.acquire_grid()
        rank_rows(as_read_only(values), self._members, ranks)
        return ranks


def summarize_variances(row_variances: Float64s) -> ExplainedVariance:
    *baselines, residual = row_variances.sum(axis=0).tolist()
    return ExplainedVariance(*(1 - residual / b if b > 0 else 0.0 for b in baselines))


def _allocate_basis(members: Mask, codes: Int32s, exposure_count: int) -> _Basis:
    counts = members.sum(axis=1)
    keys = np.where(members, codes, np.iinfo(np.int32).max)
    is_member = np.arange(members.shape[1]) < counts[:, None]
    columns = np.argsort(keys, axis=1, kind="stable").astype(np.uint32)[is_member]
    keys.sort(axis=1)
    starts_group = np.ones(members.shape, bool)
    starts_group[:, 1:] = keys[:, 1:] != keys[:, :-1]
    starts = np.append(0, np.cumsum(counts))
    group_starts = np.append(np.flatnonzero(starts_group[is_member]), len(columns))
    return _Basis(
        starts,
        columns,
        group_starts,
        np.searchsorted(group_starts, starts),
        np.zeros(exposure_count * len(columns), np.int16),
        np.zeros((len(members), exposure_count), np.float32),
    )


@_kernel
def _pack_normal_scores(basis: _Basis, grid: Grid, row: int, packed: Grid, gaps: Int64s) -> int:
    """Write a row's normal scores to `packed`, with 0 in the gaps. Return the gap count."""
    columns = basis.columns[basis.starts[row] : basis.starts[row + 1]]
    gap_count, rank_sum = 0, 0.0
    for i in range(len(columns)):
        value = packed[i] = grid[row, columns[i]]
        gaps[gap_count] = i
        gap_count += np.isnan(value)
        rank_sum += 0 if np.isnan(value) else value
    mean = np.float32(rank_sum / max(len(columns) - gap_count, 1))
    for i in range(len(columns)):
        centred = np.float32(0) if np.isnan(packed[i]) else np.float32(2) * (packed[i] - mean)
        # Proportional to the normal quantile, within 4% from the 1st to the 99th percentile.
        packed[i] = centred / np.sqrt(np.sqrt(np.float32(1) - np.float32(0.97) * centred * centred))
    return gap_count


@_kernel
def _get_vectors(basis: _Basis, row: int) -> NDArray[np.int16]:
    count, start, stop = basis.scales.shape[1], basis.starts[row], basis.starts[row + 1]
    return basis.vectors[count * start : count * stop].reshape((count, stop - start))


@_kernel
def _compute_dot(a: Grid, b: Grid, count: int) -> np.float32:
    product = np.float32(0)
    for i in range(count):
        product += a[i] * b[i]
    return product


@_kernel
def _subtract_group_means(basis: _Basis, row: int, packed: Grid) -> None:
    start = basis.starts[row]
    for group in range(basis.first_groups[row], basis.first_groups[row + 1]):
        low, high = basis.group_starts[group] - start, basis.group_starts[group + 1] - start
        group_sum = np.float32(0)
        for i in range(np.uint64(low), np.uint64(high)):
            group_sum += packed[i]
        mean = group_sum / np.float32(high - low)
        for i in range(np.uint64(low), np.uint64(high)):
            packed[i] -= mean


@_kernel
def _compute_coefficients(basis: _Basis, row: int, packed: Grid, coefficients: Grid) -> None:
    """Write the coordinates of `packed` on the first `len(coefficients)` exposures."""
    vectors = _get_vectors(basis, row)
    for index in range(len(coefficients)):
        product = np.float32(0)
        for i in range(vectors.shape[1]):
            product += packed[i] * np.float32(vectors[index, i])
        coefficients[index] = product * basis.scales[row, index]


@_kernel
def _subtract_components(basis: _Basis, row: int, packed: Grid, coefficients: Grid) -> None:
    vectors = _get_vectors(basis, row)
    for index in range(len(coefficients)):
        weight = coefficients[index] * basis.scales[row, index]
        for i in range(vectors.shape[1]):
            packed[i] -= weight * np.float32(vectors[index, i])


@_kernel
def _add_exposure(basis: _Basis, index: int, grid: Grid) -> None:
    packed, gaps = np.empty(grid.shape[1], np.float32), np.empty(grid.shape[1] + 1, np.int64)
    coefficients = np.empty(index, np.float32)
    for row in range(len(grid)):
        vectors, size = _get_vectors(basis, row), basis.starts[row + 1] - basis.starts[row]
        _pack_normal_scores(basis, grid, row, packed, gaps)
        min_squares = max(_MIN_INDEPENDENT_NORM**2 * _compute_dot(packed, packed, size), 1e-9)
        for _ in range(2):  # The second pass removes the rounding error of the first.
            _subtract_group_means(basis, row, packed)
            _compute_coefficients(basis, row, packed, coefficients)
            _subtract_components(basis, row, packed, coefficients)
        if _compute_dot(packed, packed, size) > min_squares:
            max_magnitude, squares = 0.0, 0.0
            for i in range(size):
                max_magnitude = max(max_magnitude, abs(packed[i]))
            for i in range(size):
                rounded = np.rint(packed[i] * (_INT16_MAX / max_magnitude))
                vectors[index, i] = rounded
                squares += rounded * rounded
            basis.scales[row, index] = 1 / np.sqrt(squares)


@_kernel
def _impute_gaps(basis: _Basis, row: int, packed: Grid, coefficients: Grid, gaps: Int64s) -> None:
    """Add the values with a zero residual to the `gaps` of `packed`, and to its `coefficients`.

    The iterations read the exposures at the gaps only.
    """
    start, gap_count, count = basis.starts[row], len(gaps), len(coefficients)
    vectors, width = _get_vectors(basis, row), -(-count // _VECTOR_CELLS) * _VECTOR_CELLS
    loadings = np.zeros((gap_count, width), np.float32)
    image_coefficients = np.empty(width, np.float32)
    errors, image = np.empty(gap_count, np.float32), np.empty(gap_count, np.float32)
    direction = np.zeros(gap_count, np.float32)
    groups, group = np.empty(gap_count, np.int64), basis.first_groups[row]
    for k in range(gap_count):
        while basis.group_starts[group + 1] <= start + gaps[k]:
            group += 1
        groups[k] = group - basis.first_groups[row]
        for index in range(count):
            loadings[k, index] = vectors[index, gaps[k]] * basis.scales[row, index]
        errors[k] = packed[gaps[k]] - _compute_dot(loadings[k], coefficients, count)
    group_starts, previous_error = basis.group_starts[basis.first_groups[row] :], np.inf
    group_sums = np.empty(groups[-1] + 1, np.float32)
    for _ in range(_MAX_ITERATIONS):
        error = _compute_dot(errors, errors, gap_count)
        if error <= _TOLERANCE:
            break
        image_coefficients.fill(0)
        group_sums.fill(0)
        for k in range(gap_count):
            direction[k] = direction[k] * error / previous_error - errors[k]
            group_sums[groups[k]] += direction[k]
            for index in range(width):
                image_coefficients[index] += direction[k] * loadings[k, index]
        for k in range(gap_count):
            mean = group_sums[groups[k]] / (group_starts[groups[k] + 1] - group_starts[groups[k]])
            image[k] = direction[k] - mean - _compute_dot(loadings[k], image_coefficients, width)
        curvature = _compute_dot(direction, image, gap_count)
        if curvature <= _MIN_CURVATURE * _compute_dot(direction, direction, gap_count):
            break
        step, previous_error = error / curvature, error
        for k in range(gap_count):
            errors[k] += step * image[k]
            packed[gaps[k]] += step * direction[k]
        for index in range(count):
            coefficients[index] += step * image_coefficients[index]


@_kernel
def _fit_residual(
    basis: _Basis, row: int, residual: Grid, coefficients: Grid, gaps: Int64s
) -> float:
    """Remove the first `len(coefficients)` exposures. Return the variance per degree of freedom."""
    size, exposure_count = basis.starts[row + 1] - basis.starts[row], len(coefficients)
    _subtract_group_means(basis, row, residual)
    _compute_coefficients(basis, row, residual, coefficients)
    if len(gaps):
        _impute_gaps(basis, row, residual, coefficients, gaps)
        _subtract_group_means(basis, row, residual)
    _subtract_components(basis, row, residual, coefficients)
    degrees_of_freedom = size - len(gaps) - (basis.first_groups[row + 1] - basis.first_groups[row])
    for index in range(exposure_count):
        degrees_of_freedom -= basis.scales[row, index] > 0
    return _compute_dot(residual, residual, size) / max(degrees_of_freedom, 1)


@_kernel
def _remove_exposures(basis: _Basis, library_start: int, grid: Grid, variances: Float64s) -> None:
    """Replace `grid` by its residual, and fill the rows of `variances` that have values."""
    residual = np.empty(grid.shape[1], np.float32)
    coefficients = np.empty(basis.scales.shape[1], np.float32)
    gaps = np.empty(grid.shape[1] + 1, np.int64)
    for row in range(len(grid)):
        start, size = basis.starts[row], basis.starts[row + 1] - basis.starts[row]
        gap_count = _pack_normal_scores(basis, grid, row, residual, gaps)
        if gap_count == size:
            continue
        variances[row, 0] = _compute_dot(residual, residual, size) / max(size - gap_count - 1, 1)
        variance = _fit_residual(
            basis, row, residual, coefficients[:library_start], gaps[:gap_count]
        )
        variances[row, 1] = variance
        if library_start < basis.scales.shape[1]:
            variance = _fit_residual(basis, row, residual, coefficients, gaps[:gap_count])
        variances[row, 2] = variance
        for i in range(size):
            column = basis.columns[start + i]
            rounded = np.rint(residual[i] * np.float32(1 / _RESOLUTION)) * np.float32(_RESOLUTION)
            grid[row, column] = np.nan if np.isnan(grid[row, column]) else rounded
