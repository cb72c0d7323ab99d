"""Places a panel's shards on nodes, and places them again after a node is lost."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from goant.errors import RunError
from goant.evaluation.trading import allocate_state
from goant.runs.jobs.backends import Backend, HostedObject, WorkerLostError
from goant.runs.sharding.planning import ShardPlan, Window, plan_shards
from goant.runs.sharding.shard import Shard, ShardSpec
from goant.runs.sharding.stored_panel import GridKey, StoredGrid, StoredPanel, list_grids

MAX_LOST_SHARDS = 4
_WARM_UP_GROWTH = 1.25
_logger = logging.getLogger(__name__)


class PlacedShard(NamedTuple):
    spec: ShardSpec
    host: HostedObject


def call_shards(shards: Sequence[PlacedShard], method: str, *args: Any) -> list[Any]:
    """Call a method of every shard concurrently, and return the results in the order of dates."""
    return [wait() for wait in [shard.host.submit(method, *args) for shard in shards]]


class ShardSet:
    """The shards of one window, which start on first use. It is thread-safe.

    Args:
        derived_grids: The labels and the market history, by name.
        create_spec: Receives a shard's scored rows and the length of its warm-up.
    """

    def __init__(
        self,
        backend: Backend,
        window: Window,
        panel: StoredPanel,
        derived_grids: Mapping[str, StoredGrid],
        create_spec: Callable[[range, int], ShardSpec],
    ) -> None:
        self._backend, self._window, self._create_spec = backend, window, create_spec
        self._panel, self._derived_grids = panel, derived_grids
        self._shards: list[PlacedShard] = []
        self._warm_up = window.initial_warm_up
        self._loss_count = 0
        self._lock = threading.RLock()

    def run_operation[Result](
        self, warm_up: int, operation: Callable[[Sequence[PlacedShard]], Result]
    ) -> Result:
        """Return `operation(shards)` on shards with `warm_up` earlier rows. It may be repeated.

        Raises:
            DataError: If the remaining nodes lack the memory.
            RunError: If `MAX_LOST_SHARDS` shards die before an operation completes.
        """
        while True:
            shards: list[PlacedShard] = []
            try:
                with self._lock:
                    if any(0 < s.spec.offset > s.spec.lead_row - warm_up for s in self._shards):
                        self.close()
                    if not self._shards:
                        if warm_up > self._warm_up:
                            self._warm_up = int(_WARM_UP_GROWTH * warm_up)
                        self._shards = shards
                        self._place_shards(shards)
                    shards = self._shards
                result = operation(shards)
            except WorkerLostError as error:
                self._discard_shards(shards, error)
            else:
                self._loss_count = 0
                return result

    def close(self) -> None:
        """Free the nodes' memory. The next operation places the shards again."""
        with self._lock:
            shards, self._shards = self._shards, []
            for shard in shards:
                shard.host.close()

    def _discard_shards(self, shards: list[PlacedShard], error: WorkerLostError) -> None:
        with self._lock:
            if shards is self._shards:  # Otherwise they are closed already.
                _logger.info("A shard was lost: %s", error)
                self._loss_count += 1
                self.close()
            if self._loss_count >= MAX_LOST_SHARDS:
                raise RunError(
                    f"{MAX_LOST_SHARDS} shards died in succession ({error}). If they ran out of "
                    "memory, add nodes, then resume."
                ) from None

    def _place_shards(self, shards: list[PlacedShard]) -> None:
        warm_up = self._warm_up + self._window.settings.horizon
        plans = plan_shards(self._window, self._backend.list_nodes(), warm_up)
        try:
            shards += (
                PlacedShard(self._create_spec(p.rows, warm_up), self._host(p)) for p in plans
            )
            builds = [self._send_grids(*shard) for shard in shards]
            for wait in builds:
                wait()
            state = allocate_state(self._window.symbol_count)
            for shard in shards:
                state = shard.host.submit("fit_benchmark", state)()
        except BaseException as error:
            self._loss_count += isinstance(error, WorkerLostError)
            self.close()
            raise

    def _host(self, plan: ShardPlan) -> HostedObject:
        return self._backend.host_object(plan.node, Shard, plan.threads, plan.memory_bytes)

    def _send_grids(self, spec: ShardSpec, host: HostedObject) -> Callable[[], None]:
        """Send one grid at a time, which bounds this process's memory. Then start the build."""
        stop = spec.offset + len(spec.attributes["times"])
        for key, grid in list_grids(self._panel).items():
            host.submit("store_grid", key, grid[spec.offset : stop])()
        for name, grid in self._derived_grids.items():
            host.submit("store_grid", GridKey("", name), grid[spec.lead_row : stop])()
        return host.submit("build", spec)
