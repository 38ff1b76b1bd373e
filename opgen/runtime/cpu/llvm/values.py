"""Scalars and vectors that emit LLVM instructions when they are combined.

A function written on `Value` serves one lane or many, in either float type, with the same
bits in every lane. No fast-math is ever used, so NaN and infinity behave as in IEEE 754.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from llvmlite import ir

from ..machine import Machine, host

ELEMENTS = {
    "bool": ir.IntType(1),
    "int8": ir.IntType(8),
    "int16": ir.IntType(16),
    "int32": ir.IntType(32),
    "int64": ir.IntType(64),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
_WIDENING = list(ELEMENTS)
_SAME_WIDTH = {"float32": "int32", "float64": "int64", "int32": "float32", "int64": "float64"}


@dataclass(frozen=True)
class Target:
    """Where instructions go, the float type of the kernel, and its vector width."""

    builder: ir.IRBuilder
    real: str
    lanes: int
    machine: Machine = field(default_factory=host)

    @property
    def register_lanes(self) -> int:
        return self.machine.lanes(self.real)


_target: ContextVar[Target] = ContextVar("target")
target = _target.get


@contextmanager
def emitting(destination: Target) -> Iterator[None]:
    token = _target.set(destination)
    try:
        yield
    finally:
        _target.reset(token)


def llvm_type(dtype: str, lanes: int) -> ir.Type:
    return ELEMENTS[dtype] if lanes == 1 else ir.VectorType(ELEMENTS[dtype], lanes)


def _binary(
    on_floats: str, on_integers: str, reflected: bool = False
) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        a, b = align(other, self) if reflected else align(self, other)
        emit = getattr(target().builder, on_floats if a.is_float else on_integers)
        result = emit(a.ir, b.ir)
        if a.is_float and on_floats == "fmul":
            result.flags.append("contract")  # this has an effect only in `fused_sum`
        return a.like(result)

    return apply


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Operand) -> Value:
        a, b = align(self, other)
        builder = target().builder
        if a.is_float:
            emit = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_unsigned if a.dtype == "bool" else builder.icmp_signed
        return Value(emit(symbol, a.ir, b.ir), "bool", a.lanes)

    return apply


class Value:
    """One number, or one for each lane. Integers wrap, and `>>` shifts zeros in."""

    def __init__(self, instruction: ir.Value, dtype: str, lanes: int = 1) -> None:
        self.ir, self.dtype, self.lanes = instruction, dtype, lanes

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def like(self, instruction: ir.Value) -> Value:
        return Value(instruction, self.dtype, self.lanes)

    __add__, __radd__ = _binary("fadd", "add"), _binary("fadd", "add", True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", True)
    __truediv__, __rtruediv__ = _binary("fdiv", "sdiv"), _binary("fdiv", "sdiv", True)
    __mod__ = _binary("frem", "srem")  # it has the sign of the dividend, as in C
    __and__ = __rand__ = _binary("", "and_")
    __or__ = __ror__ = _binary("", "or_")
    __xor__ = __rxor__ = _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return self.like(target().builder.fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == "bool" else -1)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.is_float else where(self < 0, -self, self)

    def is_below(self, size: Value) -> Value:
        """0 <= self < size in one comparison, for a size that is not negative."""
        a, b = align(self, size)
        return Value(target().builder.icmp_unsigned("<", a.ir, b.ir), "bool", a.lanes)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the kernel runs; use where() or when()")

    def to(self, dtype: str) -> Value:
        """Convert the number. A float outside an integer type's range gives an arbitrary one."""
        if dtype == self.dtype:
            return self
        builder, result = target().builder, llvm_type(dtype, self.lanes)
        widens = _WIDENING.index(dtype) > _WIDENING.index(self.dtype)
        if dtype == "bool":
            return self != 0
        if self.dtype == "bool":
            emit = builder.uitofp if dtype.startswith("float") else builder.zext
        elif not dtype.startswith("float"):
            emit = builder.fptosi if self.is_float else builder.sext if widens else builder.trunc
        elif self.is_float:
            emit = builder.fpext if widens else builder.fptrunc
        else:
            emit = builder.sitofp
        return Value(emit(self.ir, result), dtype, self.lanes)

    def reinterpret(self) -> Value:
        """The same bits as an integer if this is a float, and the other way round."""
        dtype = _SAME_WIDTH[self.dtype]
        bits = target().builder.bitcast(self.ir, llvm_type(dtype, self.lanes))
        return Value(bits, dtype, self.lanes)

    def spread(self, lanes: int) -> Value:
        """Repeat a scalar in every lane."""
        if self.lanes == lanes:
            return self
        empty = ir.Constant(llvm_type(self.dtype, lanes), None)
        first = target().builder.insert_element(empty, self.ir, constant(0, "int32").ir)
        return Value(first, self.dtype, lanes).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes by number; those of `other` follow this value's own."""
        if len(picks) == 1:
            return self.lane(picks[0])
        mask = ir.Constant(llvm_type("int32", len(picks)), list(picks))
        second = self if other is None else other
        picked = target().builder.shuffle_vector(self.ir, second.ir, mask)
        return Value(picked, self.dtype, len(picks))

    def lane(self, number: Operand) -> Value:
        if self.lanes == 1:
            return self
        return Value(target().builder.extract_element(self.ir, lift(number).ir), self.dtype)


Operand: TypeAlias = Value | float


def constant(number: float, dtype: str) -> Value:
    number = float(number) if dtype.startswith("float") else int(number)
    return Value(ir.Constant(ELEMENTS[dtype], number), dtype)


def lift(operand: Operand) -> Value:
    """A Python number as a value of the kernel's own bool, integer or float type."""
    if isinstance(operand, Value):
        return operand
    return constant(operand, {bool: "bool", int: "int64"}.get(type(operand), target().real))


def align(*operands: Operand) -> list[Value]:
    """Give operands one type and lane count. Python numbers adapt to the values beside them."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype = max((value.dtype for value in values or map(lift, operands)), key=_WIDENING.index)
    lanes = max((value.lanes for value in values), default=1)
    return [
        (each.to(dtype) if isinstance(each, Value) else constant(each, dtype)).spread(lanes)
        for each in operands
    ]


def pieces(value: Value, lanes: int) -> list[Value]:
    starts = range(0, value.lanes, lanes)
    return [value.shuffle(range(start, min(start + lanes, value.lanes))) for start in starts]


def halves(value: Value) -> list[Value]:
    return pieces(value, value.lanes // 2)


def joined(parts: Sequence[Value]) -> Value:
    """The lanes of all parts in turn. Their number is a power of two."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [low.shuffle(range(2 * low.lanes), high) for low, high in pairs]
    return parts[0]


def lane_numbers(dtype: str, lanes: int) -> Value:
    return Value(ir.Constant(llvm_type(dtype, lanes), list(range(lanes))), dtype, lanes)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    a, b = align(then, otherwise)
    lanes = max(a.lanes, condition.lanes)
    a, b = a.spread(lanes), b.spread(lanes)
    return a.like(target().builder.select(condition.ir, a.ir, b.ir))


def declare(name: str, result: ir.Type, *parameters: ir.Type) -> ir.Function:
    module = target().builder.module
    return module.globals.get(name) or ir.Function(
        module, ir.FunctionType(result, parameters), name
    )


def type_suffix(dtype: str, lanes: int) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    return (f"v{lanes}" if lanes > 1 else "") + ELEMENTS[dtype].intrinsic_name  # type: ignore[no-any-return]


def intrinsic(name: str, *operands: Operand) -> Value:
    """Call an LLVM intrinsic whose operands and result have one type."""
    values = align(*operands)
    first, arguments = values[0], [value.ir for value in values]
    function = declare(
        f"llvm.{name}.{type_suffix(first.dtype, first.lanes)}",
        first.ir.type,
        *(argument.type for argument in arguments),
    )
    return first.like(target().builder.call(function, arguments))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once where the CPU can and twice where it cannot."""
    return intrinsic("fmuladd", a, b, c)


def least(a: Operand, b: Operand) -> Value:
    """Of two integers."""
    return intrinsic("smin", a, b)


def largest_words(integers: Value, maximum: str) -> Value:
    """Lanes folded into 256 bits by "smax" or "umax", each 32-bit word on its own.

    On many CPUs, only the halves of 64-bit lanes have a maximum.
    """
    words = integers.lanes * {"int32": 1, "int64": 2}[integers.dtype]
    if words <= 8:
        return integers
    bitcast = target().builder.bitcast
    folded = Value(bitcast(integers.ir, llvm_type("int32", words)), "int32", words)
    while folded.lanes > 8:
        folded = intrinsic(maximum, *halves(folded))
    lanes = 8 * integers.lanes // words
    return Value(bitcast(folded.ir, llvm_type(integers.dtype, lanes)), integers.dtype, lanes)


def fused_sum(total: Value, term: Value) -> Value:
    """A sum that may take in the multiplication behind its term, as `fma` does."""
    result = total + term
    if result.is_float:
        result.ir.flags.append("contract")
    return result


def lane_bits(mask: Value) -> Value:
    """An int64 whose bit i is set where lane i is true."""
    builder = target().builder
    packed = builder.bitcast(mask.ir, ir.IntType(mask.lanes))
    return Value(builder.zext(packed, ELEMENTS["int64"]), "int64")


def lowest_bit(bits: Value) -> Value:
    """The number of an int64's lowest bit that is set, or 64 if none is."""
    return intrinsic("ctpop", (bits & -bits) - 1)


def widened(mask: Value) -> Value:
    """All bits set where a mask holds, in lanes as wide as the kernel's floats."""
    return -mask.to(_SAME_WIDTH[target().real])


def opaque(value: Value) -> Value:
    """The same value, of which the optimiser knows nothing."""
    if value.is_float:
        return intrinsic("arithmetic.fence", value)
    return opaque(value.reinterpret()).reinterpret()


def unanalysed(word: Value) -> Value:
    """The same integer. LLVM would give each sum of it a counter, and run out of registers."""
    signature = ir.FunctionType(word.ir.type, [word.ir.type])
    return word.like(target().builder.asm(signature, "", "=r,0", [word.ir], False))


def abreast(value: Value, pinned: bool = False) -> Value:
    """The same floats, with all their 256-bit registers computed before any is used.

    When short of registers, LLVM would finish each chain of steps before it starts the next, and
    the core would wait for every step. Unless they are `pinned`, it may also put the steps off
    until after later branches, and meanwhile spill all that they need.
    """
    lanes = 8 if value.dtype == "float32" else 4
    machine = target().machine
    if not machine.has_fma or machine.vector_bytes != 32 or value.lanes <= lanes:
        return value
    builder, parts = target().builder, pieces(value, lanes)
    kinds, count = [part.ir.type for part in parts], len(parts)
    signature = ir.FunctionType(ir.LiteralStructType(kinds), kinds)
    ties = ",".join(["=x"] * count + [*map(str, range(count))])
    tied = builder.asm(signature, "", ties, [part.ir for part in parts], pinned)
    return joined([part.like(builder.extract_value(tied, n)) for n, part in enumerate(parts)])


def any_lane(mask: Value) -> Value:
    if mask.lanes > 8 and not target().machine.has_masks:
        bits = opaque(widened(mask))
        while bits.lanes > (8 if bits.dtype == "int32" else 4):
            low, high = halves(bits)
            bits = low | high
        mask = bits < 0
    return mask if mask.lanes == 1 else lane_bits(mask) != 0


def read_memory(address: Value, dtype: str, lanes: int = 1) -> Value:
    builder = target().builder
    pointer = builder.inttoptr(address.ir, llvm_type(dtype, lanes).as_pointer())
    return Value(builder.load(pointer, align=1), dtype, lanes)


def write_memory(address: Value, value: Value) -> None:
    builder, data = target().builder, value.ir
    builder.store(data, builder.inttoptr(address.ir, data.type.as_pointer()), align=1)


def clear(address: Value, size: Value) -> None:
    builder, byte = target().builder, ELEMENTS["int8"]
    arguments = [builder.inttoptr(address.ir, byte.as_pointer()), byte(0), size.ir, lift(False).ir]
    builder.call(
        declare("llvm.memset.p0.i64", ir.VoidType(), *(a.type for a in arguments)), arguments
    )
