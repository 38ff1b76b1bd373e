# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Conditions on consecutive positions, kept as the scalar ends of the lanes in which they hold.

Away from an edge one scalar says that all lanes agree, so no mask is worked out or kept.
"""

from __future__ import annotations

from typing import Any

from .control import Variable, when
from .masked import lanes_between
from .values import Operand, Value, align, intrinsic, least, lift, target, where


class Interval(Value):
    """True in the lanes from `low` up to `high`, or if it `is_hole` in all others.

    Where the scalar `is_plain` holds, it is true in every lane.
    """

    def __init__(self, is_plain: Value, low: Value, high: Value, is_hole: bool = False) -> None:
        self.is_plain, self.low, self.high, self.is_hole = is_plain, low, high, is_hole
        self.dtype, self.lanes = "bool", target().lanes

    @property
    def ir(self) -> Any:
        low, high = (intrinsic("smax", least(end, self.lanes), 0) for end in (self.low, self.high))
        inside = lanes_between(low, high, self.lanes)
        return (~inside if self.is_hole else inside).ir

    def choose(self, then: Operand, otherwise: Operand) -> Value:
        usual, other = align(then, otherwise)
        result = Variable(usual.spread(self.lanes))
        with when(~self.is_plain, likely=False):
            result.set(where(self, usual, other))
        return result.get()


def lanes_compared(name: str, start: Value, limit: Value) -> Interval | None:
    """For the positions from `start` on. An equality seldom holds, so it is no interval."""
    lanes, gap = target().lanes, intrinsic("ssub.sat", limit, start)
    after, first, end = least(gap, lanes) + 1, lift(0), lift(lanes)

    def is_beyond(distance: int) -> Value:
        return (start < limit) & ~(limit - start).is_below(lift(distance))

    match name:
        case "__lt__":
            return Interval(is_beyond(lanes), first, gap)
        case "__le__":
            return Interval(is_beyond(lanes - 1), first, after)
        case "__ge__":
            return Interval(start >= limit, gap, end)
        case "__gt__":
            return Interval(start > limit, after, end)
        case "__ne__":
            return Interval(~(limit - start).is_below(end), gap, after, is_hole=True)
    return None


def overlap(a: Value, b: Value) -> Interval | None:
    """`a & b`, if that is an interval too."""
    a, b = (a, b) if isinstance(a, Interval) else (b, a)
    if not isinstance(a, Interval) or a.is_hole:
        return None
    if b.lanes == 1:
        return Interval(a.is_plain & b, a.low, where(b, a.high, 0))
    if not isinstance(b, Interval) or b.is_hole:
        return None
    return Interval(a.is_plain & b.is_plain, intrinsic("smax", a.low, b.low), least(a.high, b.high))
