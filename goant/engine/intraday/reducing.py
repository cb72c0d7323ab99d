"""Computes `day_*` nodes on one block. Their operands use the kernels of daily formulas."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import Float32s, Int32s, Mask, as_read_only
from goant.engine.intraday.blocks import Block, BlockLoader
from goant.engine.intraday.clock import Clock, convert_rows_to_minutes, select_minutes
from goant.engine.kernels import days
from goant.engine.memory import SubtreeCache
from goant.engine.nodes import NodeInterpreter, count_uses, get_column, set_read_only
from goant.engine.ranking import rank_rows
from goant.formula.frequency import convert_clock_time, get_kind, is_nan_without_bar
from goant.formula.operators import Kind
from goant.formula.tree import Formula
from goant.formula.vocabulary import MINUTE
from goant.market.panel import Grid

_INFINITY = np.float32("inf")
_QUANTILE_MASKS = ("top_bars", "bottom_bars")


class PassPlan(NamedTuple):
    """What a pass computes on every block.

    Attributes:
        uses: The number of uses of each subtree of `nodes`.
        field_names: The stored fields that `nodes` name.
        inner_texts: The subtrees that an operator other than a reducer reads.
    """

    nodes: Sequence[Formula]
    uses: Counter[str]
    field_names: list[str]
    inner_texts: frozenset[str]


def create_pass_plan(nodes: Sequence[Formula]) -> PassPlan:
    uses = Counter[str]()
    for node in nodes:
        count_uses(node, uses)
    names = {name for node in nodes for name in node.fields} - {MINUTE}
    operators = (n for node in nodes for n in node.walk() if get_kind(n) is not Kind.REDUCER)
    inner_texts = frozenset(arg.text for operator in operators for arg in operator.args)
    return PassPlan(nodes, uses, sorted(names), inner_texts)


class BlockInterpreter(NodeInterpreter):
    """Evaluates reducers on one block. They share its fields and their common subtrees."""

    def __init__(self, loader: BlockLoader, block: Block, plan: PassPlan) -> None:
        super().__init__(loader.get_pool(block.shape), SubtreeCache(block.shape, 0))
        self._loader, self._block, self._data = loader, block, loader.data
        self._plan, self._fields = plan, loader.load_fields(block, plan.field_names)
        self._reductions: dict[str, Float32s] = {}
        self._bar_count = block.shape[0]
        # For each mask by time of day, the row from which it selects no bar.
        self._row_stops: dict[str, int] = {}

    def compute_reductions(self) -> list[Grid]:
        """Return a (days, symbols) array for each node of the plan."""
        uses, shared = self._plan.uses.copy(), dict[str, Grid]()
        rows = (self._reduce_node(node, uses, shared) for node in self._plan.nodes)
        return [row.reshape(len(self._block.rows), -1) for row in rows]

    def _reduce_node(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Float32s:
        if node.text not in self._reductions:
            operands = self._mask_absent_bars(node, self._compute_operands(node, uses, shared))
            stop = min(self._row_stops.get(arg.text, self._bar_count) for arg in node.args)
            result = self._reduce_rows(node.op, operands, stop, *map(float, node.params))
            if node.op == "day_count":
                result[self._data.columns[self._block.rows].ravel() < 0] = np.nan
            self._reductions[node.text] = result
        return self._reductions[node.text]

    def _reduce_rows(self, op: str, operands: list[Grid], stop: int, *params: float) -> Float32s:
        """Reduce the rows before `stop` that every operand has."""
        start = self._bar_count - min(map(len, operands))
        if start >= stop:
            return np.full(self._block.shape[1], 0 if op == "day_count" else np.nan, np.float32)
        result = np.empty(self._block.shape[1], np.float32)
        days.REDUCERS[op](result, *(self._slice_rows(x, start, stop) for x in operands), *params)
        if op.startswith("day_time_of_"):
            convert_rows_to_minutes(result, self._clock.by_row[start:])
        return result

    def _slice_rows(self, x: Grid, start: int, stop: int) -> Grid:
        offset = self._bar_count - len(x)
        return x[start - offset : stop - offset]

    def _get_reduction(self, node: Formula, uses: Counter[str], shared: dict[str, Grid]) -> Grid:
        grid = self._pool.acquire_grid()
        grid[:] = self._reduce_node(node, uses, shared)
        return set_read_only(grid)

    def _apply_operator(self, node: Formula, operands: list[Any]) -> Grid:
        if get_kind(node) is not Kind.INTRADAY:
            return super()._apply_operator(node, operands)
        operands = self._mask_absent_bars(node, operands)
        x, key = operands[0], operands[-1]
        if node.op == "mask":
            return self._select_bars(x, key, np.nextafter(np.float32(0), _INFINITY), _INFINITY)
        if node.op in _QUANTILE_MASKS:
            is_top, fraction = node.op == "top_bars", float(node.params[0])
            quantile = 1 - fraction if is_top else fraction
            bound = self._reduce_rows("day_quantile", [key], self._bar_count, quantile)
            return self._select_bars(
                x, key, *((bound, _INFINITY) if is_top else (-_INFINITY, bound))
            )
        if node.params:
            return self._select_by_clock(node, x)
        out = self._pool.acquire_grid()[: len(x)]
        if len(x) and node.op == "bar_cumsum":
            days.CUMULATIVE_SUM_KERNEL(out, x)
        elif len(x):
            ranks = x.T.copy()
            rank_rows(ranks, np.ones(ranks.shape, np.bool_), ranks)
            out[:] = ranks.T
        return set_read_only(out)

    def _select_by_clock(self, node: Formula, x: Grid) -> Grid:
        """Apply a mask by time of day, reading only the rows that it can select."""
        clock = self._clock
        low: np.floating | NDArray[np.floating] = -_INFINITY
        high: np.floating | NDArray[np.floating] = _INFINITY
        if node.op == "first_minutes":
            high = clock.first + np.float32(node.params[0])
        elif node.op == "last_minutes":
            low = clock.last - np.float32(node.params[0])
        else:
            low, end = (np.float32(convert_clock_time(float(time))) for time in node.params)
            high = np.nextafter(end, _INFINITY)
        out = self._pool.acquire_grid()
        start, stop = select_minutes(out, x, clock.by_row, *self._fill_bounds(low, high))
        self._row_stops[node.text] = stop
        if node.text in self._plan.inner_texts:  # A reducer reads no row from `stop` on.
            out[stop:] = np.nan
        return set_read_only(out[start:])

    def _select_bars(self, x: Grid, key: Grid, low: Any, high: Any) -> Grid:
        """Return x where low <= key <= high, and NaN elsewhere."""
        out = self._pool.acquire_grid()[: min(len(x), len(key))]
        if row_count := len(out):
            bounds = self._fill_bounds(low, high)
            days.RANGE_MASK_KERNEL(out, x[-row_count:], key[-row_count:], *bounds)
        return set_read_only(out)

    def _fill_bounds(self, *bounds: Any) -> list[Float32s]:
        return [np.full(self._block.shape[1], bound, np.float32) for bound in bounds]

    def _mask_absent_bars(self, node: Formula, operands: list[Any]) -> list[Grid]:
        """Exclude the bars that a stock lacks, on which a lag or a constant has a value."""
        if any(
            map(is_nan_without_bar, node.args[-1:] if node.op in _QUANTILE_MASKS else node.args)
        ):
            return operands
        closes = self._get_field("close")
        return [*operands[:-1], self._select_bars(operands[-1], closes, 0, _INFINITY)]

    @property
    def _clock(self) -> Clock:
        return self._loader.get_clock(self._block, lambda: self._get_field("close"))

    def _get_field(self, name: str) -> Grid:
        if name not in self._fields and name == MINUTE:
            self._fields[name] = self._build_minute_field()
        elif name not in self._fields:
            self._fields |= self._loader.load_fields(self._block, [name])
        return self._fields[name]

    def _build_minute_field(self) -> Grid:
        """Return the minute of each bar, and NaN where the stock has none."""
        by_row = self._clock.by_row
        grid = np.multiply(self._get_field("close"), 0, out=self._pool.acquire_grid())
        by_symbol = grid.reshape(*by_row.shape, -1)
        by_symbol += by_row[:, :, None]
        return set_read_only(grid)

    @cached_property
    def _members(self) -> Mask:
        return self._repeat_by_bar(self._data.members)

    def _get_members(self) -> Mask:
        return self._members

    def _get_group(self, name: str) -> tuple[Int32s, int]:
        codes = get_column("group", name, self._data.groups)
        return self._repeat_by_bar(codes), int(codes[self._block.rows].max()) + 1

    def _repeat_by_bar(self, daily: np.ndarray) -> np.ndarray:
        return as_read_only(np.tile(daily[self._block.rows], (self._bar_count, 1)))
