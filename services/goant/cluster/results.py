"""Translation of Ray's exceptions."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import ray
from ray import exceptions

from goant.errors import GoAntError, RunError


class ActorLostError(Exception):
    """The actor's process or node died. The call may succeed on another actor."""


def get_actor_result(call: ray.ObjectRef, timeout: float | None = None) -> Any:
    """Wait for the call's result. A `GoAntError` is re-raised unwrapped, as it is without Ray."""
    try:
        return ray.get(call, timeout=timeout)
    except exceptions.RayTaskError as error:
        if isinstance(error.cause, GoAntError):
            raise error.cause from None
        raise
    except (
        exceptions.RayActorError,
        exceptions.ActorUnschedulableError,
        exceptions.NodeDiedError,
        exceptions.OutOfMemoryError,
        exceptions.ObjectLostError,
    ) as error:
        raise ActorLostError(str(error).strip().rpartition("\n")[2]) from error


def require_same_version(get_node_version: Callable[[], str]) -> None:
    """Raise `RunError` unless the result of a call to an actor is this version of GoAnt."""
    try:
        node_version = get_node_version()
    except exceptions.RayTaskError as error:
        node_version = f"no importable version ({str(error).strip().splitlines()[-1]})"
    if node_version != version("goant"):
        raise RunError(
            f"Every Ray node needs GoAnt {version('goant')}, but one has {node_version}."
        )
