"""Named actors that host a strategy's components, such as the map and the islands.

An actor takes seconds to start and a component microseconds to build, so an actor outlives its
run and hosts the same kind of component for the next one.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from goant.cluster.codec import DeltaCodec
from goant.cluster.results import ActorLostError, get_actor_result

_serial_numbers = count(1)


class ComponentActor:
    """Its standard output is its log in the Ray dashboard."""

    def __init__(self) -> None:
        gc.freeze()  # Otherwise each full collection traverses Ray's and Numba's modules.
        self.clear_component()

    def clear_component(self) -> None:
        self._component: Any = None
        self._codec = DeltaCodec()

    def build_component(self, run_name: str, factory: Callable[..., Any], args: Any) -> None:
        print(f"Hosting a new {type(self).__name__} for run {run_name}", flush=True)
        self._component, self._codec = factory(*args), DeltaCodec()

    def execute_calls(self, messages: Sequence[bytes]) -> list[bytes]:
        return [
            self._codec.encode(getattr(self._component, method_name)(*args, **kwargs))
            for method_name, args, kwargs in map(self._codec.decode, messages)
        ]


@cache
def _create_actor_class(name: str) -> Any:
    """The dashboard and `ps` show an actor's class name: MentalMap for `mental-map`."""
    subclass = type(name.title().replace("-", ""), (ComponentActor,), {})
    # No CPU, since components run only while the evaluators are idle. No task events, since they
    # would grow the head's memory with each run.
    return ray.remote(num_cpus=0, enable_task_events=False)(subclass)


class ComponentActorPool:
    """The idle component actors, by component name."""

    def __init__(self) -> None:
        self._idle_actors: defaultdict[str, list[Any]] = defaultdict(list)

    def acquire_actor(self, name: str) -> Any:
        while self._idle_actors[name]:
            actor = self._idle_actors[name].pop()
            with suppress(ActorLostError):
                get_actor_result(actor.clear_component.remote())
                return actor
        # Every call is on a round's critical path, so components stay on the driver's node.
        node_id = ray.get_runtime_context().get_node_id()
        affinity = NodeAffinitySchedulingStrategy(node_id, soft=True)
        options = {"name": f"{name}-{next(_serial_numbers)}", "scheduling_strategy": affinity}
        return _create_actor_class(name).options(**options).remote()

    def release_actor(self, name: str, actor: Any) -> None:
        actor.clear_component.remote()
        self._idle_actors[name].append(actor)
