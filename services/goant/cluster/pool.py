"""The pool of evaluator actors, named `evaluator-1`, `evaluator-2` and so on."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

import ray

from goant.cluster.evaluator_actor import Evaluator
from goant.cluster.results import ActorLostError, get_actor_result, require_same_version
from goant.errors import RunError

_logger = logging.getLogger(__name__)
_RESOURCE_POLL_INTERVAL_SECONDS = 2.0
_STARTUP_WARNING_SECONDS = 30
_STARTUP_TIMEOUT_SECONDS = 900


class EvaluatorPool:
    """An actor is ready once it has passed a version check, so a pending one blocks no work."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._actors: dict[int, Any] = {}
        self._pending_version_checks: dict[ray.ObjectRef, int] = {}
        self._cluster_cpus = 0
        self._next_resource_poll = 0.0
        self._lock = threading.RLock()

    def start_evaluators(self, count: int) -> None:
        """Start up to `count` actors without waiting for them.

        The limit is twice the cluster's CPUs, because an autoscaler acts on pending actors.
        """
        with self._lock:
            if time.monotonic() >= self._next_resource_poll:
                self._cluster_cpus = int(ray.cluster_resources().get("CPU", 0))
                self._next_resource_poll = time.monotonic() + _RESOURCE_POLL_INTERVAL_SECONDS
            for number in range(1, min(count, max(1, 2 * self._cluster_cpus)) + 1):
                if number not in self._actors:
                    self._start_actor(number)

    def wait_for_evaluators(self, max_count: int) -> list[Any]:
        """Return between 1 and `max_count` ready actors, in the order of their numbers."""
        start_time, has_warned, timeout = time.monotonic(), False, 0.0
        while True:
            with self._lock:
                self.start_evaluators(max_count)
                self._collect_version_checks(timeout)
                ready_numbers = self._actors.keys() - self._pending_version_checks.values()
                if ready_numbers:
                    return [self._actors[number] for number in sorted(ready_numbers)[:max_count]]
            timeout = 0.05
            elapsed = time.monotonic() - start_time
            if elapsed > _STARTUP_TIMEOUT_SECONDS:
                raise RunError(
                    f"No evaluator started on the Ray cluster in {elapsed / 60:.0f} minutes. "
                    "Free a CPU there, then resume the run."
                )
            if elapsed > _STARTUP_WARNING_SECONDS and not has_warned:
                _logger.warning("Waiting for a free CPU on the Ray cluster.")
                has_warned = True

    def discard_actor(self, actor: Any) -> None:
        """Remove a lost actor. Killing it frees its name before Ray detects a dead node."""
        with self._lock:
            self._actors = {n: other for n, other in self._actors.items() if other is not actor}
            ray.kill(actor)

    def _start_actor(self, number: int) -> None:
        actor_class = Evaluator.options(  # type: ignore[attr-defined]
            name=f"evaluator-{number}", namespace=self._namespace, get_if_exists=True
        )
        # While the name's previous actor is terminating, both creation and lookup fail.
        with suppress(ValueError):
            self._actors[number] = actor = actor_class.remote()
            self._pending_version_checks[actor.get_version.remote()] = number

    def _collect_version_checks(self, timeout: float) -> None:
        if not (calls := list(self._pending_version_checks)):
            time.sleep(timeout)
            return
        for call in ray.wait(calls, num_returns=len(calls), timeout=timeout)[0]:
            actor = self._actors[self._pending_version_checks.pop(call)]
            try:
                require_same_version(partial(get_actor_result, call))
            except ActorLostError:
                self.discard_actor(actor)
            except RunError:
                self.discard_actor(actor)
                raise
