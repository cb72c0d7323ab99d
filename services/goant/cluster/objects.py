"""An object in an actor on a given node, such as a shard of a panel."""

import gc
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from goant.cluster.results import ActorLostError, get_actor_result, require_same_version
from goant.cluster.staging import FileReceiver, relocate_path, stage_files
from goant.errors import RunError
from goant.runs.jobs.backends import Node, WorkerLostError

_STARTUP_TIMEOUT_SECONDS = 900


class ObjectActor(FileReceiver):
    def create_object(self, factory: Callable[[], Any]) -> None:
        gc.freeze()
        self._object = factory()

    def call_method(self, method: str, *args: Any) -> Any:
        return getattr(self._object, method)(*args)


@cache
def _create_actor_class(name: str) -> Any:
    """The dashboard and `ps` show the object's class name."""
    return ray.remote(enable_task_events=False)(type(name, (ObjectActor,), {}))


def get_placement_options(node: Node, memory_bytes: int) -> dict[str, Any]:
    """Reserve memory on `node` but no CPU, since idle evaluators hold those for minutes."""
    affinity = NodeAffinitySchedulingStrategy(node.name, soft=False)
    return {"num_cpus": 0, "memory": memory_bytes, "scheduling_strategy": affinity}


class RayObject:
    """See `goant.runs.jobs.backends.HostedObject`. The actor ends when this is collected."""

    def __init__(
        self, node: Node, factory: Callable[[], Any], threads: int, memory_bytes: int
    ) -> None:
        options = get_placement_options(node, memory_bytes) | {"max_concurrency": threads}
        self.actor = _create_actor_class(factory.__name__).options(**options).remote()
        self._startup_calls = (
            self.actor.get_version.remote(),
            self.actor.create_object.remote(factory),
        )
        self._node, self._has_started = node, False

    def submit(self, method: str, *args: Any) -> Callable[[], Any]:
        if not self._has_started:
            version_call, creation_call = self._startup_calls
            if not ray.wait([version_call], timeout=_STARTUP_TIMEOUT_SECONDS)[0]:
                raise RunError(
                    f"A Ray node had no free memory for a shard in {_STARTUP_TIMEOUT_SECONDS} "
                    "seconds. Resume the run when the cluster's other work has finished."
                )
            require_same_version(partial(wait_for_call, version_call))
            wait_for_call(creation_call)
            self._has_started = True
        return partial(wait_for_call, self.actor.call_method.remote(method, *args))

    def copy_files(self, directory: Path, names: Sequence[str]) -> Path:
        paths = [directory / name for name in names]
        return relocate_path(
            stage_files(self.actor, self._node.name, paths, wait_for_call), directory
        )

    def close(self) -> None:
        ray.kill(self.actor)


def wait_for_call(call: ray.ObjectRef) -> Any:
    """Return the result of an actor's call. Raise `WorkerLostError` if the actor has died."""
    try:
        return get_actor_result(call)
    except ActorLostError as error:
        raise WorkerLostError(str(error)) from None
