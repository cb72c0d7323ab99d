"""Traced values, which emit LLVM instructions when Python's operators are applied to them.

A value is a scalar or a vector of `WIDTH` lanes, unless a kernel requests another count. LLVM maps
the lanes to the processor's registers. Results are bit-identical on every processor: no operation
is fused or reordered, and a kernel that uses `REGISTER_WIDTH` never combines its lanes.

`tracing` builds whole kernels from these values.
"""

from collections.abc import Callable
from contextvars import ContextVar
from math import inf, nan
from typing import Any

from llvmlite import ir

from goant.compilation.machine_code import get_processor

WIDTH = 16
# For kernels whose state would spill from the registers at `WIDTH`, except with AVX-512.
REGISTER_WIDTH = 16 if "+avx512f" in get_processor().features.split(",") else 8
INT8, INT16, INT32, INT64 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()
_PROMOTION_ORDER = (ir.IntType(1), INT8, INT16, INT32, INT64, FLOAT32, FLOAT64)

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")
LANE_COUNT = ContextVar("lane_count", default=WIDTH)


def _define_arithmetic(
    float_instruction: str, integer_instruction: str, *, reflected: bool = False
) -> Callable[..., Value]:
    def emit_operation(left: Value, right: Operand) -> Value:
        a, b = _promote_operands(right, left) if reflected else _promote_operands(left, right)
        emit = getattr(BUILDER.get(), float_instruction if a.is_float else integer_instruction)
        return Value(emit(a.raw, b.raw))

    return emit_operation


def _define_comparison(symbol: str) -> Callable[..., Value]:
    def emit_operation(left: Value, right: Operand) -> Value:
        a, b = _promote_operands(left, right)
        builder = BUILDER.get()
        emit = builder.fcmp_ordered if a.is_float else builder.icmp_signed
        return Value(emit(symbol, a.raw, b.raw))

    return emit_operation


class Value:
    """A scalar or vector. Mixed operands take the vector's element type, else the wider type."""

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw
        self.has_lanes = isinstance(raw.type, ir.VectorType)
        self.count: int = raw.type.count if self.has_lanes else 1
        self.element = raw.type.element if self.has_lanes else raw.type
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _define_arithmetic("fadd", "add")
    __mul__ = __rmul__ = _define_arithmetic("fmul", "mul")
    __sub__ = _define_arithmetic("fsub", "sub")
    __rsub__ = _define_arithmetic("fsub", "sub", reflected=True)
    __and__ = _define_arithmetic("and_", "and_")
    __or__ = _define_arithmetic("or_", "or_")
    __xor__ = _define_arithmetic("xor", "xor")
    __lshift__ = _define_arithmetic("shl", "shl")
    __rshift__ = _define_arithmetic("ashr", "ashr")
    __floordiv__ = _define_arithmetic("sdiv", "sdiv")
    __lt__ = _define_comparison("<")
    __le__ = _define_comparison("<=")
    __gt__ = _define_comparison(">")
    __ge__ = _define_comparison(">=")
    equals = _define_comparison("==")

    def __truediv__(self, other: Operand) -> Value:
        a, b = _promote_operands(self if self.is_float else self.to(FLOAT64), other)
        return Value(BUILDER.get().fdiv(a.raw, b.raw))

    def __rtruediv__(self, other: float) -> Value:
        return make_constant(float(other)) / self

    def __neg__(self) -> Value:
        return Value(BUILDER.get().fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return Value(BUILDER.get().not_(self.raw))

    def __abs__(self) -> Value:
        return self._call_intrinsic("fabs") if self.is_float else select_max(self, -self)

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no Python truth value: use `where` or `emit_if`.")

    def sqrt(self) -> Value:
        return self._call_intrinsic("sqrt")

    def floor(self) -> Value:
        return self._call_intrinsic("floor")

    def rint(self) -> Value:
        return self._call_intrinsic("rint")

    def count_leading_zeros(self) -> Value:
        return self._call_intrinsic("ctlz", ir.IntType(1)(0))

    def has_true_lane(self) -> Value:
        builder, bits = BUILDER.get(), ir.IntType(self.count)
        return Value(builder.icmp_unsigned("!=", builder.bitcast(self.raw, bits), bits(0)))

    def is_nan(self) -> Value:
        return Value(BUILDER.get().fcmp_unordered("uno", self.raw, self.raw))

    def to(self, element: ir.Type) -> Value:
        """Convert numerically to the type `element`. True becomes 1."""
        if element == self.element:
            return self
        builder = BUILDER.get()
        to_float = not isinstance(element, ir.IntType)
        if self.is_float and to_float:
            convert = builder.fpext if element == FLOAT64 else builder.fptrunc
        elif self.is_float:
            convert = builder.fptosi
        elif self.element.width == 1:
            convert = builder.uitofp if to_float else builder.zext
        elif to_float:
            convert = builder.sitofp
        else:
            convert = builder.sext if element.width > self.element.width else builder.trunc
        return Value(convert(self.raw, self._get_type_like(element)))

    def view(self, element: ir.Type) -> Value:
        """Reinterpret the bits as the type `element`."""
        return Value(BUILDER.get().bitcast(self.raw, self._get_type_like(element)))

    def broadcast_scalar(self, count: int | None = None) -> Value:
        """Copy a scalar to `count` lanes, by default the kernel's."""
        if self.has_lanes:
            return self
        count = count or LANE_COUNT.get()
        undefined = ir.VectorType(self.element, count)(ir.Undefined)
        first_lane = Value(BUILDER.get().insert_element(undefined, self.raw, INT32(0)))
        return first_lane._shuffle_lanes([0] * count)

    def sum_lanes(self) -> Value:
        return self.reduce_lanes(Value.__add__)

    def reduce_lanes(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Return a scalar, by combining the lower and upper halves of the lanes repeatedly."""
        result, count = self, self.count
        while count > 1:
            count //= 2
            lower, upper = list(range(count)), list(range(count, 2 * count))
            result = combine(result._shuffle_lanes(lower), result._shuffle_lanes(upper))
        return Value(BUILDER.get().extract_element(result.raw, INT32(0)))

    def list_lanes(self) -> list[Value]:
        builder = BUILDER.get()
        return [Value(builder.extract_element(self.raw, INT32(i))) for i in range(self.count)]

    def sum_pairs(self) -> Value:
        """Add adjacent lanes, which halves the lane count."""
        evens, odds = (list(range(first, self.count, 2)) for first in (0, 1))
        return self._shuffle_lanes(evens) + self._shuffle_lanes(odds)

    def _shuffle_lanes(self, indices: list[int]) -> Value:
        mask = ir.VectorType(INT32, len(indices))(indices)
        return Value(BUILDER.get().shuffle_vector(self.raw, self.raw, mask))

    def _get_type_like(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, self.count) if self.has_lanes else element

    def _call_intrinsic(self, name: str, *flags: ir.Value) -> Value:
        name = f"llvm.{name}.{get_type_suffix(self.raw.type)}"
        return Value(call_llvm(name, self.raw.type, self.raw, *flags))


Operand = Value | float


def make_constant(number: Operand) -> Value:
    if isinstance(number, Value):
        return number
    return Value(INT64(number) if isinstance(number, int) else FLOAT64(number))


def make_filled(number: Operand, element: ir.Type) -> Value:
    return make_constant(number).to(element).broadcast_scalar()


def make_lane_indices(element: ir.Type = INT32, count: int | None = None) -> Value:
    count = count or LANE_COUNT.get()
    return Value(ir.VectorType(element, count)(list(range(count))))


def make_vector(scalars: list[Value]) -> Value:
    vector = ir.VectorType(scalars[0].element, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = BUILDER.get().insert_element(vector, scalar.raw, INT32(lane))
    return Value(vector)


def add_exact_product(total: Value, a: Value, b: Value) -> Value:
    """Return total + a * b. The result must be exact, since only some processors fuse the two."""
    if not total.is_float:
        return total + a * b
    name = f"llvm.fmuladd.{get_type_suffix(total.raw.type)}"
    return Value(call_llvm(name, total.raw.type, a.raw, b.raw, total.raw))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _promote_operands(if_true, if_false)
    if condition.has_lanes and not a.has_lanes:
        a, b = make_filled(a, FLOAT32), make_filled(b, FLOAT32)
    return Value(BUILDER.get().select(condition.raw, a.raw, b.raw))


def select_min(a: Value, b: Operand) -> Value:
    """Return the minimum, or `b` if either is NaN, as the x86 instruction does."""
    return where(a < b, a, b)


def select_max(a: Value, b: Operand) -> Value:
    """Return the maximum, or `b` if either is NaN, as the x86 instruction does."""
    return where(a > b, a, b)


def round_for_storage(result: Value) -> Value:
    """Round to float32, and replace a non-finite result by NaN."""
    rounded = result.to(FLOAT32)
    return where(abs(rounded) < inf, rounded, nan)


def call_llvm(name: str, return_type: ir.Type, *arguments: Any) -> ir.Value:
    builder = BUILDER.get()
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def get_type_suffix(llvm_type: ir.Type) -> str:
    """Return the suffix that denotes `llvm_type` in the name of an LLVM intrinsic."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def _promote_operands(left: Operand, right: Operand) -> tuple[Value, Value]:
    a, b = make_constant(left), make_constant(right)
    dominant = max(a, b, key=lambda value: (value.has_lanes, _PROMOTION_ORDER.index(value.element)))
    a, b = a.to(dominant.element), b.to(dominant.element)
    count = dominant.count
    return (a.broadcast_scalar(count), b.broadcast_scalar(count)) if dominant.has_lanes else (a, b)
