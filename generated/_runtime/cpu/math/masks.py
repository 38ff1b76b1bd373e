# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Conditions on lanes, in a form that stays cheap across branches."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ..llvm.control import Variable, when
from ..llvm.intervals import overlap
from ..llvm.values import Operand, Value, align, lift, opaque, target, where, widened
from .arithmetic import isnan


def logic(combine: Callable[[Value, Value], Value]) -> Callable[[Operand, Operand], Value]:
    """Without mask registers, LLVM would pack a combined mask into bytes at each branch."""

    def apply(a: Operand, b: Operand) -> Value:
        first, second = lift(a), lift(b)
        lanes = max(first.lanes, second.lanes)
        if lanes == 1 or target().machine.has_masks:
            return combine(first, second)
        if combine is operator.and_ and (both := overlap(first, second)) is not None:
            return both
        return combine(*(opaque(widened(each)).spread(lanes) for each in (first, second))) < 0

    return apply


def reaches(term: Value, extreme: Value) -> Value:
    """Whether a term equals the max or min that it is part of, or is NaN."""
    return logic(operator.or_)(term == extreme, isnan(term))


def patch(usual: Operand, condition: Value, exceptional: Operand) -> Value:
    """A `where` that costs nothing when no lane takes the exception."""
    usual, exceptional = align(usual, exceptional)
    result = Variable(usual.spread(max(usual.lanes, condition.lanes)))
    with when(condition):
        result.set(where(condition, exceptional, usual))
    return result.get()
