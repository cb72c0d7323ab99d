"""Divides a window's dates among nodes, by their memory. The plan changes no result."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from goant.engine.arrays import Int64s
from goant.errors import DataError
from goant.evaluation.footprint import estimate_scoring_bytes
from goant.evaluation.settings import ScoringSettings
from goant.models.combination import MAX_FORMULAS
from goant.runs.jobs.backends import Node
from goant.runs.jobs.planning import PROCESS_BYTES

CACHE_BYTES = 64 << 20
# The overlap grows if a formula needs more, which few of the miner's do.
INITIAL_WARM_UP_BARS = 1024
_THREAD_BYTES_PER_CELL = 32
_MAX_PREDICTION_BYTES = 2**30


class ShardPlan(NamedTuple):
    """A node scores `rows` of the panel on `threads` threads, and reserves `memory_bytes`."""

    node: Node
    rows: range
    threads: int
    memory_bytes: int


@dataclass(frozen=True)
class Window:
    """The dimensions of the scored rows of a panel.

    Attributes:
        day_starts: The first row in the panel of each scored day, and then the row count.
        grid_count: The number of the panel's fields, groups and trading columns.
    """

    day_starts: Int64s
    symbol_count: int
    grid_count: int
    trading_columns: Sequence[str]
    settings: ScoringSettings

    @property
    def initial_warm_up(self) -> int:
        return min(INITIAL_WARM_UP_BARS, int(self.day_starts[-1]) // 2)

    def estimate_bytes(self, row_count: int, threads: int = 1) -> int:
        """Return the peak memory of a shard that holds `row_count` rows."""
        settings, cell_count = self.settings, row_count * self.symbol_count
        exposure_count = len(settings.neutralize) + len(settings.library_formulas)
        cell_bytes = 4 * self.grid_count + 2 * exposure_count + threads * _THREAD_BYTES_PER_CELL
        scoring_bytes = estimate_scoring_bytes(cell_count, self.trading_columns, CACHE_BYTES)
        # The holdout's shards also hold a block of the model's inputs.
        formula_count = min(getattr(settings, "budget", 0), MAX_FORMULAS["model"])
        model_bytes = min(2 * formula_count * cell_count, _MAX_PREDICTION_BYTES)
        model_bytes *= bool(self.day_starts[0])
        return PROCESS_BYTES + cell_bytes * cell_count + scoring_bytes + model_bytes


def plan_shards(window: Window, nodes: Sequence[Node], warm_up: int) -> list[ShardPlan]:
    """Return consecutive blocks of whole days, each of which also holds `warm_up` earlier rows.

    Raises:
        DataError: If the nodes lack the memory. The message has the estimate.
    """
    first_row, stop = (int(row) for row in window.day_starts[[0, -1]])
    row_count, overlap = stop - first_row, min(warm_up, stop)
    # A day of slack, since a shard ends with a day.
    slack = int(np.diff(window.day_starts).max())
    nodes = sorted(nodes, key=lambda node: -node.memory_bytes)
    capacities = [
        max(_count_rows(window, node, stop + slack) - overlap - slack, 0) for node in nodes
    ]
    if nodes and window.estimate_bytes(min(row_count + overlap, stop)) <= nodes[0].memory_bytes:
        capacities[0] = row_count
    if sum(capacities) < row_count:
        raise DataError(_describe_shortage(window, nodes, row_count, overlap))
    # More nodes are faster, until most of each shard is its overlap.
    min_count = int(np.searchsorted(np.cumsum(capacities), row_count)) + 1
    count = max(min_count, min(int(np.count_nonzero(capacities)), row_count // max(overlap, 1)))
    targets = first_row + row_count * np.cumsum(capacities[:count]) // sum(capacities[:count])
    bounds = [first_row, *window.day_starts[np.searchsorted(window.day_starts, targets)].tolist()]
    plans = []
    for node, (start, end) in zip(nodes, pairwise(bounds), strict=False):
        held_count = end - max(start - overlap, 0)
        sizes = {t: window.estimate_bytes(held_count, t) for t in range(1, node.cpus + 1)}
        threads = max((t for t, size in sizes.items() if size <= node.memory_bytes), default=1)
        if start < end:
            plans.append(
                ShardPlan(node, range(start, end), threads, min(sizes[threads], node.memory_bytes))
            )
    return plans


def _count_rows(window: Window, node: Node, max_count: int) -> int:
    """Return the number of rows, up to `max_count`, that `node` can hold."""
    return bisect_right(range(1, max_count + 1), node.memory_bytes, key=window.estimate_bytes)


def _describe_shortage(window: Window, nodes: Sequence[Node], row_count: int, overlap: int) -> str:
    count = max(len(nodes), 1)
    held_count = min(-(-row_count // count) + overlap, int(window.day_starts[-1]))
    sizes = ", ".join(f"{node.memory_bytes / 1e9:,.1f}" for node in nodes[:8]) or "0"
    return (
        f"Scoring {row_count:,} bars of {window.symbol_count:,} symbols on {len(nodes)} Ray "
        f"node{'s' * (len(nodes) != 1)} needs about {window.estimate_bytes(held_count) / 1e9:,.1f} "
        f"GB of memory on each, including a warm-up of {overlap:,} bars. They have {sizes} GB. Add "
        "nodes or memory, or use fewer symbols, a narrower --universe or a longer --bar."
    )
