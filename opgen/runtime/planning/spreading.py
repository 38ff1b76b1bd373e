"""Decide whether a map that broadcasts over short rows goes through `native/spreading.py`."""

from __future__ import annotations

import math
from dataclasses import replace

from ..kernel import Kernel, Use
from ..native import spreading
from ..native.cache import register_bytes, register_lanes
from .division import is_summed
from .layout import Buffer, Digit, Layout
from .staging import Stage
from .vectorize import MOST_LANES, choose_vectors

_LEAST_SPREAD_CYCLES, _SHORTEST_RUN = 100_000, 1024
_LONGEST_REPEATED, _LONGEST_FILLED = 512, 31  # rows; filling takes a store for each vector
_SPREAD_BYTES, _MOST_ARRAYS = 2**13, 16  # of a tile of each array
_CYCLES_TO_FILL, _CYCLES_TO_STRADDLE = 2, 1  # for each register; ragged rows cross cache lines


def _last_two_digits(kernel: Kernel, layout: Layout) -> list[Digit]:
    """Of a kernel that is one nest of loops, in which no element depends on where it is."""
    nest = max(kernel.nests, key=len, default=())
    is_plain = all(
        loop.role == "map" and all(touch.moves is None for touch in loop.touches) for loop in nest
    )
    if not is_plain or len(nest) != len(kernel.nests) or kernel.reads_positions:
        return []
    return [d for d, size in layout.digits(loop.axis for loop in nest).items() if size > 1][-2:]


def _can_spread(use: Use, layout: Layout, along: Digit, carrier: Digit) -> bool:
    """Whether a tensor is a dense vector along one digit, and its kernel can read it as a run."""
    buffer = layout.buffers[use.name]
    moving = {d: buffer.stride(d) for d, n in layout.digits(buffer.strides).items() if n > 1}
    return (
        use.mode == "read"
        and buffer.dtype == layout.real
        and carrier[0] in buffer.strides
        and {digit: stride for digit, stride in moving.items() if stride} == {along: 1}
    )


def _with_unit_stride(buffer: Buffer, digit: Digit) -> Buffer:
    own = tuple(1 if n == digit[1] else s for n, s in enumerate(buffer.strides[digit[0]]))
    return replace(buffer, strides={**buffer.strides, digit[0]: own})


def _spread_along(
    kernel: Kernel, layout: Layout, rows: Digit, columns: Digit, carrier: Digit
) -> Stage | None:
    """`carrier` is the one of the two digits that is to run over all their elements."""
    sizes, lanes = layout.digits(kernel.axes), register_lanes(layout.real)
    length, width = sizes[columns], register_bytes() // lanes
    flat = layout.resized({rows: 1, columns: 1, carrier: sizes[rows] * length})
    tile = _SPREAD_BYTES // width
    room = math.ceil(spreading.room(tile, length, lanes) / lanes) * register_bytes()
    arrays: list[spreading.Spread] = []
    uses = [use for use in kernel.tensors if use.name in layout.active]
    slots = [layout.buffers[use.name].slot for use in uses]
    for use in uses:
        buffer = layout.buffers[use.name]
        steps = buffer.stride(rows), buffer.stride(columns)
        if steps == (0, 0) and use.mode == "read":
            continue
        if steps != (length, 1) or is_summed(use, layout):
            along = rows if steps[0] else columns
            if slots.count(buffer.slot) > 1 or not _can_spread(use, layout, along, carrier):
                return None
            arrays.append(spreading.Spread(buffer.slot, len(arrays) * room, bool(steps[0]), length))
        flat.buffers[use.name] = _with_unit_stride(buffer, carrier)
    vectors, cycles = choose_vectors(kernel, flat, {})
    by_row = sum(each.is_by_row for each in arrays)
    if by_row and length > _LONGEST_FILLED:
        return None
    if not 0 < len(arrays) <= _MOST_ARRAYS or vectors.digits != dict([carrier]):
        return None
    cycles += _CYCLES_TO_FILL * by_row * math.prod(sizes.values()) / lanes
    facts = (str(length),) if by_row else ()
    return Stage(carrier, flat, vectors, cycles, arrays, tile, spreading, facts)


def spread_of(kernel: Kernel, layout: Layout, cycles: float) -> Stage | None:
    """`cycles` is what the kernel takes on the rows as they are."""
    digits = _last_two_digits(kernel, layout)
    if cycles < _LEAST_SPREAD_CYCLES or register_bytes() < 32 or len(digits) < 2:
        return None
    (rows, columns), sizes = digits, layout.digits(kernel.axes)
    length, lanes = sizes[columns], register_lanes(layout.real)
    if length % MOST_LANES == 0 or length > _LONGEST_REPEATED:
        return None
    if sizes[rows] * length < _SHORTEST_RUN:
        return None
    if length % lanes:
        touches = len(kernel.nests[-1][-1].touches)
        cycles += _CYCLES_TO_STRADDLE * touches * math.prod(sizes.values()) / lanes
    stage = _spread_along(kernel, layout, rows, columns, columns)
    stage = stage or _spread_along(kernel, layout, rows, columns, rows)
    return stage if stage and stage.cycles < cycles else None
