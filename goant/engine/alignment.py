"""Computes formulas on a range of a panel's rows, with the same bits as on the whole panel."""

from typing import Any

from goant.engine.interpreter import Engine
from goant.engine.memory import DEFAULT_CACHE_BYTES
from goant.formula.frequency import get_kind, iter_daily_nodes
from goant.formula.operators import Kind
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel

_UNWINDOWED_KINDS = (Kind.ELEMENT, Kind.LAG, Kind.CROSS_SECTION, Kind.REDUCER)


class AlignedEngine(Engine):
    """An engine for the rows of a larger panel from `offset` on.

    A window kernel sums in blocks of `w` rows from its first row, which determines its rounding.
    So each one starts on a row at which a block starts in the larger panel.
    """

    def __init__(self, panel: Panel, offset: int, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        super().__init__(panel, cache_bytes)
        self.offset = offset

    def _apply_operator(self, node: Formula, operands: list[Any]) -> Grid:
        if block_length := _get_block_length(node):
            row_count = max(min(map(len, operands)) - -self.offset % block_length, 0)
            operands = [grid[len(grid) - row_count :] for grid in operands]
        return super()._apply_operator(node, operands)


def count_history_bars(formula: Formula) -> int:
    """Return the earlier bars that `AlignedEngine` needs: the lookback, and those that it drops."""
    return formula.lookback + max(map(_get_block_length, iter_daily_nodes(formula)))


def _get_block_length(node: Formula) -> int:
    return node.window if node.args and get_kind(node) not in _UNWINDOWED_KINDS else 0
