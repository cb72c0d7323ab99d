"""The memory that scoring needs in addition to the panel, estimated before allocation."""

from collections.abc import Collection

from goant.engine.memory import DEFAULT_CACHE_BYTES, MAX_CACHED_GRIDS
from goant.market import memory
from goant.market.panel import Panel

_GRID_BYTES_PER_CELL = 4
_SHARED_BYTES_PER_CELL = 52  # labels, costs and layouts, with their temporaries
_THREAD_BYTES_PER_CELL = 5 * _GRID_BYTES_PER_CELL  # a formula's weights and intermediate grids
_PACKED_INDEX_GRIDS = 2  # the members, and the layout of the values


def estimate_scoring_bytes(
    cell_count: int, trading_columns: Collection[str], cache_bytes: int = DEFAULT_CACHE_BYTES
) -> int:
    """Return the peak bytes of one thread scoring a panel of `cell_count` = bars * symbols."""
    book_grid_count = sum(name.startswith(("ask_", "bid_")) for name in trading_columns)
    grid_bytes = _GRID_BYTES_PER_CELL * cell_count
    working_bytes = (_SHARED_BYTES_PER_CELL + _THREAD_BYTES_PER_CELL) * cell_count
    cached_bytes = min(cache_bytes, MAX_CACHED_GRIDS * grid_bytes)
    return working_bytes + book_grid_count * grid_bytes + cached_bytes


def compute_max_threads(panel: Panel, cache_bytes: int, packed_cell_count: int = 0) -> int:
    """Return how many scoring threads fit in memory. Raise `DataError` if none does.

    With copies of the fields that have `packed_cell_count` cells each, the result may be 0.
    """
    required_bytes = estimate_scoring_bytes(panel.members.size, panel.trading, cache_bytes)
    memory.require_memory(required_bytes, "Scoring {:,} bars of {:,} symbols".format(*panel.shape))
    free_bytes = max(memory.get_available_bytes() - required_bytes, 0)
    free_bytes -= (
        _GRID_BYTES_PER_CELL * packed_cell_count * (len(panel.fields) + _PACKED_INDEX_GRIDS)
    )
    return 0 if free_bytes < 0 else 1 + free_bytes // (_THREAD_BYTES_PER_CELL * panel.members.size)
