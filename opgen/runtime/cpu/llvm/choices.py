"""Positions that wrap, clamp or reflect, kept as a choice between evenly spaced ones.

Away from an edge all lanes take one side, so an access is a plain one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from .indexing import Ramp
from .values import Operand, Value, lift, target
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
        return (Choice if keeps_pieces else select)(self.mask, *(function(*each) for each in sides))

    return apply


class Choice(Value):
    """Integers: the first of `sides` in the lanes of `mask`, and the second in the others."""

    def __init__(self, mask: Value, *sides: Value) -> None:
        self.mask, self.sides, self.dtype, self.lanes = mask, sides, "int64", target().lanes

    @property
    def ir(self) -> Any:
        return select(self.mask, *self.sides).spread(self.lanes).ir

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


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    sides = lift(then), lift(otherwise)
    if are_positions(*sides) and sum(map(_pieces, sides)) <= _MOST_PIECES:
        return Choice(lift(condition), *sides)
    return select(condition, then, otherwise)
