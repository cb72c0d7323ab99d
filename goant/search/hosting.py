"""Decorators that declare which calls to a hosted component a remote runtime may batch.

Overrides inherit the declaration. A call to an undecorated method blocks until it returns. The
local runtime ignores the declarations.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any


class CallMode(Enum):
    BLOCKING = auto()
    DEFERRED = auto()
    ONE_WAY = auto()


def deferred[Method: Callable[..., Sequence[Any]]](method: Method) -> Method:
    """Allow the call to be queued until its result, a read-only sequence, is first read."""
    vars(method)["call_mode"] = CallMode.DEFERRED
    return method


def one_way[Method: Callable[..., None]](method: Method) -> Method:
    """Allow the call to be queued until a later call to the same component needs a result."""
    vars(method)["call_mode"] = CallMode.ONE_WAY
    return method


def get_call_mode(component_class: Any, method_name: str) -> CallMode:
    """Return the mode that the class, or its nearest base class, declares for the method."""
    for base in getattr(component_class, "__mro__", ()):
        if mode := getattr(vars(base).get(method_name), "call_mode", None):
            return mode
    return CallMode.BLOCKING
