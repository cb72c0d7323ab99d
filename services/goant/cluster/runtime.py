"""The Ray runtime. It hosts the classes that the local runtime calls, and has no search logic.

A round's formulas are sent in batches, largest first, to any idle evaluator. If an evaluator dies,
its batch is retried on another at no cost in budget. Results are returned in the round's order.
"""

import logging
import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil
from typing import Any, cast

import ray

from goant.cluster.codec import encode_message
from goant.cluster.connection import Cluster
from goant.cluster.evaluator_actor import EvaluatorSpec
from goant.cluster.proxy import ActorCallQueue, ComponentProxy
from goant.cluster.results import ActorLostError, get_actor_result
from goant.errors import RunError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.result import Evaluation
from goant.formula.frequency import list_reductions
from goant.formula.parser import parse
from goant.formula.tree import Formula

type Batch = tuple[int, ...]

_logger = logging.getLogger(__name__)
# A call and the idle time after it cost a few milliseconds, and one batch per actor is within 6% of
# a perfect balance.
_TARGET_BATCH_SECONDS = 0.2
_MAX_BATCH_FAILURES = 8


class RayRuntime:
    """One run's `Runtime` on a cluster.

    Args:
        max_evaluators: A limit on the pool, in addition to the cluster size and the round width.
        worker_index: Among concurrent runs, the n-th prefers the n-th slice of the pool.
    """

    def __init__(
        self,
        cluster: Cluster,
        evaluator: Evaluator,
        run_name: str,
        *,
        max_evaluators: int | None = None,
        worker_index: int = 0,
    ) -> None:
        self._cluster = cluster
        self._engine, self._panel = evaluator.engine, evaluator.panel
        self._library = [parse(text) for text in evaluator.settings.library_formulas]
        self._library += [f for f in evaluator.library.values() if isinstance(f, Formula)]
        self._spec = EvaluatorSpec.from_evaluator(evaluator)
        self._run_name = run_name
        self._max_evaluators = max_evaluators
        self._worker_index = worker_index
        self._queues: dict[str, ActorCallQueue] = {}
        self._seconds_per_formula = 0.0

    def host[Component](
        self, name: str, factory: Callable[..., Component], /, *args: Any
    ) -> Component:
        self._release_component(name)
        actor = self._cluster.components.acquire_actor(name)
        queue = self._queues[name] = ActorCallQueue(actor, self._run_name, factory, args)
        return cast(Component, ComponentProxy(queue, self._queues.values()))

    def close(self) -> None:
        for name in list(self._queues):
            self._release_component(name)
        self.__dict__.pop("_panel_ref", None)

    def evaluate(self, formulas: Sequence[Formula]) -> Sequence[Evaluation]:
        start_time = time.monotonic()
        self._engine.prefetch_reductions(
            formulas, self._max_evaluators or os.process_cpu_count() or 1
        )
        idle_actors = self._select_evaluators(len(formulas))
        actor_count = len(idle_actors)
        batches = deque(self._split_into_batches(formulas, actor_count))
        calls: dict[ray.ObjectRef, tuple[Any, Batch, bytes]] = {}
        results: dict[int, Evaluation] = {}
        failure_counts: Counter[Batch] = Counter()
        while batches or calls:
            if not idle_actors and not calls:
                idle_actors = self._select_evaluators(len(formulas))
            while batches and idle_actors:
                actor, batch = idle_actors.pop(), batches.popleft()
                message = self._encode_batch([formulas[index] for index in batch])
                calls[actor.evaluate_batch.remote(self._spec.key, message)] = actor, batch, message
            # With no batch left to assign, the order of completion does not matter.
            [call] = ray.wait(list(calls))[0] if batches else [next(iter(calls))]
            actor, batch, message = calls.pop(call)
            try:
                response = get_actor_result(call)
            except ActorLostError as error:
                self._cluster.pool.discard_actor(actor)
                _logger.info("Run %s lost an evaluator: %s", self._run_name, error)
                failure_counts[batch] += 1
                if (count := failure_counts[batch]) >= max(_MAX_BATCH_FAILURES, actor_count + 1):
                    raise RunError(f"{count} evaluators died on one batch: {error}") from error
                batches.appendleft(batch)
                continue
            if response is None:
                arguments = self._run_name, self._spec, self._panel_ref, message
                calls[actor.load_and_evaluate.remote(*arguments)] = actor, batch, message
            else:
                results.update(zip(batch, pickle.loads(response), strict=True))
                idle_actors.append(actor)
        self._seconds_per_formula = (time.monotonic() - start_time) * actor_count / len(formulas)
        return [results[index] for index in range(len(formulas))]

    def _encode_batch(self, formulas: list[Formula]) -> bytes:
        """Attach the daily values of intraday reducers, since only this node has their bars."""
        reductions = list_reductions([*formulas, *self._library])
        grids = {r.text: self._engine.get_reduction_cache(r).get_grid(r) for r in reductions}
        return encode_message((formulas, grids))

    @cached_property
    def _panel_ref(self) -> ray.ObjectRef:
        """Ray copies the panel to each node once, and evaluators read it from shared memory."""
        return ray.put(self._panel)

    def _release_component(self, name: str) -> None:
        if name in self._queues:
            self._cluster.components.release_actor(name, self._queues.pop(name).actor)

    def _select_evaluators(self, round_width: int) -> list[Any]:
        count = (self._worker_index + 1) * round_width
        max_count = min(count, self._max_evaluators or count)
        return self._cluster.pool.wait_for_evaluators(max_count)[-round_width:]

    def _split_into_batches(self, formulas: Sequence[Formula], actor_count: int) -> list[Batch]:
        """Make one batch per actor, or several in a long round, for load balancing."""
        seconds = self._seconds_per_formula * len(formulas) / actor_count
        per_actor = max(1, ceil(seconds / _TARGET_BATCH_SECONDS)) if actor_count > 1 else 1
        count = min(len(formulas), actor_count * per_actor)
        by_size = sorted(range(len(formulas)), key=lambda index: -formulas[index].size)
        # Assign in alternating directions, so that the batches have similar total sizes.
        return [
            (*by_size[index :: 2 * count], *by_size[2 * count - 1 - index :: 2 * count])
            for index in range(count)
        ]
