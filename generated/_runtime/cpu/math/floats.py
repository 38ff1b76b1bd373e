# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Small exact steps on the bits of floats, shared by the elementary functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from llvmlite import ir

from ..llvm.control import Variable, when
from ..llvm.values import (
    Operand,
    Value,
    abreast,
    any_lane,
    declare,
    fma,
    joined,
    largest_words,
    llvm_type,
    pieces,
    target,
    where,
)

_T = TypeVar("_T")
_USUAL_ROUNDING = ir.IntType(32)(4)


def by_type(x: Value, single: _T, double: _T) -> _T:
    return {"float32": single, "float64": double}[x.dtype]


def fraction_bits(x: Value) -> int:
    return by_type(x, 23, 52)


def exponent_bias(x: Value) -> int:
    return by_type(x, 127, 1023)


def smallest_normal(x: Value) -> float:
    return 2.0 ** (1 - exponent_bias(x))


def bits_of(number: float, x: Value) -> int:
    """The bit pattern of a number in the float type of `x`."""
    return int(np.array(number, x.dtype).view(by_type(x, "int32", "int64")))


def at_most(x: Value, limit: float) -> Value:
    """Keeps NaN, and is one instruction where a symmetric minimum is three."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    return where(x < limit, limit, x)


def unless_outside(
    usual: Value, x: Value, low: float, high: float, compute: Callable[[], Value]
) -> Value:
    """`compute()` unless low <= x < high. The bounds are +0.0, powers of two or infinity.

    Testing the largest rank spares the usual path from packing a mask of several registers.
    """
    lowest = bits_of(-0.0, x)
    rank = x.reinterpret() + (-lowest - bits_of(low, x))  # Whatever is below `low` wraps round.
    limit = lowest + bits_of(high, x) - bits_of(low, x)
    result = Variable(usual)
    with when(largest_words(rank, "smax") >= limit, likely=False):
        result.set(where(rank >= limit, compute(), usual))
    return result.get()


def any_beyond(x: Value, limit: float) -> Value:
    """Whether any lane is NaN, or as large in size as the limit, which is a power of two."""
    return any_lane(largest_words(abs(x).reinterpret(), "smax") >= bits_of(limit, x))


def shifted(x: Value, shift: Value) -> Value:
    return (x.reinterpret() + shift).reinterpret()


def sign_bit(x: Value) -> Value:
    return x.reinterpret() & bits_of(-0.0, x)


def flip_sign(x: Value, sign: Value) -> Value:
    return (x.reinterpret() ^ sign).reinterpret()


def leading_bits(x: Value, count: int) -> Value:
    """Cut to `count` significant bits, so that products are exact even without hardware FMA."""
    return (x.reinterpret() & -(1 << (fraction_bits(x) + 1 - count))).reinterpret()


def round_product(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The integer n nearest x * factor, and an integer whose low bits hold n + offset."""
    shifter = 1.5 * 2.0 ** fraction_bits(x) + offset
    shifted = fma(x, factor, shifter)
    return shifted - shifter, shifted.reinterpret()


def has_ldexp(x: Value) -> bool:
    """Whether `ldexp` serves. It reaches zero by underflow, on which some CPUs stall."""
    fills_registers = x.lanes >= by_type(x, 16, 8)
    return (
        target().machine.has_masks and fills_registers and not target().machine.stalls_on_subnormals
    )


def ldexp(x: Value, n: Value) -> Value:
    """x * 2**n for a whole float n, in one instruction that leaves the multipliers free."""
    lanes, suffix = by_type(x, (16, "ps"), (8, "pd"))
    vector, rest = llvm_type(x.dtype, lanes), [ir.IntType(lanes)(-1), _USUAL_ROUNDING]
    name = f"llvm.x86.avx512.mask.scalef.{suffix}.512"
    scale = declare(name, vector, vector, vector, vector, *(each.type for each in rest))
    pairs = zip(pieces(x, lanes), pieces(n, lanes), strict=True)
    return joined(
        [a.like(target().builder.call(scale, [a.ir, b.ir, a.ir, *rest])) for a, b in pairs]
    )


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Horner's rule, on two or more coefficients that start with the constant term."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = abreast(fma(total, x, coefficient))
    return total
