"""Conditions on lanes, in a form that stays cheap across branches."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ..llvm.control import Variable, when
from ..llvm.values import (
    Operand,
    Value,
    align,
    declare,
    halves,
    joined,
    lift,
    llvm_type,
    opaque,
    pieces,
    target,
    where,
    widened,
)
from .arithmetic import isnan

_PACKED = 32  # lanes whose bytes fill a register


def logic(combine: Callable[[Value, Value], Value]) -> Callable[[Operand, Operand], Value]:
    """Without mask registers, LLVM would pack a combined mask into bytes at each branch."""

    def apply(a: Operand, b: Operand) -> Value:
        first, second = lift(a), lift(b)
        lanes = max(first.lanes, second.lanes)
        if lanes == 1 or target().machine.has_masks:
            return combine(first, second)
        return combine(*(opaque(widened(each)).spread(lanes) for each in (first, second))) < 0

    return apply


def as_bytes(mask: Value) -> Value:
    """A 0 or 1 for each lane. With AVX2, LLVM would put the lanes in order after each packing."""
    if (
        mask.lanes % _PACKED
        or target().real != "float32"
        or target().machine.has_masks
        or not target().machine.has_avx2
    ):
        return mask.to("int8")

    def packed(name: str, element: str, low: Value, high: Value) -> Value:
        result = llvm_type(element, 2 * low.lanes)
        function = declare(f"llvm.x86.avx2.{name}", result, low.ir.type, high.ir.type)
        return Value(target().builder.call(function, [low.ir, high.ir]), element, 2 * low.lanes)

    order = [n & 3 | (n & 4) << 2 | n >> 3 << 2 for n in range(_PACKED)]
    parts = []
    for part in pieces(opaque(widened(mask)), _PACKED):
        shorts = (packed("packssdw", "int16", *halves(half)) for half in halves(part))
        parts.append(packed("packsswb", "int8", *shorts).shuffle(order) & 1)
    return joined(parts)


def reaches(term: Value, extreme: Value) -> Value:
    """Whether a term equals the max or min that it is part of, or is NaN."""
    if extreme.lanes > 1 or term.lanes == 1:
        return logic(operator.or_)(term == extreme, isnan(term))

    def held(mask: Value) -> Value:
        return mask if target().machine.has_masks else opaque(widened(mask))

    result = Variable(held(term == extreme))
    with when(isnan(extreme), likely=False):
        result.set(held(isnan(term)))
    return result.get() if target().machine.has_masks else result.get() < 0


def patch(usual: Operand, condition: Value, exceptional: Operand) -> Value:
    """A `where` that costs nothing when no lane takes the exception."""
    usual, exceptional = align(usual, exceptional)
    result = Variable(usual.spread(max(usual.lanes, condition.lanes)))
    with when(condition):
        result.set(where(condition, exceptional, usual))
    return result.get()
