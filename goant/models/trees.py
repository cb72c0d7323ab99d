"""Regression trees on binned features, and their predictions. `boosting` fits them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.evaluation.evaluator import map_in_threads
from goant.search.records import Record

_BLOCK_CELLS = 2048
_TASK_CELLS = 16 * _BLOCK_CELLS


class Tree(Record):
    """Every cell starts in leaf 0. Split k moves some cells of one leaf to the new leaf k + 1.

    Attributes:
        splits: The leaf, the feature, and the highest bin that stays in the leaf.
        values: The prediction of each leaf.
    """

    splits: tuple[tuple[int, int, int], ...]
    values: tuple[float, ...]

    def scale_values(self, scale: float) -> Tree:
        return Tree(splits=self.splits, values=[round(v * scale, 7) for v in self.values])

    def renumber_features(self, new_indices: Sequence[int]) -> Tree:
        splits = [(leaf, new_indices[feature], limit) for leaf, feature, limit in self.splits]
        return Tree(splits=splits, values=self.values)


def predict_trees(
    trees: Sequence[Tree], bins: NDArray[np.uint8], threads: int = 1
) -> NDArray[np.float32]:
    """Return the sum of the trees' predictions for each cell of (features, cells) `bins`."""
    splits = np.array([split for tree in trees for split in tree.splits], np.int64).reshape(-1, 3)
    values = np.array([value for tree in trees for value in tree.values], np.float32)
    starts = np.cumsum([0, *(len(tree.splits) for tree in trees)])
    total = np.zeros(bins.shape[1], np.float32)

    def predict_cells(first: int) -> None:
        _add_leaf_values(total[first : first + _TASK_CELLS], first, bins, splits, values, starts)

    list(map_in_threads(predict_cells, range(0, len(total), _TASK_CELLS), threads))
    return total


@compiled
def _add_leaf_values(
    total: NDArray[np.float32],
    first_cell: int,
    bins: NDArray[np.uint8],
    splits: NDArray[np.int64],
    values: NDArray[np.float32],
    starts: NDArray[np.int64],
) -> None:
    """Apply each split to a whole block of cells, which vectorises, unlike a traversal."""
    leaves = np.empty(_BLOCK_CELLS, np.uint8)
    for offset in range(0, len(total), _BLOCK_CELLS):
        first, block = first_cell + offset, total[offset : offset + _BLOCK_CELLS]
        for tree in range(len(starts) - 1):
            leaves[:] = 0
            for k in range(starts[tree], starts[tree + 1]):
                leaf, limit = np.uint8(splits[k, 0]), np.uint8(splits[k, 2])
                new_leaf, column = np.uint8(k - starts[tree] + 1), bins[splits[k, 1]][first:]
                for i in range(len(block)):
                    leaves[i] = new_leaf if (leaves[i] == leaf) & (column[i] > limit) else leaves[i]
            leaf_values = values[starts[tree] + tree :]
            for i in range(len(block)):
                block[i] += leaf_values[leaves[i]]
