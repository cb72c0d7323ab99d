"""Proxies for hosted components, which batch the calls that `goant.search.hosting` marks.

Reading any result sends the queues of all the run's components. So admitting trials and reading
the map's view share one round trip, and the islands draft proposals in parallel.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import ray

from goant.cluster.codec import DeltaCodec
from goant.cluster.results import ActorLostError, get_actor_result
from goant.search.hosting import CallMode, get_call_mode
from goant.search.runtime import ComponentLostError


@dataclass
class _Call:
    message: bytes
    mode: CallMode
    is_done: bool = False
    result: Any = None


class ActorCallQueue:
    """The calls to one component, which are sent and completed in order."""

    def __init__(self, actor: Any, run_name: str, factory: Callable[..., Any], args: Any) -> None:
        self.actor = actor
        self._factory = factory
        self._codec = DeltaCodec()
        self._queued_calls: list[_Call] = []
        self._sent_batches: deque[tuple[ray.ObjectRef, list[_Call]]] = deque()
        self._sent_batches.append((actor.build_component.remote(run_name, factory, args), []))

    def enqueue_call(self, method_name: str, args: Any, kwargs: Any) -> _Call:
        # Encode now, since the caller may mutate the arguments afterwards.
        message = self._codec.encode((method_name, args, kwargs))
        self._queued_calls.append(_Call(message, get_call_mode(self._factory, method_name)))
        return self._queued_calls[-1]

    def send_calls(self) -> None:
        if any(call.mode is not CallMode.ONE_WAY for call in self._queued_calls):
            calls, self._queued_calls = self._queued_calls, []
            future = self.actor.execute_calls.remote([call.message for call in calls])
            self._sent_batches.append((future, calls))

    def wait_for_result(self, target: _Call) -> Any:
        while not target.is_done:
            future, calls = self._sent_batches[0]
            try:
                messages = get_actor_result(future) or []
            except ActorLostError as error:
                raise ComponentLostError(str(error)) from error
            self._sent_batches.popleft()
            for call, message in zip(calls, messages, strict=True):
                call.is_done, call.result = True, self._codec.decode(message)
        return target.result


class ComponentProxy:
    """`run_queues` holds the queues of all the run's components, including `queue`."""

    def __init__(self, queue: ActorCallQueue, run_queues: Iterable[ActorCallQueue]) -> None:
        self._queue = queue
        self._run_queues = run_queues

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        if method_name.startswith("_"):
            raise AttributeError(method_name)
        return partial(self._call_method, method_name)

    def _call_method(self, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        call = self._queue.enqueue_call(method_name, args, kwargs)
        if call.mode is CallMode.DEFERRED:
            return LazyList(partial(self._fetch_result, call))
        return None if call.mode is CallMode.ONE_WAY else self._fetch_result(call)

    def _fetch_result(self, call: _Call) -> Any:
        for queue in self._run_queues:
            queue.send_calls()
        return self._queue.wait_for_result(call)


class LazyList(Sequence[Any]):
    """A read-only list that is fetched on first access."""

    def __init__(self, fetch_items: Callable[[], Sequence[Any]]) -> None:
        self._fetch_items = fetch_items

    @cached_property
    def _items(self) -> list[Any]:
        return list(self._fetch_items())

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._items,)
