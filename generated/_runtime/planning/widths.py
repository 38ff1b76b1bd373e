# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How many lanes the faster variant of a plain map takes on AVX2. That changes no result."""

from __future__ import annotations

from ..kernel import Kernel, Loop
from ..native.cache import has_avx2_only, is_zen
from .division import Division, is_summed
from .layout import Digit, Layout
from .vectorize import FEWEST_LANES, MOST_LANES, Vectors, lane_of

_LONG_ROW = 2**9  # elements
_IN_THIRD_CACHE = range(2**20, 2**24)  # bytes
_HIDDEN_BY_A_STREAM = 4  # instructions


def _is_plain_map(kernel: Kernel, layout: Layout, digit: Digit) -> bool:
    """Whether it is one nest of maps, whose lanes go along long, dense rows."""
    nest, uses = kernel.nests[-1], [use for use in kernel.tensors if use.name in layout.active]
    digits = [d for d, size in layout.digits(loop.axis for loop in nest).items() if size > 1]
    return (
        len(nest) == len(kernel.nests)
        and all(loop.role == "map" for loop in nest)
        and digits[-1:] == [digit]
        and layout.sizes(digit[0])[digit[1]] >= _LONG_ROW
        and not any(use.moved or is_summed(use, layout) for use in uses)
        and all(layout.buffers[use.name].stride(digit) in (0, 1) for use in uses)
    )


def _waits_for_third_cache(loop: Loop, layout: Layout) -> bool:
    touches = [touch for touch in loop.touches if touch.tensor in layout.active]
    buffers = [layout.buffers[touch.tensor] for touch in touches]
    read = [layout.buffers[touch.tensor].nbytes for touch in touches if not touch.writes]
    is_cheap = loop.cost <= _HIDDEN_BY_A_STREAM * (len(touches) - 1)
    is_real = all(each.dtype == layout.real for each in buffers)
    return is_cheap and is_real and max(read, default=0) in _IN_THIRD_CACHE


def lanes_of_map(kernel: Kernel, layout: Layout, vectors: Vectors, division: Division) -> int:
    """For tasks of whole vectors.

    Eight registers hide the long chain of a draw. Zen streams from its third cache a little faster
    if a cheap loop takes few lanes, but from memory more slowly.
    """
    digit = lane_of(kernel.nests[-1], vectors)
    if not (digit and has_avx2_only() and _is_plain_map(kernel, layout, digit)):
        return vectors.lanes
    if kernel.draws:
        wide = min(2 * vectors.lanes, MOST_LANES)
        is_ragged = division.sizes[digit] % wide or division.chunks.get(digit, 0) % wide
        return vectors.lanes if is_ragged else wide
    is_narrow = is_zen() and _waits_for_third_cache(kernel.nests[-1][-1], layout)
    return FEWEST_LANES if is_narrow else vectors.lanes
