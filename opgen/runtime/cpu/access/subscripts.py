"""Find the kind of place that some subscripts pick."""

from __future__ import annotations

import math
from typing import Any

from ..llvm.indexing import Index, Listed, Ramp, live_count
from ..llvm.values import Operand, Value, lift
from .places import Place, Run, View
from .sparse_places import LookedUp, Scattered
from .stepped import Stepped
from .window_places import Tap


def _positions(subscript: Index | Operand, sizes: tuple[Value, ...]) -> list[Value]:
    if isinstance(subscript, Index):
        return [
            Ramp(position, lift(1), subscript.left, True)
            if number == subscript.span.lane
            else position
            for number, position in enumerate(subscript.subaxes)
        ]
    index, positions = lift(subscript), []
    for size in reversed(sizes[1:]):
        quotient = index / (size + (size == 0))
        positions.append(index - quotient * size)
        index = quotient
    return [index, *reversed(positions)] if sizes else []


def place_of(view: View, subscripts: Any, count: Value | None = None) -> Place:
    """`count` says how many lanes are live, for subscripts that are data and so cannot."""
    subscripts = subscripts if type(subscripts) is tuple else (subscripts,)
    offset, bounds, moving = lift(0), [], []
    axes = zip(subscripts, view.strides, view.sizes, view.known, strict=True)
    for subscript, strides, sizes, known in axes:
        if not isinstance(subscript, Index):
            bounds.append((lift(subscript), math.prod(sizes, start=lift(1))))
        for position, stride, kind in zip(
            _positions(subscript, sizes), strides, known, strict=True
        ):
            offset = offset + position * stride
            if position.lanes > 1:
                moving.append((kind, isinstance(subscript, Index), isinstance(position, Ramp)))
    across = [bound for bound in bounds if bound[0].lanes > 1]
    count = live_count(*subscripts) if count is None else count
    chosen: type[Place] = Scattered
    if not across and all(each == ("zero", True, True) for each in moving):
        chosen = Place
    elif not across and moving in ([("unit", True, True)], [("either", True, True)]):
        chosen = Run
    elif len(across) == 1 and moving in ([("unit", False, True)], [("either", False, True)]):
        chosen = Tap
    elif len(across) == len(moving) == 1 and isinstance(listed := across[0][0], Listed):
        number = next(n for n, each in enumerate(subscripts) if each is listed)
        # An axis of size 1 may have no subaxes. What moves is then another axis.
        if view.strides[number]:
            row = place_of(view, (*subscripts[:number], 0, *subscripts[number + 1 :]))
            size, stride = across[0][1], view.strides[number][0]
            return LookedUp(view, offset, bounds, count, listed, size, row, stride)
    elif not across and len(moving) == 1:
        ((step, is_index, is_ramp),) = moving
        if isinstance(step, int) and is_index and is_ramp:
            return Stepped(view, offset, bounds, count, step)
    return chosen(view, offset, bounds, count)
