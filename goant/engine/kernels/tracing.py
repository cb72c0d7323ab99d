"""Compiles a Python function of traced values into a cached native kernel.

The function runs once, at compile time, and its operations on `Value`s become the kernel's body.
Python loops, tuples and calls therefore cost nothing at run time; only `loop`, `emit_if` and
`LoopVariables` emit control flow. Explicit vectors keep a window's state in registers, and compile
several times faster than auto-vectorised loops.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from pathlib import Path
from typing import Any

from llvmlite import ir

from goant.compilation.batches import OUT_OF_MEMORY
from goant.compilation.native import STATUS, ArrayArgument, NativeKernel
from goant.engine.arrays import CACHE_LINE
from goant.engine.kernels import lanes
from goant.engine.kernels.lanes import BUILDER, INT32, LANE_COUNT, WIDTH, Operand, Value, call_llvm

Kernel = Callable[..., None]

_SCRATCH_ALIGNMENT = 2 * CACHE_LINE
_LIVE_ALLOCATIONS: ContextVar[list[ir.Value]] = ContextVar("live_allocations")
# Any module of this package may define a rule.
_RULE_MODULES = [f"{__package__}.{path.stem}" for path in Path(__file__).parent.glob("[a-z]*.py")]


def build_kernel(
    name: str, trace: Callable[..., None], lane_count: int = WIDTH, *, optimizes_fully: bool = False
) -> NativeKernel:
    """Return a kernel that compiles on its first call.

    `trace` takes a `TracedArray` per array and a `Value` per scalar. A named tuple keeps its class,
    and its fields are wrapped likewise. For `optimizes_fully`, see `compile_module`.
    """

    def emit_body(builder: ir.IRBuilder, *arguments: Any) -> None:
        BUILDER.set(builder)
        LANE_COUNT.set(lane_count)
        _LIVE_ALLOCATIONS.set([])
        trace(*map(_wrap_argument, arguments))

    module_name = (trace.func if isinstance(trace, partial) else trace).__module__
    return NativeKernel(
        name, emit_body, (module_name, *_RULE_MODULES), optimizes_fully=optimizes_fully
    )


def _wrap_argument(argument: Any) -> Any:
    if isinstance(argument, ArrayArgument):
        return TracedArray(argument)
    if isinstance(argument, tuple):
        return type(argument)(*map(_wrap_argument, argument))
    return Value(argument)


@contextmanager
def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    """Yield the index of a loop like `range`, with a positive `step`."""
    counter = LoopVariables(lanes.make_constant(start))
    with loop_while(lambda: counter.value < stop):
        index = counter.value
        yield index
        counter.set_values(index + step)


@contextmanager
def loop_while(emit_condition: Callable[[], Value]) -> Iterator[None]:
    builder = BUILDER.get()
    header, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(header)
    builder.position_at_end(header)
    builder.cbranch(emit_condition().raw, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(header)
    builder.position_at_end(end)


@contextmanager
def emit_if(condition: Value) -> Iterator[None]:
    with BUILDER.get().if_then(condition.raw):
        yield


class LoopVariables:
    """Mutable values that persist from one loop iteration to the next."""

    def __init__(self, *initial: Value) -> None:
        builder = BUILDER.get()
        with builder.goto_entry_block():  # LLVM promotes only these slots to registers.
            self._slots = [builder.alloca(value.raw.type) for value in initial]
        self.set_values(*initial)

    @property
    def value(self) -> Value:
        """The only variable."""
        (value,) = self.get_values()
        return value

    def get_values(self) -> tuple[Value, ...]:
        return tuple(Value(BUILDER.get().load(slot)) for slot in self._slots)

    def set_values(self, *values: Value) -> None:
        for value, slot in zip(values, self._slots, strict=True):
            BUILDER.get().store(value.raw, slot)

    def add_terms(self, *terms: Operand) -> None:
        """Add one term to each variable."""
        self.set_values(*map(Value.__add__, self.get_values(), terms, strict=True))


class TracedArray:
    """A C-contiguous array with flat indices.

    Attributes:
        checks_bounds: Whether `load_lanes` and `store_lanes` mask the lanes past the end.
    """

    checks_bounds = True

    def __init__(self, array: ArrayArgument) -> None:
        self._data, self.shape = array.data, tuple(map(Value, array.shape))
        self.size = reduce(Value.__mul__, self.shape)
        self._vector_type = ir.VectorType(array.data.type.pointee, LANE_COUNT.get())

    def __getitem__(self, index: Operand) -> Value:
        """Load one element."""
        return Value(BUILDER.get().load(self._get_address(index)))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        """Store one element, converted to the array's type."""
        element = lanes.make_constant(value).to(self._vector_type.element)
        BUILDER.get().store(element.raw, self._get_address(index))

    def load_lanes(self, index: Value) -> Value:
        if not self.checks_bounds:
            return self.load_unchecked(index)
        zeros = self._vector_type(None)
        loaded = LoopVariables(Value(zeros))
        with self._branch_on_bounds(index) as (in_bounds, at_boundary):
            with in_bounds:
                loaded.set_values(self.load_unchecked(index))
            with at_boundary:
                name, *arguments = self._prepare_masked_call("load", index)
                loaded.set_values(Value(call_llvm(name, self._vector_type, *arguments, zeros)))
        return loaded.get_values()[0]

    def store_lanes(self, index: Value, vector: Value) -> None:
        if not self.checks_bounds:
            self.store_unchecked(index, vector)
            return
        with self._branch_on_bounds(index) as (in_bounds, at_boundary):
            with in_bounds:
                self.store_unchecked(index, vector)
            with at_boundary:
                name, *arguments = self._prepare_masked_call("store", index)
                call_llvm(name, ir.VoidType(), vector.raw, *arguments)

    def load_unchecked(self, index: Value, count: int | None = None) -> Value:
        vector_type = ir.VectorType(self._vector_type.element, count or self._vector_type.count)
        address = self._get_vector_address(index, vector_type)
        return Value(BUILDER.get().load(address, align=1))

    def store_unchecked(self, index: Value, vector: Value) -> None:
        BUILDER.get().store(vector.raw, self._get_vector_address(index, vector.raw.type), align=1)

    def prefetch_element(self, index: Value, cache_level: int = 1) -> None:
        """Prefetch the element at `index`, which may be out of bounds."""
        address = BUILDER.get().bitcast(self._get_address(index), ir.IntType(8).as_pointer())
        read_access, locality, data_cache = INT32(0), INT32(4 - cache_level), INT32(1)
        call_llvm("llvm.prefetch.p0", ir.VoidType(), address, read_access, locality, data_cache)

    def _get_address(self, index: Operand) -> ir.Value:
        return _offset_pointer(self._data, index)

    def _get_vector_address(self, index: Value, vector_type: ir.VectorType) -> ir.Value:
        return BUILDER.get().bitcast(self._get_address(index), vector_type.as_pointer())

    def _branch_on_bounds(self, index: Value) -> Any:
        return BUILDER.get().if_else(
            (index <= self.size - self._vector_type.count).raw, likely=True
        )

    def _prepare_masked_call(self, action: str, index: Value) -> tuple[Any, ...]:
        """Return the intrinsic's name, and its address, alignment and mask arguments."""
        name = f"llvm.masked.{action}.{lanes.get_type_suffix(self._vector_type)}.p0"
        mask = lanes.make_lane_indices() < lanes.select_min(self.size - index, LANE_COUNT.get())
        return name, self._get_vector_address(index, self._vector_type), INT32(1), mask.raw


class ScratchBuffer:
    """Temporary heap memory: indexed slots that hold values of one type."""

    def __init__(self, data: ir.Value) -> None:
        self._data, self.slot_type = data, data.type.pointee

    def __getitem__(self, slot: Operand) -> Value:
        return Value(BUILDER.get().load(_offset_pointer(self._data, slot)))

    def __setitem__(self, slot: Operand, value: Value) -> None:
        BUILDER.get().store(value.raw, _offset_pointer(self._data, slot))

    def load_lanes(self, slot: Operand) -> Value:
        """Load consecutive scalar slots as a vector."""
        return Value(BUILDER.get().load(self._get_vector_address(slot), align=1))

    def store_lanes(self, slot: Operand, vector: Value) -> None:
        """Store a vector in consecutive scalar slots."""
        BUILDER.get().store(vector.raw, self._get_vector_address(slot), align=1)

    def view_as(self, slot_type: ir.Type) -> ScratchBuffer:
        """Reinterpret the memory. As scalars, vectors have the index slot * lane count + lane."""
        return ScratchBuffer(BUILDER.get().bitcast(self._data, slot_type.as_pointer()))

    def _get_vector_address(self, slot: Operand) -> ir.Value:
        vector_type = ir.VectorType(self.slot_type, LANE_COUNT.get())
        return BUILDER.get().bitcast(_offset_pointer(self._data, slot), vector_type.as_pointer())


@contextmanager
def allocate_scratch(count: Operand, prototype: Value) -> Iterator[ScratchBuffer]:
    """Yield `count` uninitialised slots. If memory runs out, the kernel raises `MemoryError`."""
    builder, allocations = BUILDER.get(), _LIVE_ALLOCATIONS.get()
    pointer_type = prototype.raw.type.as_pointer()
    null = builder.inttoptr(lanes.INT64(0), pointer_type)
    byte_count = _get_pointer_bits(_offset_pointer(null, count)) + _SCRATCH_ALIGNMENT
    memory = call_llvm("malloc", lanes.INT8.as_pointer(), byte_count.raw)
    with emit_if(_get_pointer_bits(memory).equals(0)):
        for allocation in allocations:
            call_llvm("free", ir.VoidType(), allocation)
        builder.ret(STATUS(OUT_OF_MEMORY))
    allocations.append(memory)
    padding = -_get_pointer_bits(memory) & (_SCRATCH_ALIGNMENT - 1)
    yield ScratchBuffer(builder.bitcast(_offset_pointer(memory, padding), pointer_type))
    call_llvm("free", ir.VoidType(), allocations.pop())


def _offset_pointer(pointer: ir.Value, index: Operand) -> ir.Value:
    return BUILDER.get().gep(pointer, [lanes.make_constant(index).to(lanes.INT64).raw])


def _get_pointer_bits(pointer: ir.Value) -> Value:
    return Value(BUILDER.get().ptrtoint(pointer, lanes.INT64))
