"""The uses of Numba's undocumented API. Review this module before raising Numba's version cap."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import caching, compiler, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from goant.compilation.cache import KernelStore, notify_compilation
from goant.compilation.native import set_function_attributes


class _KernelLibrary(JITCodeLibrary):
    """The LLVM module of one kernel and its Python wrapper."""

    def add_ir_module(self, ir_module: ir.Module) -> None:
        for function in (f for f in ir_module.functions if f.blocks):
            if ir_module.name == "wrapper":
                # Unboxing arguments is quick, but optimising it takes as long as a small kernel.
                function.attributes |= {"noinline", "optnone"}
            else:
                set_function_attributes(function)
        super().add_ir_module(ir_module)


class _KernelCompiler(compiler.Compiler):
    """The `pipeline_class` of a kernel. Other Numba code in the process is unaffected."""

    def compile_extra(self, function: Any) -> Any:
        notify_compilation()
        library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class _KernelCache(caching.FunctionCache):
    """Numba's cache of compile results, with a `KernelStore` in place of its index file."""

    def __init__(self, function: Any, modules: tuple[str, ...]) -> None:
        super().__init__(function)
        self._store = KernelStore(modules, Path(self.cache_path, self._impl.filename_base))
        self._cache_file = self

    def load(self, key: Any) -> Any:
        code = self._store.read_entry(_format_variant(key))
        return code and pickle.loads(code)

    def save(self, key: Any, compile_result: Any) -> None:
        self._store.write_entry(_format_variant(key), serialize.dumps(compile_result))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its implementations and SciPy, which only compiling needs.
        rtsys.initialize(context)
        import_module("numba.cpython.hashing")  # It defines symbols that machine code may use.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):  # Numba creates the cache directory here.
            super().save_overload(signature, compile_result)


def _format_variant(key: Any) -> str:
    signature, processor, (_, closure_digest) = key
    versions = numba.__version__, llvmlite.__version__, np.__version__
    return repr(([argument.name for argument in signature], processor, closure_digest, versions))


def create_dispatcher(
    function: Callable[..., Any], modules: tuple[str, ...], options: dict[str, Any]
) -> Any:
    """Return the dispatcher of `compiled`, whose cache tracks `modules` and their imports."""
    options = {"pipeline_class": _KernelCompiler, "no_cfunc_wrapper": True, **options}
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba raises RuntimeError if no cache directory is writable; each process then compiles.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = _KernelCache(function, modules)
    return dispatcher


@intrinsic
def get_element_pointer(_: Any, address: Any, index: Any, dtype: Any) -> Any:
    """In a kernel, return an indexable pointer to element `index` of the array at `address`."""
    pointer_type = types.CPointer(dtype.dtype)

    def emit_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        array = builder.inttoptr(arguments[0], context.get_value_type(pointer_type))
        return builder.gep(array, [arguments[1]])

    return pointer_type(address, index, dtype), emit_code
