"""Choose what a kernel takes as constant, where its loops would cost more than their work.

Each choice is another compilation, which only a long call repays, so there are few to make.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..kernel import Kernel, Loop
from ..native.cache import register_lanes
from ..simd.frame import ScalarClass
from .layout import Box, Digit, Layout, base_axis
from .vectorize import Vectors, crossed_digit, lane_of

_LONG_CALL = 250_000  # cycles
_MOST_TURNS, _FEW_VECTORS = 16, (1, 2)
_SMALL_STEPS, _SMALL_MARGINS = range(1, 5), range(4)
_MOST_INSTRUCTIONS, _INSTRUCTIONS_A_TOUCH = 3000, 8
_CHEAP_TURN = 20  # instructions; beside more, the loop itself costs little


class Known(NamedTuple):
    turns: Mapping[str, int]  # the sizes of the axes whose loops are unrolled
    even: Collection[str]  # the axes that leave no vector partly filled
    flags: bool  # whether branches on attrs and on wanted outputs, and factors of ±1, are settled
    slid: Mapping[Digit, int | None]  # where unrolled windows slide; the size, if the row is too
    lanes: Collection[str]  # the axes that fill the lanes

    def _holds(self, kind: str, axis: str, value: Any) -> bool:
        if kind == "size":
            return self.slid.get((axis, 0)) == int(value)
        if kind == "int":
            return bool(self.slid) and axis in self.lanes and value in _SMALL_MARGINS
        if kind == "step":
            return bool(self.turns) and value in _SMALL_STEPS
        # Factors of 1 are the usual default, and then cost nothing.
        return self.flags and (kind == "bool" or abs(value) == 1)

    def scalar_class(self, label: str, value: Any) -> ScalarClass:
        kind, _, axis = label.partition(":")
        return ScalarClass(kind, int(value) if self._holds(kind, axis, value) else None)


NOTHING_KNOWN = Known({}, (), False, {}, ())


def _instructions(loop: Loop, turns: Mapping[str, int], vectors: Vectors) -> int:
    own = loop.cost + _INSTRUCTIONS_A_TOUCH * len(loop.touches)
    grain = vectors.lanes if loop.axis in turns and loop.axis in vectors.digits else 1
    inner = sum(_instructions(each, turns, vectors) for each in loop.inner)
    return turns.get(loop.axis, 1) // grain * (own + inner)


def _short_axes(
    kernel: Kernel, layout: Layout, vectors: Vectors, divided: Collection[Digit]
) -> dict[str, int]:
    """The sizes of the short and cheap loops, from the innermost on as far as all are so."""
    turns: dict[str, int] = {}
    for axis in dict.fromkeys(nest[-1].axis for nest in reversed(kernel.nests)):
        size, *more_digits = layout.sizes(axis)
        loops = [nest[-1] for nest in kernel.nests if nest[-1].axis == axis]
        inner = {each.axis for loop in loops for each in loop.inner} - turns.keys()
        if more_digits or (axis, 0) in divided or any(layout.sizes(a) != (1,) for a in inner):
            continue
        # Only whole vectors count, or rows whose length varies would compile at every call.
        is_short = (
            size / vectors.lanes in _FEW_VECTORS
            if axis in vectors.digits
            else 1 < size <= _MOST_TURNS
        )
        if is_short and all(loop.cost <= _CHEAP_TURN for loop in loops):
            turns[axis] = size
    return turns


def _unrolled(
    kernel: Kernel, layout: Layout, vectors: Vectors, divided: Collection[Digit]
) -> dict[str, int]:
    """The short loops within the vectorised one, that one, and those around, while code is small.

    Unrolling only some of those within would hoist more values than there are registers.
    """
    short = _short_axes(kernel, layout, vectors, divided)
    within = short.keys() - {n[-1].axis for n in kernel.nests if not lane_of(n[:-1], vectors)}
    rows = short.keys() & vectors.digits.keys()
    around = {loop.axis for nest in kernel.nests if nest[-1].axis in rows for loop in nest}
    if _slid(kernel, layout, vectors, short):
        around = rows  # a tap is much more code than other accesses
    registers = math.ceil(vectors.lanes / register_lanes(layout.real))
    for axes in (within | around, within | rows, within):
        turns = {axis: size for axis, size in short.items() if axis in axes}
        length = sum(_instructions(loop, turns, vectors) for loop in kernel.loops)
        if registers * length <= _MOST_INSTRUCTIONS:
            return turns
    return {}


def _slid(
    kernel: Kernel, layout: Layout, vectors: Vectors, turns: Mapping[str, int]
) -> dict[Digit, int | None]:
    """With these sizes known, it is settled which taps hang over the ends of a row."""
    found = {}
    for nest in (nest for nest in kernel.nests if nest[-1].axis in turns):
        if (lane := lane_of(nest, vectors)) is None:
            continue
        for touch in nest[-1].touches:
            digit = crossed_digit(layout, touch, lane)
            if digit and base_axis(digit[0]) != base_axis(lane[0]):
                size = layout.sizes(digit[0])[digit[1]]
                is_fixed = size <= turns.get(lane[0], 0) * _SMALL_STEPS[-1]
                found[digit] = size if is_fixed else None
    return found


def known_of(
    kernel: Kernel,
    layout: Layout,
    vectors: Vectors,
    cycles: float,
    tiles: Sequence[Box],
    divided: Collection[Digit],
) -> Known:
    """Tasks divide the lanes' digit into whole vectors, but tiles need not."""
    if cycles < _LONG_CALL:
        return NOTHING_KNOWN
    turns = _unrolled(kernel, layout, vectors, {*tiles[0], *divided})
    even = [
        axis
        for axis, digit in vectors.digits.items()
        if all(
            len(tile.get((axis, digit), range(layout.sizes(axis)[digit]))) % vectors.lanes == 0
            for tile in tiles
        )
    ]
    return Known(turns, even, True, _slid(kernel, layout, vectors, turns), vectors.digits)
