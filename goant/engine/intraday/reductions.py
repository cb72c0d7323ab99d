"""The daily grids of `day_*` nodes: computed in shared passes, and cached in a temporary file.

A model reads some hundreds of reductions several times, so they are cached. Beyond a few, they are
kept in a file, so that memory depends neither on their number nor on the number of days.
"""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from goant.engine.intraday.blocks import Block, BlockLoader, split_into_blocks
from goant.engine.intraday.reducing import BlockInterpreter, create_pass_plan
from goant.engine.intraday.slots import GridSlots
from goant.formula.tree import Formula
from goant.market.intraday_data import MIN_PASS_SIZE, IntradayData
from goant.market.memory import get_available_bytes
from goant.market.panel import Grid

MAX_FILE_BYTES = 4 << 30
_MIN_SLOT_COUNT = 16
# The memory for the subtrees that the reductions of one pass share.
_SHARED_BYTES = 512 << 20

_caches: weakref.WeakKeyDictionary[IntradayData, ReductionCache] = weakref.WeakKeyDictionary()
_caches_lock = threading.Lock()


def get_reduction_cache(data: IntradayData) -> ReductionCache:
    """Return the cache that all engines on `data` share. It is released with `data`."""
    with _caches_lock:
        if data not in _caches:
            # The cache holds a shallow copy, since a reference to its key would keep it alive.
            _caches[data] = ReductionCache(replace(data))
        return _caches[data]


class ReductionCache:
    """A thread-safe LRU cache of grids by formula text.

    A grid has a row for each day with bars, then a row of NaN that stands for every other day.

    Attributes:
        day_indices: The grid's row for each of `data.times`.
        compute_remotely: It may return the days' rows of some reductions, from a cluster.
    """

    def __init__(self, data: IntradayData) -> None:
        self._data, self._loader = data, BlockLoader(data)
        self._blocks = list(split_into_blocks(data))
        self.day_indices = np.full(len(data.times), len(data.days))
        self.day_indices[list(data.days)] = range(len(data.days))
        self._grids = GridSlots((len(data.days) + 1, data.columns.shape[1]), data.directory)
        self._max_slot_count = max(MAX_FILE_BYTES // self._grids.grid_bytes, _MIN_SLOT_COUNT)
        self._slots: OrderedDict[str, int] = OrderedDict()
        self._lock = threading.RLock()
        self.compute_remotely: Callable[[Sequence[Formula]], list[Grid] | None] = lambda _: None

    def get_grid(
        self, reduction: Formula, rows: NDArray[np.intp] | None = None, out: Grid | None = None
    ) -> Grid:
        """Return a copy of the `rows` of `reduction`, by default all. Compute it if necessary."""
        with self._lock:
            self.prefetch_grids([reduction])
            grid = self._grids.read_grid(self._slots[reduction.text])
            grid[-1] = np.nan
            return grid.copy() if rows is None else np.take(grid, rows, 0, out, mode="clip")

    def store_grids(self, grids: Mapping[str, Grid]) -> None:
        """Cache grids that another process has computed, by their formula's text."""
        with self._lock:
            for text, grid in grids.items():
                if text in self._slots:
                    self._slots.move_to_end(text)
                else:
                    [slot] = self._reserve_slots(1)
                    self._grids.write_rows(slot, 0, grid)
                    self._slots[text] = slot

    def prefetch_grids(self, reductions: Sequence[Formula], threads: int = 1) -> None:
        """Compute the distinct `reductions` that are not cached, as far as the cache holds them."""
        with self._lock:
            missing = []
            for reduction in reductions[: self._max_slot_count]:
                if reduction.text in self._slots:
                    self._slots.move_to_end(reduction.text)
                else:
                    missing.append(reduction)
            if not missing:
                return
            pass_size = max(_SHARED_BYTES // self._data.block_bytes, MIN_PASS_SIZE)
            for nodes in batched(missing, pass_size, strict=False):
                self._run_pass(nodes, threads)

    def _run_pass(self, nodes: Sequence[Formula], threads: int) -> None:
        with suppress(OSError):
            os.utime(self._data.directory)  # A store that is in use is not evicted.
        if grids := self.compute_remotely(nodes):
            self.store_grids({node.text: grid for node, grid in zip(nodes, grids, strict=True)})
            return
        slots, plan = self._reserve_slots(len(nodes)), create_pass_plan(nodes)

        def reduce_block(block: Block) -> None:
            results = BlockInterpreter(self._loader, block, plan).compute_reductions()
            for slot, result in zip(slots, results, strict=True):
                self._grids.write_rows(slot, int(self.day_indices[block.rows[0]]), result)

        if threads > 1:
            threads = min(threads, get_available_bytes() // self._data.estimate_bytes())
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(reduce_block, self._blocks))
        else:
            for block in self._blocks:
                reduce_block(block)
        self._slots.update(zip((node.text for node in nodes), slots, strict=True))

    def _reserve_slots(self, count: int) -> list[int]:
        """Return unused slots, evicting grids if necessary. A failed pass leaves them unused."""
        while len(self._slots) + count > self._max_slot_count:
            self._slots.popitem(last=False)
        unused = set(range(len(self._slots) + count)).difference(self._slots.values())
        return sorted(unused)[:count]
