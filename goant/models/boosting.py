"""Least-squares gradient boosting on binned features, growing the best leaf first.

The split rule is LightGBM's, which a test compares it with. That library spends most of its time
on converting the bins to floats and back. Here a histogram entry is one integer that holds a sum of
residuals above a cell count, so sums are exact and a cell costs one addition per feature.
"""

from collections.abc import Sequence
from itertools import batched, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled, jitable
from goant.evaluation.evaluator import map_in_threads
from goant.models.features import BIN_COUNT
from goant.models.trees import Tree, predict_trees

TREE_COUNT = 120
LEAF_COUNT = 31
LEARNING_RATE = 0.07
MIN_LEAF_CELLS = 150
L1_PENALTY, L2_PENALTY = 30.0, 1000.0
_FEATURES_PER_TREE = 40
_CELL_SHARE = 0.5
_TREES_PER_STEP = 4
_COUNT_BITS = 22
_COUNT_MASK = 2**_COUNT_BITS - 1
_STEPS_PER_UNIT = 2.0**16
_BLOCK_CELLS = 256

type Integers = NDArray[np.int64]
type Bins = NDArray[np.uint8]


class Booster:
    """Trees that fit `target` from the rows `features` of the (features, cells) array `bins`.

    Each tree samples `cell_share` of the cells, and `_FEATURES_PER_TREE` features.

    Attributes:
        trees: The trees that have a split.
        gains: The total split gain of each row of `bins`.
        predictions: The sum of the trees' predictions for each cell.
    """

    def __init__(
        self,
        bins: Bins,
        features: Sequence[int],
        target: NDArray[np.float32],
        seed: int,
        cell_share: float = _CELL_SHARE,
    ) -> None:
        self._bins, self._features, self._target = bins, np.array(features), target
        self._seed, self._cell_share = seed, cell_share
        self.trees: list[Tree] = []
        self.gains, self.predictions = np.zeros(len(bins)), np.zeros_like(target)

    def fit_tree(self, index: int) -> _FittedTree:
        """Fit tree number `index` to the current residuals, without adding it. Thread-safe."""
        rng = np.random.default_rng([self._seed, index])
        width = min(_FEATURES_PER_TREE, len(self._features))
        sampled = np.sort(rng.choice(self._features, width, replace=False))
        cells = np.flatnonzero(rng.random(len(self._target), np.float32) < self._cell_share)
        table = np.empty((len(cells), width), np.uint8)
        _gather_bins(self._bins, sampled, cells, table)
        residuals = (self._target - self.predictions)[cells]
        steps = np.rint(residuals * np.float32(_STEPS_PER_UNIT)).astype(np.int64)
        splits = np.empty((LEAF_COUNT - 1, 3), np.int64)
        gains, values = np.empty(LEAF_COUNT - 1), np.empty(LEAF_COUNT)
        count = _grow_tree(
            table,
            (steps << _COUNT_BITS) + 1,
            splits,
            gains,
            values,
            _allocate_workspace(*table.shape),
        )
        splits[:count, 1] = sampled[splits[:count, 1]]
        values = (LEARNING_RATE * values[: count + 1]).round(7)
        tree = Tree(splits=splits[:count].tolist(), values=values.tolist())
        return _FittedTree(tree, gains[:count], predict_trees([tree], self._bins))

    def add_tree(self, fitted: _FittedTree) -> None:
        if fitted.tree.splits:
            self.trees.append(fitted.tree)
            np.add.at(self.gains, [feature for _, feature, _ in fitted.tree.splits], fitted.gains)
            self.predictions += fitted.predictions


class _FittedTree(NamedTuple):
    tree: Tree
    gains: NDArray[np.float64]
    predictions: NDArray[np.float32]


def fit_boosters(
    boosters: Sequence[Booster], threads: int = 1, trees_per_step: int = _TREES_PER_STEP
) -> None:
    """Add `TREE_COUNT` trees to each booster. `threads` changes no bit of the result.

    The trees of one step fit the same residuals, so that they can be grown in parallel.
    """
    for indices in batched(range(TREE_COUNT), trees_per_step, strict=False):
        jobs = list(product(boosters, indices))
        results = list(map_in_threads(lambda job: job[0].fit_tree(job[1]), jobs, threads))
        for (booster, _), fitted in zip(jobs, results, strict=True):
            booster.add_tree(fitted)


@compiled
def _gather_bins(bins: Bins, features: Integers, cells: Integers, table: Bins) -> None:
    """Write the bins of `cells` to the (cells, features) `table`."""
    for start in range(0, len(cells), _BLOCK_CELLS):
        block, rows = cells[start : start + _BLOCK_CELLS], table[start:]
        for column in range(len(features)):
            source = bins[np.uint64(features[column])]
            for i in range(len(block)):
                rows[i, column] = source[np.uint64(block[i])]


class _Workspace(NamedTuple):
    """The arrays of `_grow_tree`. Numba would compile each kind of allocation separately.

    Attributes:
        order, spare: The cells, grouped by leaf, and a buffer for partitioning them.
        starts, stops: Each leaf's range of `order`.
        best_gains, best_indices: The gain and the histogram index of each leaf's best split.
    """

    order: NDArray[np.uint32]
    spare: NDArray[np.uint32]
    histograms: Integers
    is_useful: NDArray[np.bool_]
    starts: Integers
    stops: Integers
    best_indices: Integers
    best_gains: NDArray[np.float64]


def _allocate_workspace(cell_count: int, feature_count: int) -> _Workspace:
    starts, stops, best_indices = np.zeros((3, LEAF_COUNT), np.int64)
    return _Workspace(
        np.arange(cell_count, dtype=np.uint32),
        np.empty(cell_count + 1, np.uint32),
        np.zeros((LEAF_COUNT, feature_count * BIN_COUNT), np.int64),
        np.ones((LEAF_COUNT, feature_count), np.bool_),
        starts,
        stops,
        best_indices,
        np.zeros(LEAF_COUNT),
    )


@compiled
def _grow_tree(
    table: Bins,
    entries: Integers,
    splits: Integers,
    gains: NDArray[np.float64],
    values: NDArray[np.float64],
    workspace: _Workspace,
) -> int:
    """Fill `splits`, their `gains` and the leaves' `values`, and return the split count."""
    order, spare, histograms, is_useful, starts, stops, best_indices, best_gains = workspace
    leaf = new_leaf = smaller = count = np.int64(0)
    stops[0] = len(order)
    while True:
        _add_entries(table, entries, order[starts[smaller] : stops[smaller]], histograms[smaller])
        for index in range(histograms.shape[1] if count else 0):
            histograms[leaf + new_leaf - smaller, index] -= histograms[smaller, index]
        for child in (leaf, new_leaf):
            split = _find_split(histograms[child], is_useful[child])
            values[child], best_gains[child], best_indices[child] = split
        leaf = np.int64(0)
        for other in range(count + 1):
            leaf = np.int64(other) if best_gains[other] > best_gains[leaf] else leaf
        if count == LEAF_COUNT - 1 or best_gains[leaf] <= 0:
            return int(count)
        column, limit = best_indices[leaf] // BIN_COUNT, best_indices[leaf] % BIN_COUNT
        splits[count, 0], splits[count, 1], splits[count, 2] = leaf, column, limit
        gains[count] = best_gains[leaf]
        new_leaf = count = count + 1
        start, stop = starts[leaf], stops[leaf]
        middle = start + _partition_cells(table, column, limit, order[start:stop], spare)
        stops[leaf], starts[new_leaf], stops[new_leaf] = middle, middle, stop
        for column in range(table.shape[1]):
            is_useful[new_leaf, column] = is_useful[leaf, column]
        # Only the smaller child is summed. The larger one is the parent less the smaller one.
        smaller = leaf if middle - start < stop - middle else new_leaf
        for index in range(histograms.shape[1] if smaller == leaf else 0):
            histograms[new_leaf, index], histograms[leaf, index] = histograms[leaf, index], 0


@jitable()
def _add_entries(
    table: Bins, entries: Integers, cells: NDArray[np.uint32], histogram: Integers
) -> None:
    for cell in cells:
        entry = entries[cell]
        for column in range(table.shape[1]):
            histogram[np.uint64(column * BIN_COUNT + table[cell, column])] += entry


@jitable()
def _partition_cells(
    table: Bins, column: int, limit: int, cells: NDArray[np.uint32], spare: NDArray[np.uint32]
) -> int:
    """Move the cells whose bin is at most `limit` to the front, stably, and return their count."""
    left_count = right_count = np.uint64(0)
    for cell in cells:
        is_left = np.uint64(table[cell, np.uint64(column)] <= limit)
        cells[left_count] = spare[right_count] = cell
        left_count, right_count = left_count + is_left, right_count + np.uint64(1) - is_left
    for i in range(right_count):
        cells[left_count + i] = spare[i]
    return np.int64(left_count)  # type: ignore[return-value]


@jitable()
def _find_split(histogram: Integers, is_useful: NDArray[np.bool_]) -> tuple[float, float, int]:
    """Return a leaf's value, its best gain, and the index of the last bin that stays in it.

    A feature with no gain here is cleared in `is_useful`, and the leaf's descendants skip it.
    """
    total = 0
    for index in range(BIN_COUNT):
        total += histogram[index]
    value, unsplit_gain = _fit_leaf(total)
    best_gain, best_index = 0.0, 0
    for column in range(len(is_useful)):
        first, left, bin_count = column * BIN_COUNT, 0, BIN_COUNT * is_useful[column]
        is_useful[column] = False
        for index in range(first, first + bin_count):
            left += histogram[index]
            if MIN_LEAF_CELLS <= left & _COUNT_MASK <= (total & _COUNT_MASK) - MIN_LEAF_CELLS:
                gain = _fit_leaf(left)[1] + _fit_leaf(total - left)[1] - unsplit_gain
                is_useful[column] |= gain > 0
                if gain > best_gain:
                    best_gain, best_index = gain, index
    return value, best_gain, best_index


@jitable()
def _fit_leaf(entry: int) -> tuple[float, float]:
    """Return the penalised mean residual of a histogram entry, and the loss that it removes."""
    total = (entry >> _COUNT_BITS) / _STEPS_PER_UNIT
    shrunk = np.copysign(max(abs(total) - L1_PENALTY, 0.0), total)
    value = shrunk / ((entry & _COUNT_MASK) + L2_PENALTY)
    return value, value * shrunk
