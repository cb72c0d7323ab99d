"""Divides the days of an intraday set among nodes, which compute its `day_*` reducers.

A reducer reads one day at a time, so these shards need no overlap. Each node keeps its days' files
in its cache, and the calling process keeps the daily results.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from goant.engine.intraday.reductions import ReductionCache
from goant.errors import RunError
from goant.formula.tree import Formula
from goant.market.intraday_data import IntradayData
from goant.market.panel import Grid
from goant.runs.jobs.backends import Backend, HostedObject, Node, WorkerLostError
from goant.runs.jobs.planning import PROCESS_BYTES
from goant.runs.sharding.placement import MAX_LOST_SHARDS

_logger = logging.getLogger(__name__)


class IntradayShard:
    def load_days(self, data: IntradayData, threads: int) -> None:
        self._cache, self._threads = ReductionCache(data), threads

    def compute_reductions(self, reductions: Sequence[Formula]) -> list[Grid]:
        self._cache.prefetch_grids(reductions, self._threads)
        return [self._cache.get_grid(reduction)[:-1] for reduction in reductions]


class IntradayShardSet:
    """The shards of `data`, which start on first use. `ReductionCache` serializes the calls."""

    def __init__(self, backend: Backend, data: IntradayData) -> None:
        self._backend, self._data = backend, replace(data)
        self._hosts: list[HostedObject] = []

    def compute_reductions(self, reductions: Sequence[Formula]) -> list[Grid] | None:
        """Return each reduction's (days, symbols) values, or None if no node has the memory."""
        for _ in range(MAX_LOST_SHARDS):
            try:
                if not (self._hosts or self._place_shards()):
                    return None
                calls = [host.submit("compute_reductions", reductions) for host in self._hosts]
                return list(map(np.concatenate, zip(*[wait() for wait in calls], strict=True)))
            except WorkerLostError as error:
                _logger.info("An intraday shard was lost: %s", cause := error)
                while self._hosts:
                    self._hosts.pop().close()
        raise RunError(f"{MAX_LOST_SHARDS} shards died in succession ({cause}). Resume the run.")

    def _place_shards(self) -> bool:
        """Give each node days in proportion to its memory, in which its files are then cached."""
        data, rows = self._data, list(self._data.days)
        thread_bytes = data.estimate_bytes()
        nodes = [n for n in self._backend.list_nodes() if self._count_threads(n)][: len(rows)]
        shares = np.cumsum([0, *(node.memory_bytes for node in nodes)])
        bounds = (shares / max(shares[-1], 1) * len(rows)).round().astype(int)
        for node, (start, stop) in zip(nodes, pairwise(bounds), strict=True):
            if not (days := {row: data.days[row] for row in rows[start:stop]}):
                continue
            threads = self._count_threads(node)
            memory_bytes = PROCESS_BYTES + threads * thread_bytes
            self._hosts.append(
                host := self._backend.host_object(node, IntradayShard, 1, memory_bytes)
            )
            directory = host.copy_files(data.directory, [day.name for day in days.values()])
            host.submit("load_days", replace(data, directory=directory, days=days), threads)()
        return bool(self._hosts)

    def _count_threads(self, node: Node) -> int:
        free_bytes = max(node.memory_bytes - PROCESS_BYTES, 0)
        return min(node.cpus, free_bytes // self._data.estimate_bytes())
