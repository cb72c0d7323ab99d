"""Computes formulas on a panel. `nodes` evaluates the tree, and `intraday` its reducers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from goant.engine.arrays import Int32s, Mask, as_read_only
from goant.engine.intraday.reductions import ReductionCache, get_reduction_cache
from goant.engine.memory import DEFAULT_CACHE_BYTES, GridPool, SubtreeCache
from goant.engine.nodes import NodeInterpreter, get_column, set_read_only
from goant.engine.packing import MAX_LOOKBACK, Packing
from goant.errors import FormulaError
from goant.formula.frequency import is_intraday_formula, list_reductions
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel


class Engine(NodeInterpreter):
    """Computes formulas on one panel. Thread-safe; threads and caching never change a result.

    Args:
        panel: The fields, groups, members and intraday data that formulas read.
        cache_bytes: The size limit of the subtree cache; 0 disables it.
    """

    offset = 0  # the panel's first row within a larger one

    def __init__(self, panel: Panel, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        super().__init__(GridPool(panel.shape), SubtreeCache(panel.shape, cache_bytes))
        self.panel = panel
        members = panel.members
        if data := panel.intraday_data:
            self._intraday_rows = np.searchsorted(data.times, panel.times)
            members = members | data.warm_up_members[self._intraday_rows]
        self.members = as_read_only(members, np.bool_)
        self._fields: dict[str, Grid] = {}
        self._groups: dict[str, tuple[Int32s, int]] = {}

    def values(self, formula: Formula) -> Grid:
        """Return a read-only float32 array of shape (times, symbols), finite or NaN.

        Its memory is reused when no reference to it or to a view of it remains.

        Raises:
            FormulaError: If the panel lacks a field or group of `formula`.
        """
        self.prefetch_reductions([formula])
        return self._compute_tree(formula)

    @contextmanager
    def borrow(self, formula: Formula) -> Iterator[Grid]:
        """Yield `values(formula)` for the duration of a `with` block."""
        yield self.values(formula)

    def prefetch_reductions(self, formulas: Iterable[Formula], threads: int = 1) -> None:
        """Compute and cache the `day_*` nodes of `formulas` in one pass over the intraday data."""
        if reductions := list_reductions(formulas):
            self.get_reduction_cache(reductions[0]).prefetch_grids(reductions, threads)

    def find_first_input_row(self, formula: Formula) -> int:
        """Return the row at which the inputs of `formula` start: later, if one is intraday."""
        return int(self.panel.members.any(axis=1).argmax()) if is_intraday_formula(formula) else 0

    def get_reduction_cache(self, reduction: Formula) -> ReductionCache:
        """Return the cache of the intraday data. Raise `FormulaError` if `reduction` has none."""
        if self.panel.intraday_data is None:
            raise FormulaError(
                f"{reduction.text} requires intraday data. Pass it with --intraday PATH."
            )
        return get_reduction_cache(self.panel.intraday_data)

    def _get_reduction(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Grid:
        cache, grid = self.get_reduction_cache(node), self._pool.acquire_grid()
        rows = cache.day_indices[self._intraday_rows]
        return set_read_only(cache.get_grid(node, rows, out=grid))

    def _get_field(self, name: str) -> Grid:
        if name not in self._fields:
            grid = get_column("field", name, self.panel.fields)
            infinite = np.isinf(grid)
            finite = np.where(infinite, np.nan, grid) if infinite.any() else grid
            self._fields[name] = as_read_only(finite, np.float32)
        return self._fields[name]

    def _get_members(self) -> Mask:
        return self.members

    def _get_group(self, name: str) -> tuple[Int32s, int]:
        if name not in self._groups:
            codes = as_read_only(get_column("group", name, self.panel.groups), np.int32)
            self._groups[name] = codes, int(codes.max(initial=-1)) + 1
        return self._groups[name]


class PackedEngine(NodeInterpreter):
    """Computes the members' values of `engine` on the fewer columns of `packing`.

    It is thread-safe, and shares the subtree cache of `engine`.
    """

    _cache_namespace = "packed "

    def __init__(self, engine: Engine, packing: Packing) -> None:
        super().__init__(GridPool(packing.shape), engine.cache)
        self._engine, self._packing = engine, packing
        self._members = packing.pack_grid(engine.members, False)
        self._fields: dict[str, Grid] = {}
        self._groups: dict[str, tuple[Int32s, int]] = {}

    def compute_values(self, formula: Formula) -> Grid:
        """Return a packed grid, or `engine.values(formula)` if the formula cannot be packed."""
        if formula.lookback > MAX_LOOKBACK or is_intraday_formula(formula):
            return self._engine.values(formula)
        return self._compute_tree(formula)

    def _get_field(self, name: str) -> Grid:
        if name not in self._fields:
            grid = self._packing.pack_grid(self._engine._get_field(name), np.nan)
            self._fields[name] = set_read_only(grid)
        return self._fields[name]

    def _get_members(self) -> Mask:
        return self._members

    def _get_group(self, name: str) -> tuple[Int32s, int]:
        if name not in self._groups:
            codes, count = self._engine._get_group(name)
            self._groups[name] = self._packing.pack_grid(codes, -1), count
        return self._groups[name]

    def _get_reduction(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Grid:
        raise AssertionError(f"{node.text} cannot be packed.")
