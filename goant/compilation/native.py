"""Kernels that emit their own LLVM code, and are called through ctypes without the GIL.

A call is a sequence of 8-byte words: the function's address, then each scalar's value or array
object's address. The function reads an array's data pointer and shape from the object, as NumPy's
C API does. It ends by making the call that follows, unless that address is 0, so that a
`KernelBatch` releases the GIL once.
"""

import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from goant.compilation.batches import FUNCTION_PROTOTYPE, NOT_CONTIGUOUS, Function, submit_call
from goant.compilation.cache import KernelStore, find_cache_directory, notify_compilation
from goant.compilation.machine_code import compile_module, get_processor, load_function

STATUS = ir.IntType(32)

_STACK_ALIGNMENT = 64
_WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_FUNCTION_TYPE = ir.FunctionType(STATUS, [_WORD.as_pointer()])
# The start of `PyArrayObject_fields`: header, data, nd, dimensions, strides, base, descr, flags.
_ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(_BYTE, object.__basicsize__), _WORD, STATUS, *[_WORD] * 4, STATUS]
)
_DATA_FIELD, _DIMENSIONS_FIELD, _FLAGS_FIELD = 1, 3, 7
_C_CONTIGUOUS_FLAG = 1


class ArrayArgument(NamedTuple):
    """A C-contiguous array in a kernel. Booleans are bytes."""

    data: ir.Value
    shape: list[ir.Value]


class _Variant(NamedTuple):
    address: int
    function: Function
    pack_call: Callable[..., bytes]


class NativeKernel:
    """A procedure of arrays, scalars and named tuples, compiled for each combination of types.

    A 0-d array is a scalar that is read when the kernel runs, so an earlier call can write it.

    Args:
        name: It is unique among the kernels of the first of `modules`.
        emit_body: Called with an `IRBuilder` and the arguments, in which an array is an
            `ArrayArgument` and a scalar an `ir.Value`.
        modules: The modules that, with their transitive imports, determine the machine code.
        optimizes_fully: See `compile_module`.
    """

    def __init__(
        self,
        name: str,
        emit_body: Callable[..., None],
        modules: tuple[str, ...],
        *,
        optimizes_fully: bool,
    ) -> None:
        self._optimizes_fully = optimizes_fully
        self.name, self._emit_body, self._modules = name, emit_body, modules
        self.variants: dict[tuple[Any, ...], _Variant] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> None:
        """Run the kernel, or queue it inside a `KernelBatch`.

        Raises:
            MemoryError: If the kernel cannot allocate its scratch buffers.
            TypeError: If an argument's type is not supported, or an array is not C-contiguous.
        """
        types: list[Any] = []
        words: list[Any] = []
        _flatten_arguments(arguments, types, words)
        variant = self.variants.get(key := tuple(types)) or self._load_variant(key, arguments)
        submit_call(variant.function, variant.pack_call(variant.address, *words), arguments)

    def _load_variant(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> _Variant:
        with self._lock:
            if key not in self.variants:
                description = repr((self._modules[0], self.name, key, get_processor()))
                symbol = f"{self.name}_{sha256(description.encode()).hexdigest()[:16]}"
                address = load_function(self._get_code(symbol, arguments), symbol)
                layout = struct.Struct("=Q" + _get_word_formats(arguments))
                self.variants[key] = _Variant(address, FUNCTION_PROTOTYPE(address), layout.pack)
            return self.variants[key]

    def _get_code(self, symbol: str, arguments: Sequence[Any]) -> bytes:
        directory = find_cache_directory(self._modules[0])
        store = KernelStore(self._modules, directory / self.name) if directory else None
        if (code := store.read_entry(symbol) if store else None) is None:
            notify_compilation()
            module = _emit_module(symbol, self._emit_body, arguments)
            code = compile_module(module, optimizes_fully=self._optimizes_fully)
            if store:
                store.write_entry(symbol, code)
        return code


def set_function_attributes(function: ir.Function) -> None:
    """Align the stack: a kernel is half as fast if a spilled vector happens to span two pages."""
    function.attributes.alignstack = _STACK_ALIGNMENT
    function.attributes.add("nounwind")  # llvmlite omits a lone `alignstack`.


def _flatten_arguments(arguments: Sequence[Any], types: list[Any], words: list[Any]) -> None:
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            types += argument.dtype, argument.ndim
            words.append(id(argument))
        else:
            types.append(type(argument))
            if isinstance(argument, tuple):
                _flatten_arguments(argument, types, words)
            else:
                words.append(argument)


def _get_word_formats(argument: Any) -> str:
    if isinstance(argument, tuple):
        return "".join(map(_get_word_formats, argument))
    return "d" if isinstance(argument, float | np.floating) else "q"


def _get_element_type(dtype: np.dtype[Any]) -> ir.Type:
    if dtype.isnative and dtype.kind in "biu":
        return ir.IntType(8 * dtype.itemsize)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"A kernel's array cannot have dtype={dtype}.")
    return ir.FloatType() if dtype == np.float32 else ir.DoubleType()


def _emit_module(symbol: str, emit_body: Callable[..., None], arguments: Any) -> ir.Module:
    function = ir.Function(ir.Module(symbol), _FUNCTION_TYPE, symbol)
    set_function_attributes(function)
    builder = ir.IRBuilder(function.append_basic_block())
    word_count = len(_get_word_formats(arguments))
    *pointers, next_call = (
        builder.gep(function.args[0], [_WORD(1 + i)]) for i in range(word_count + 1)
    )
    emit_body(builder, *_unpack_arguments(builder, arguments, map(builder.load, pointers)))
    next_address = builder.load(next_call)
    with builder.if_then(builder.icmp_unsigned("==", next_address, _WORD(0))):
        builder.ret(STATUS(0))
    next_function = builder.inttoptr(next_address, _FUNCTION_TYPE.as_pointer())
    builder.ret(builder.call(next_function, [next_call], tail=True))
    return function.module


def _unpack_arguments(builder: ir.IRBuilder, arguments: Any, words: Iterator[ir.Value]) -> Any:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield type(argument)(*_unpack_arguments(builder, argument, words))
        elif isinstance(argument, np.ndarray):
            yield _unpack_array(builder, argument, next(words))
        elif isinstance(argument, bool):
            yield builder.trunc(next(words), ir.IntType(1))
        elif isinstance(argument, int | np.integer):
            yield next(words)
        elif isinstance(argument, float | np.floating):
            yield builder.bitcast(next(words), ir.DoubleType())
        else:
            raise TypeError(f"A kernel's argument cannot be a {type(argument).__name__}.")


def _unpack_array(builder: ir.IRBuilder, array: Any, address: ir.Value) -> ArrayArgument | ir.Value:
    fields = builder.inttoptr(address, _ARRAY_OBJECT.as_pointer())
    data, dimensions, flags = (
        builder.load(builder.gep(fields, [STATUS(0), STATUS(index)]))
        for index in (_DATA_FIELD, _DIMENSIONS_FIELD, _FLAGS_FIELD)
    )
    layout = builder.and_(flags, STATUS(_C_CONTIGUOUS_FLAG))
    with builder.if_then(builder.icmp_unsigned("==", layout, STATUS(0))):
        builder.ret(STATUS(NOT_CONTIGUOUS))
    data = builder.inttoptr(data, _get_element_type(array.dtype).as_pointer())
    if array.ndim == 0:
        return builder.load(data)
    dimensions = builder.inttoptr(dimensions, _WORD.as_pointer())
    shape = [builder.load(builder.gep(dimensions, [_WORD(axis)])) for axis in range(array.ndim)]
    return ArrayArgument(data, shape)
