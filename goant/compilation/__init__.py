"""Compilation and caching of kernels: Numba functions here, and traced kernels in `native`.

Numba is imported by the first call of one of its kernels. Scoring formulas usually makes none.
"""

import threading
from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any, TypedDict

from goant.compilation.cache import on_compile

__all__ = ["NO_REFERENCE_COUNTING", "compiled", "jitable", "on_compile"]


class _RuntimeOptions(TypedDict):  # mypy rejects a plain dict that is unpacked into `partial`
    _nrt: bool


# A `njit` option for kernels that allocate nothing. Reference counting is slow on narrow panels.
NO_REFERENCE_COUNTING = _RuntimeOptions(_nrt=False)

_unregistered_functions: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


class _LazyDispatcher:
    """A proxy of a Numba dispatcher. Other kernels can call it, since it forwards attributes."""

    def __init__(
        self, function: Callable[..., Any], dependencies: Iterable[str], options: dict[str, Any]
    ) -> None:
        self._dispatcher: Any = None
        self._arguments = function, (function.__module__, *dependencies), options
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self._load_dispatcher())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._load_dispatcher(), name)

    def _load_dispatcher(self) -> Any:
        from numba.extending import register_jitable

        from goant.compilation.internals import create_dispatcher

        with _lock:
            while _unregistered_functions:
                function, options = _unregistered_functions.pop()
                register_jitable(**{"no_cfunc_wrapper": True, **options})(function)
            self._dispatcher = self._dispatcher or create_dispatcher(*self._arguments)
        return self._dispatcher


def compiled(
    function: Callable[..., Any], *, dependencies: Iterable[str] = (), **options: Any
) -> Callable[..., Any]:
    """Apply `njit(nogil=True, error_model="numpy")`, with a disk cache that follows imports.

    Args:
        dependencies: Names of modules that affect the machine code, besides the module of
            `function` and its transitive imports.
        options: Further options of `njit`.
    """
    return _LazyDispatcher(function, dependencies, options)


def jitable[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator like `register_jitable(**options)`, which does not import Numba."""

    def register_function(function: F) -> F:
        _unregistered_functions.append((function, options))
        return function

    return register_function
