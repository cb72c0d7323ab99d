"""Runs calls of native kernels, one at a time or in batches that release the GIL once."""

import ctypes
import threading
from array import array
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

OUT_OF_MEMORY, NOT_CONTIGUOUS = 1, 2
_END_OF_CALLS = bytes(8)

# Given the words of a sequence of calls, it runs them and returns 0 or an error status.
type Function = Callable[[bytes], int]
FUNCTION_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p)


class _ThreadState(threading.local):
    batch: KernelBatch | None = None


_thread_state = _ThreadState()


class KernelBatch:
    """A `with` block whose native kernels run in order at its end, with one release of the GIL.

    Inside the block, Python code must neither read their outputs nor write their inputs. Blocks
    cannot be nested.
    """

    _function: Function

    def __init__(self) -> None:
        self._calls = b""
        self._arguments: list[Any] = []  # The calls hold their addresses only.

    def __enter__(self) -> None:
        _thread_state.batch = self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        _thread_state.batch = None
        if self._calls and error_type is None:
            self._finish_block()

    def add_call(self, function: Function, call: bytes, arguments: Any) -> None:
        if not self._calls:
            self._function = function
        self._calls += call
        self._arguments.append(arguments)

    def _finish_block(self) -> None:
        _run_calls(self._function, self._calls)


class RecordedBatch(KernelBatch):
    """A batch that does not run at the end of its block, but on each `replay_calls`.

    It retains its arguments, and is not thread-safe.

    Args:
        placeholder: An argument of some of the calls, for which `replay_calls` substitutes another.
    """

    def __init__(self, placeholder: NDArray[Any]) -> None:
        super().__init__()
        self._placeholder = placeholder

    def replay_calls(self, substitute: NDArray[Any]) -> None:
        """Run the calls. `substitute` must have the placeholder's dtype and number of axes."""
        if (substitute.dtype, substitute.ndim) != (self._placeholder.dtype, self._placeholder.ndim):
            raise TypeError(
                f"substitute cannot have dtype={substitute.dtype}, ndim={substitute.ndim}."
            )
        for index in self._placeholder_indices:
            self._words[index] = id(substitute)
        _run_calls(self._function, self._words.tobytes())

    def _finish_block(self) -> None:
        self._words, address = array("q", self._calls), id(self._placeholder)
        self._placeholder_indices = [i for i, word in enumerate(self._words) if word == address]


def submit_call(function: Function, call: bytes, arguments: Any) -> None:
    """Run `call`, or add it to this thread's open batch, which keeps its `arguments` alive."""
    if batch := _thread_state.batch:
        batch.add_call(function, call, arguments)
    else:
        _run_calls(function, call)


def _run_calls(function: Function, calls: bytes) -> None:
    if status := function(calls + _END_OF_CALLS):
        if status == OUT_OF_MEMORY:
            raise MemoryError("A kernel cannot allocate its scratch buffers.")
        raise TypeError("A kernel's arrays must be C-contiguous.")
