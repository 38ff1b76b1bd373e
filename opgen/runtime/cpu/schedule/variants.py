"""Choose what a kernel takes as constant, where its loops would cost more than their work.

Each choice is another compilation, which only a long call repays, so there are few to make.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...spec.kernel import Kernel, Loop, base_axis
from ..machine import Machine
from .layout import Box, Layout, Subaxis
from .tasks import banded_steps
from .vectors import Vectors, crossed

_MOST_TURNS, _FEW_VECTORS = 16, (1, 2)
_SMALL_STEPS, _SMALL_MARGINS = range(1, 5), range(4)
_MOST_INSTRUCTIONS, _INSTRUCTIONS_AN_ACCESS = 3000, 8
_CHEAP_TURN = 20  # instructions; beside more, the loop itself costs little


class Constants(NamedTuple):
    unrolled: Mapping[str, int]  # the sizes of the axes whose loops are written out
    even: Collection[str]  # the axes that leave no vector partly filled
    rows: Mapping[Subaxis, int | None]  # where unrolled windows slide; the size, if that is fixed
    scalars: Mapping[int, int]  # by their place: flags, factors of ±1, and small steps and margins
    overlapped: Collection[str] = ()  # the axes that are even since their last vector moves back
    banded: str | None = None  # the steps of a recurrence that are taken a few at a time


def _instructions(loop: Loop, turns: Mapping[str, int], vectors: Vectors) -> int:
    own = loop.cost + _INSTRUCTIONS_AN_ACCESS * len(loop.accesses)
    step = vectors.lanes if loop.axis in turns and loop.axis in vectors.along else 1
    inner = sum(_instructions(each, turns, vectors) for each in loop.inner)
    return turns.get(loop.axis, 1) // step * (own + inner)


def _short_axes(
    kernel: Kernel, layout: Layout, vectors: Vectors, divided: Collection[Subaxis]
) -> dict[str, int]:
    """The sizes of the short and cheap loops, from the innermost on as far as all are so."""
    turns: dict[str, int] = {}
    for axis in dict.fromkeys(nest[-1].axis for nest in reversed(kernel.nests)):
        size, *more = layout.sizes(axis)
        loops = [nest[-1] for nest in kernel.nests if nest[-1].axis == axis]
        inner = {each.axis for loop in loops for each in loop.inner} - turns.keys()
        if more or axis in kernel.ragged or Subaxis(axis, 0) in divided or layout.count(inner) != 1:
            continue
        # Only whole vectors count, or rows whose length varies would compile at every call.
        is_short = (
            size / vectors.lanes in _FEW_VECTORS
            if axis in vectors.along
            else 1 < size <= _MOST_TURNS
        )
        if is_short and all(loop.cost <= _CHEAP_TURN for loop in loops):
            turns[axis] = size
    return turns


def _unrolled(
    kernel: Kernel, layout: Layout, machine: Machine, vectors: Vectors, divided: Collection[Subaxis]
) -> dict[str, int]:
    """The short loops within the vectorised one, that one, and those around, while code is small.

    Unrolling only some of those within would hoist more values than there are registers.
    """
    short = _short_axes(kernel, layout, vectors, divided)
    within = short.keys() - {n[-1].axis for n in kernel.nests if not vectors.lane_of(n[:-1])}
    rows = short.keys() & vectors.along.keys()
    around = {loop.axis for nest in kernel.nests if nest[-1].axis in rows for loop in nest}
    if _window_rows(kernel, layout, vectors, short):
        around = rows  # a tap is much more code than other accesses
    registers = math.ceil(vectors.lanes / machine.lanes(layout.real))
    for axes in (within | around, within | rows, within):
        turns = {axis: size for axis, size in short.items() if axis in axes}
        length = sum(_instructions(loop, turns, vectors) for loop in kernel.loops)
        if registers * length <= _MOST_INSTRUCTIONS:
            return turns
    return {}


def _window_rows(
    kernel: Kernel, layout: Layout, vectors: Vectors, turns: Mapping[str, int]
) -> dict[Subaxis, int | None]:
    """With these sizes known, it is settled which taps hang over the ends of a row."""
    return {
        row: layout.size(row)
        if layout.size(row) <= turns.get(lane.axis, 0) * _SMALL_STEPS[-1]
        else None
        for nest in kernel.nests
        if nest[-1].axis in turns and (lane := vectors.lane_of(nest))
        for access in nest[-1].accesses
        if (row := crossed(layout, access, lane)) and base_axis(row.axis) != base_axis(lane.axis)
    }


def _may_repeat(kernel: Kernel, layout: Layout, axis: str) -> bool:
    """Whether a kernel of windows gives the same if it takes some positions of an axis twice."""
    uses = [use for use in kernel.tensors if use.name in layout.active]
    read = {layout.buffers[use.name].array for use in uses if use.mode == "read"}
    return (
        any(use.moved for use in uses)
        and all(nest[-1].role == "map" for nest in kernel.nests if nest[-1].axis == axis)
        and all(nest[-1].role in ("map", "reduce") for nest in kernel.nests)
        and all(
            use.mode == "read"
            or (use.mode == "write" and layout.buffers[use.name].array not in read)
            for use in uses
        )
    )


def constants_of(
    kernel: Kernel,
    scalars: Sequence[Any],
    layout: Layout,
    machine: Machine,
    vectors: Vectors,
    tiles: Sequence[Box],
    divided: Collection[Subaxis],
) -> Constants:
    """Tasks divide the lanes' subaxis into whole vectors, but tiles need not."""
    turns = _unrolled(kernel, layout, machine, vectors, {*tiles[0], *divided})
    rows = _window_rows(kernel, layout, vectors, turns)
    lengths = {
        lane.axis: [len(tile.get(lane, range(layout.size(lane)))) for tile in tiles]
        for lane in map(Subaxis._make, vectors.along.items())
        if lane.axis not in kernel.ragged
    }
    even = [axis for axis, own in lengths.items() if not any(n % vectors.lanes for n in own)]
    overlapped = [
        axis
        for axis, own in lengths.items()
        if axis not in even and min(own) >= vectors.lanes and _may_repeat(kernel, layout, axis)
    ]

    def is_constant(label: str, value: Any) -> bool:
        kind, _, axis = label.partition(":")
        if kind == "size":
            return rows.get(Subaxis(axis, 0)) == int(value)
        if kind == "int":
            return bool(rows) and axis in vectors.along and value in _SMALL_MARGINS
        if kind == "step":
            return bool(turns) and value in _SMALL_STEPS
        return kind == "bool" or abs(value) == 1  # factors of 1 are the usual default

    pairs = enumerate(zip(kernel.scalars, scalars, strict=True))
    known = {n: int(v) for n, (kind, v) in pairs if is_constant(kind, v)}
    largest = {each: max(len(tile[each]) for tile in tiles) for each in tiles[0]}
    banded = banded_steps(kernel, layout, vectors, largest)
    return Constants(turns, even + overlapped, rows, known, overlapped, banded)
