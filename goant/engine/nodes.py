"""Computes a formula's nodes on grids of one shape, with one precompiled kernel per node.

A node's values are a grid that ends at the last row. A delay truncates its operand's grid and
copies no data: the missing leading rows represent NaN.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goant.compilation.batches import KernelBatch
from goant.engine.arrays import Int32s, Mask
from goant.engine.kernels import cross_section, elements, gaps, moments, order
from goant.engine.kernels.lanes import WIDTH
from goant.engine.kernels.tracing import Kernel
from goant.engine.memory import GridPool, SubtreeCache
from goant.engine.ranking import rank_rows
from goant.errors import FormulaError
from goant.formula.frequency import get_kind
from goant.formula.operators import OPERATORS, Kind
from goant.formula.tokens import suggest_name
from goant.formula.tree import FIELD, NUMBER, Formula, get_constant_value
from goant.market.panel import Grid

_KERNELS: dict[str, Kernel] = {
    **elements.KERNELS,
    **moments.KERNELS,
    **order.KERNELS,
    **gaps.KERNELS,
    **cross_section.KERNELS,
    "rank": lambda out, x, members: rank_rows(x, members, out),
    "group_rank": lambda out, x, members, codes, _: rank_rows(x, members, out, codes),
}


class NodeInterpreter(ABC):
    """The evaluation that a panel and a block of intraday bars share. Rows are times in both."""

    # Interpreters of different shapes that share a cache need different key prefixes.
    _cache_namespace = ""

    def __init__(self, pool: GridPool, cache: SubtreeCache) -> None:
        self._pool, self.cache = pool, cache

    @abstractmethod
    def _get_field(self, name: str) -> Grid: ...

    @abstractmethod
    def _get_members(self) -> Mask:
        """Return the members, with one row per cross-section and as many cells as a grid."""

    @abstractmethod
    def _get_group(self, name: str) -> tuple[Int32s, int]:
        """Return the group codes, in the shape of the members, and the number of groups."""

    @abstractmethod
    def _get_reduction(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Grid:
        """Return the grid of a `day_*` node."""

    def _compute_tree(self, formula: Formula) -> Grid:
        return self._pad_grid(self._compute_node(formula, count_uses(formula, Counter()), {}))

    def _compute_node(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Grid:
        """Compute `node`. `shared` holds the grids of subtrees that have remaining `uses`."""
        if node.op == FIELD:
            return self._get_field(str(node.params[0]))
        if node.op == "ts_delay":
            return _delay_grid(self._compute_node(node.args[0], uses, shared), node.window)
        if get_kind(node) is Kind.REDUCER:
            return self._get_reduction(node, uses, shared)
        key = self._cache_namespace + node.text
        grid = shared.pop(node.text) if node.text in shared else self.cache.get_grid(key)
        if grid is None:
            grid = self._apply_operator(node, self._compute_operands(node, uses, shared))
            if _is_cacheable(node):
                # A depth-1 subtree often occurs twice by chance.
                self.cache.offer_grid(key, grid, min_offer_count=3 if node.depth == 1 else 2)
        uses[node.text] -= 1
        if uses[node.text] > 0:
            shared[node.text] = grid
        return grid

    def _compute_operands(
        self, node: Formula, uses: Counter[str], shared: dict[str, Grid]
    ) -> list[Grid | float]:
        is_elementwise = get_kind(node) is Kind.ELEMENT
        if len(node.args) == 1 and not is_elementwise:
            return [self._compute_node(node.args[0], uses, shared)]
        operands: dict[int, Grid | float] = {}
        # Computing the largest operand first minimises the number of live grids.
        for index, arg in sorted(enumerate(node.args), key=lambda item: -item[1].size):
            constant = get_constant_value(arg) if is_elementwise else None
            if constant is None:
                grid = self._compute_node(arg, uses, shared)
                # `where` can be defined on rows that its unselected operand lacks.
                operands[index] = self._pad_grid(grid) if node.op == "where" else grid
            else:
                operands[index] = constant
        return [operands[index] for index in range(len(operands))]

    def _apply_operator(self, node: Formula, operands: list[Any]) -> Grid:
        grid = self._pool.acquire_grid()
        if node.op == NUMBER:
            grid.fill(_round_to_float32(float(node.params[0])))
            return set_read_only(grid)
        kind = OPERATORS[node.op].kind
        if kind is Kind.LAG:
            operands = [operands[0], _delay_grid(operands[0], node.window)]
        row_count = min([len(grid if isinstance(x, float) else x) for x in operands])
        arguments: list[Any] = []
        warm_up_rows = 0
        if kind is Kind.ELEMENT:
            arguments = [float(param) for param in node.params]
        elif kind not in (Kind.LAG, Kind.CROSS_SECTION):
            arguments = [node.window, *map(float, node.params[1:])]
            warm_up_rows = 0 if kind is Kind.GAP_SKIPPING else node.window - 1
        with KernelBatch():
            if nan_row_count := len(grid) - row_count + warm_up_rows:
                elements.FILL_NAN_KERNEL(grid[:nan_row_count])
            if kind is Kind.CROSS_SECTION:
                if operands[0].size:
                    self._apply_cross_section(node, grid[-row_count:], operands[0])
            elif warm_up_rows < row_count:
                inputs = [
                    _make_lanes(x) if isinstance(x, float) else x[-row_count:] for x in operands
                ]
                _KERNELS[node.op](grid[-row_count:], *inputs, *arguments)
        return set_read_only(grid)

    def _apply_cross_section(self, node: Formula, out: Grid, x: Grid) -> None:
        members = self._get_members()
        out, x = (grid.reshape(-1, members.shape[1]) for grid in (out, x))
        arguments: list[Any] = [members[-len(x) :]]
        if node.params:
            codes, count = self._get_group(str(node.params[0]))
            arguments += [codes[-len(x) :], count]
        _KERNELS[node.op](out, x, *arguments)

    def _pad_grid(self, tail: Grid) -> Grid:
        missing_rows = self._pool.shape[0] - len(tail)
        if not missing_rows:
            return tail
        grid = self._pool.acquire_grid()
        grid[:missing_rows], grid[missing_rows:] = np.nan, tail
        return set_read_only(grid)


def count_uses(node: Formula, use_counts: Counter[str]) -> Counter[str]:
    """Count the uses of each subtree, given that a repeated subtree is computed once."""
    use_counts[node.text] = use_count = use_counts.get(node.text, 0) + 1
    if use_count == 1 or node.op == "ts_delay":
        for arg in node.args:
            count_uses(arg, use_counts)
    return use_counts


def _is_cacheable(node: Formula) -> bool:
    """Exclude a single pass over fields, which costs no more than reading a cached grid."""
    if node.depth == 1:
        return OPERATORS[node.op].kind not in (Kind.ELEMENT, Kind.LAG)
    return node.depth > 1


def _delay_grid(grid: Grid, bar_count: int) -> Grid:
    return grid[: max(len(grid) - bar_count, 0)]


def _make_lanes(constant: float) -> Grid:
    return set_read_only(np.full((1, WIDTH), _round_to_float32(constant)))


def _round_to_float32(constant: float) -> np.float32:
    return np.float32(constant if abs(constant) <= float(np.finfo(np.float32).max) else np.nan)


def set_read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def get_column[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    if name in table:
        return table[name]
    hint = suggest_name(name, table) or f"Its {kind}s are: {', '.join(sorted(table)) or 'none'}."
    raise FormulaError(f"The data has no {kind} '{name}'. {hint}")
