"""Choose what a kernel takes as constant, where its loops would cost more than their work.

Each choice is another compilation, which only a long call repays, so there are few to make.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ..kernel import Kernel, Loop
from ..native.cache import register_lanes
from .layout import Digit, Layout
from .vectorize import Vectors, lane_of

_LONG_CALL = 250_000  # cycles
_MOST_TURNS, _SMALL_STEPS = 8, range(1, 5)
_MOST_INSTRUCTIONS, _INSTRUCTIONS_A_TOUCH = 3000, 8
_CHEAP_TURN = 20  # instructions; beside more, the loop itself costs little
_MUCH_REUSE = 8


class Known(NamedTuple):
    turns: Mapping[str, int]  # the sizes of the axes whose loops are unrolled
    even: Collection[str]  # the axes that leave no vector partly filled

    def scalar(self, kind: str, value: Any) -> int | None:
        return int(value) if kind == "step" and self.turns and value in _SMALL_STEPS else None


def _instructions(loop: Loop, turns: Mapping[str, int]) -> int:
    own = loop.cost + _INSTRUCTIONS_A_TOUCH * len(loop.touches)
    return turns.get(loop.axis, 1) * (own + sum(_instructions(each, turns) for each in loop.inner))


def _unrolled(
    kernel: Kernel, layout: Layout, vectors: Vectors, divided: Collection[Digit]
) -> dict[str, int]:
    """Short loops within the vectorised one, from the innermost on, if the code stays small."""
    turns: dict[str, int] = {}
    for axis in dict.fromkeys(nest[-1].axis for nest in reversed(kernel.nests)):
        size, *more_digits = layout.sizes(axis)
        if more_digits or not 1 < size <= _MOST_TURNS or (axis, 0) in divided:
            continue
        nests = [nest for nest in kernel.nests if nest[-1].axis == axis]
        inner = {loop.axis for nest in nests for loop in nest[-1].inner} - turns.keys()
        if any(layout.sizes(each) != (1,) for each in inner):
            continue
        if all(lane_of(n[:-1], vectors) and n[-1].cost <= _CHEAP_TURN for n in nests):
            turns[axis] = size
    # Unrolling only some would hoist more values out of the rest than there are registers.
    registers = math.ceil(vectors.lanes / register_lanes(layout.real))
    length = registers * sum(_instructions(loop, turns) for loop in kernel.loops)
    return turns if length <= _MOST_INSTRUCTIONS else {}


def _works_in_cache(kernel: Kernel, layout: Layout) -> bool:
    """Whether it goes over its tensors so often that it does not wait for memory."""
    work = (math.prod(layout.digits(loop.axis for loop in n).values()) for n in kernel.nests)
    return max(work) >= _MUCH_REUSE * max(layout.buffers[use.name].size for use in kernel.tensors)


def known_of(
    kernel: Kernel,
    layout: Layout,
    vectors: Vectors,
    cycles: float,
    tiled: Collection[Digit],
    divided: Collection[Digit],
) -> Known:
    """Tasks divide the lanes' digit into whole vectors, but tiles need not."""
    if cycles < _LONG_CALL:
        return Known({}, ())
    turns = _unrolled(kernel, layout, vectors, {*tiled, *divided})
    even = [
        axis
        for axis, digit in vectors.digits.items()
        if (axis, digit) not in tiled and layout.sizes(axis)[digit] % vectors.lanes == 0
    ]
    return Known(turns, even if _works_in_cache(kernel, layout) else ())
