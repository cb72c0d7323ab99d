"""Fast pickling for actor calls, of which a round makes many."""

import copyreg
import io
import pickle
from collections.abc import Callable
from dataclasses import fields
from operator import attrgetter
from typing import Any

from goant.archive.view import Cell, Elite, MapView, Placement
from goant.evaluation.result import Evaluation, Metrics
from goant.formula.tree import Formula
from goant.search.trial import Proposal, Trial

type Reducer = Callable[[Any], tuple[Any, ...]]


def _create_constructor_reducer(cls: type) -> Reducer:
    get_values = attrgetter(*(field.name for field in fields(cls)))
    return lambda instance: (cls, get_values(instance))


# Pickle's default reduction of a frozen, slotted dataclass is several times slower.
_REDUCERS: dict[type, Reducer] = {
    cls: _create_constructor_reducer(cls)
    for cls in (Formula, Metrics, Evaluation, Proposal, Trial, Placement, Elite, Cell)
}


# A memo keeps every view that it has seen alive, so it is replaced after this many bytes.
_MAX_MEMO_BYTES = 8 << 20


def _create_pickler(buffer: io.BytesIO, reducers: dict[type, Reducer]) -> pickle.Pickler:
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, **_REDUCERS, **reducers}
    return pickler


def encode_message(value: object, reducers: dict[type, Reducer] | None = None) -> bytes:
    """Serialize `value` for `pickle.loads`."""
    _create_pickler(buffer := io.BytesIO(), reducers or {}).dump(value)
    return buffer.getvalue()


class DeltaCodec:
    """One endpoint of a channel whose messages are all decoded, in the order of encoding.

    Every island receives a view of the map every round, in which few cells, and fewer formulas,
    have changed. Views are immutable, so they go through one pickler whose memo outlives the
    message: an object that an earlier view contained is sent as a reference.
    """

    def __init__(self) -> None:
        self._output, self._input = io.BytesIO(), io.BytesIO()
        self._view_pickler = _create_pickler(self._output, {})
        self._view_unpickler = pickle.Unpickler(self._input)
        self._memo_bytes = 0

    def encode(self, value: object) -> bytes:
        return encode_message(value, {MapView: self._reduce_view})

    def decode(self, message: bytes) -> Any:
        return _ViewUnpickler(message, self._restore_view).load()

    def _reduce_view(self, view: MapView) -> tuple[Any, ...]:
        if is_reset := self._memo_bytes > _MAX_MEMO_BYTES:
            self._view_pickler.clear_memo()
            self._memo_bytes = 0
        _replace_content(self._output, b"")
        self._view_pickler.dump(view)
        self._memo_bytes += self._output.tell()
        return _restore_view, (self._output.getvalue(), is_reset)

    def _restore_view(self, content: bytes, is_reset: bool) -> MapView:
        if is_reset:
            self._view_unpickler = pickle.Unpickler(self._input)
        _replace_content(self._input, content)
        return self._view_unpickler.load()


def _replace_content(buffer: io.BytesIO, content: bytes) -> None:
    buffer.seek(0)
    buffer.truncate(buffer.write(content))
    buffer.seek(0)


def _restore_view(content: bytes, is_reset: bool) -> MapView:
    """A placeholder that pickles reference by name, and that `_ViewUnpickler` replaces."""
    raise pickle.UnpicklingError("Only DeltaCodec.decode can read a DeltaCodec message.")


class _ViewUnpickler(pickle.Unpickler):
    def __init__(self, message: bytes, restore_view: Callable[[bytes, bool], MapView]) -> None:
        super().__init__(io.BytesIO(message))
        self._restore_view = restore_view

    def find_class(self, module: str, name: str) -> Any:
        if name == _restore_view.__name__ and module == __name__:
            return self._restore_view
        return super().find_class(module, name)
