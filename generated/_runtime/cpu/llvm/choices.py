# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Positions that wrap, clamp or reflect, kept as a choice between evenly spaced ones.

Away from an edge all lanes take one side, so an access is a plain one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from .control import Variable, when
from .indexing import Ramp
from .intervals import Interval
from .values import Operand, Value, any_lane, lift, target
from .values import where as select

_MOST_PIECES = 4


def _is_even(value: Value) -> bool:
    return isinstance(value, Ramp | Choice) or (value.dtype == "int64" and value.lanes == 1)


def _piecewise(name: str, keeps_pieces: bool) -> Callable[[Choice, Any], Value]:
    def apply(self: Choice, other: Operand) -> Value:
        if isinstance(other, Choice) or not _is_even(lift(other)):
            return getattr(Value, name)(self, other)  # type: ignore[no-any-return]
        function = getattr(operator, name.replace("__r", "__"))
        sides = [(side, other)[:: -1 if "__r" in name else 1] for side in self.sides]
        if not _is_even(self.sides[0]):  # it is slow to work out, and seldom needed
            rare = Variable(function(*(lift(0).spread(self.lanes), other)))
            with when(self.mask, likely=False):
                rare.set(function(*sides[0]))
            results = [rare.get(), function(*sides[1])]
        else:
            results = [function(*each) for each in sides]
        return (
            Choice(self.is_plain, self.mask, *results)
            if keeps_pieces
            else select(self.mask, *results)
        )

    return apply


class Choice(Value):
    """Integers: the first of `sides` in the lanes of `mask`, and the second in the others.

    Where the scalar `is_plain` holds, it is `usual` in all lanes, and no mask need be worked out.
    """

    def __init__(self, is_plain: Value, mask: Value, *sides: Value) -> None:
        self.is_plain, self.mask, self.sides = is_plain, mask, sides
        self.usual: Value = getattr(sides[1], "usual", sides[1])
        self.dtype, self.lanes = "int64", target().lanes

    @property
    def ir(self) -> Any:
        result = Variable(self.usual.spread(self.lanes))
        with when(~self.is_plain):
            result.set(select(self.mask, *self.sides))
        return result.get().ir

    def __neg__(self) -> Value:
        return self * -1

    __add__ = __radd__ = _piecewise("__add__", True)
    __mul__ = __rmul__ = _piecewise("__mul__", True)
    __sub__, __rsub__ = _piecewise("__sub__", True), _piecewise("__rsub__", True)
    __lt__, __le__ = _piecewise("__lt__", False), _piecewise("__le__", False)
    __gt__, __ge__ = _piecewise("__gt__", False), _piecewise("__ge__", False)


def _pieces(value: Value) -> int:
    return sum(map(_pieces, value.sides)) if isinstance(value, Choice) else 1


def are_positions(*operands: Operand) -> bool:
    """Whether all are evenly spaced integers, or choices of such, and some vary by lane."""
    values = list(map(lift, operands))
    return all(map(_is_even, values)) and any(each.lanes > 1 for each in values)


def _choice(is_plain: Value, mask: Value, then: Value, otherwise: Value) -> Value:
    if _pieces(then) + _pieces(otherwise) > _MOST_PIECES:
        return select(mask, then, otherwise)
    return Choice(is_plain & getattr(otherwise, "is_plain", True), mask, then, otherwise)


def unless_beyond(
    position: Value, is_beyond: Callable[[Any, Any], Value], limit: Operand, other: Value
) -> Value:
    """Evenly spaced lanes are all within a limit if the first and the last are."""
    usual, bound = getattr(position, "usual", position), lift(limit)
    if not isinstance(usual, Ramp) or bound.lanes > 1:
        return where(is_beyond(position, bound), other, position)
    first, last = (is_beyond(usual.lane(lane), bound) for lane in (0, usual.lanes - 1))
    is_short = (usual.step + 2**31).is_below(lift(2**32)) & (usual.start + 2**62 >= 0)
    return _choice(is_short & ~(first | last), is_beyond(position, bound), other, position)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    sides = lift(then), lift(otherwise)
    if are_positions(*sides):
        return _choice(~any_lane(lift(condition)), lift(condition), *sides)
    if isinstance(condition, Interval):
        return condition.choose(then, otherwise)
    return select(condition, then, otherwise)
