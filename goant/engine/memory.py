"""Memory for grids: a pool of reusable buffers, and a cache of recurring subtrees."""

import threading
import weakref
from collections import OrderedDict, deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.engine.arrays import CACHE_LINE
from goant.market.panel import Grid

_MAX_IDLE_BUFFERS = 12
_MAX_IDLE_BYTES = 512 << 20
MAX_CACHED_GRIDS = 256
DEFAULT_CACHE_BYTES = 256 << 20
_MIN_TRACKED_SUBTREES = 128


class _Buffer(NamedTuple):
    grid: Grid
    array_interface: dict[str, Any]  # NumPy would build it on every access.


class _LeaseReference(weakref.ref["_Lease"]):
    __slots__ = ("buffer",)
    buffer: _Buffer


class _Lease:
    """The base object of a pooled grid and its views. Its collection releases the buffer."""

    def __init__(self, buffer: _Buffer, idle_buffers: deque[_LeaseReference]) -> None:
        self.__array_interface__ = buffer.array_interface
        # Not `__del__`: Python discards a KeyboardInterrupt raised inside a finaliser.
        self._reference = _LeaseReference(self, idle_buffers.append)
        self._reference.buffer = buffer


class GridPool:
    """Reuses float32 grids of one shape: page faults in new memory cost more than most kernels."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        max_idle_count = min(_MAX_IDLE_BUFFERS, _MAX_IDLE_BYTES // _get_grid_bytes(shape))
        self._idle_buffers: deque[_LeaseReference] = deque(maxlen=max(max_idle_count, 2))

    def acquire_grid(self) -> Grid:
        """Return an uninitialised grid: the last released, which may still be in the CPU cache."""
        try:
            buffer = self._idle_buffers.pop().buffer
        except IndexError:
            buffer = self._allocate_buffer()
        return np.asarray(_Lease(buffer, self._idle_buffers))

    def _allocate_buffer(self) -> _Buffer:
        allocation: NDArray[np.uint8] = np.empty(_get_grid_bytes(self.shape), np.uint8)
        start = -allocation.ctypes.data % CACHE_LINE
        grid = allocation[start : start - CACHE_LINE].view(np.float32).reshape(self.shape)
        return _Buffer(grid, grid.__array_interface__)


class SubtreeCache:
    """A thread-safe LRU cache of grids by formula text, limited to `max_bytes`.

    A grid is admitted only after repeated recent offers of its text. Most subtrees do not recur
    before eviction, and retaining them would make every write miss the CPU cache.
    """

    def __init__(self, shape: tuple[int, int], max_bytes: int) -> None:
        self._max_grid_count = min(max_bytes // _get_grid_bytes(shape), MAX_CACHED_GRIDS)
        self._max_tracked_count = max(2 * self._max_grid_count, _MIN_TRACKED_SUBTREES)
        self._grids: OrderedDict[str, Grid] = OrderedDict()
        self._offer_counts: OrderedDict[str, int] = OrderedDict()
        self._lock = threading.Lock()

    def get_grid(self, text: str) -> Grid | None:
        with self._lock:
            if text in self._grids:
                self._grids.move_to_end(text)
            return self._grids.get(text)

    def offer_grid(self, text: str, grid: Grid, min_offer_count: int) -> None:
        with self._lock:
            self._offer_counts[text] = self._offer_counts.get(text, 0) + 1
            if self._offer_counts[text] >= min_offer_count:
                self._grids[text] = grid
            if len(self._grids) > self._max_grid_count:
                self._grids.popitem(last=False)
            if len(self._offer_counts) > self._max_tracked_count:
                self._offer_counts.popitem(last=False)


def _get_grid_bytes(shape: tuple[int, int]) -> int:
    return 4 * shape[0] * shape[1] + CACHE_LINE
