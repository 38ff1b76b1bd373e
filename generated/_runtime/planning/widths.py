# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How many lanes the faster variant of a plain map takes on AVX2. That changes no result."""

from __future__ import annotations

from ..kernel import Kernel
from ..native.cache import has_avx2_only, is_zen, register_lanes
from .division import Division, is_summed
from .layout import Layout
from .vectorize import MOST_LANES, Vectors

_LONG_ROW = 2**9  # elements
_IN_THIRD_CACHE = range(2**20, 2**24)  # bytes of the largest tensor


def lanes_of_map(kernel: Kernel, layout: Layout, vectors: Vectors, division: Division) -> int:
    """For tasks of whole vectors.

    Eight registers hide the long chain of a draw. Zen streams from its third cache a little faster
    if a cheap loop takes only one, but from memory more slowly.
    """
    *_, loop = nest = kernel.nests[-1]
    uses = [use for use in kernel.tensors if use.name in layout.active]
    is_map = len(nest) == len(kernel.nests) and all(each.role == "map" for each in nest)
    is_plain = not any(use.moved or is_summed(use, layout) for use in uses)
    if not (is_map and is_plain and has_avx2_only() and loop.axis in vectors.digits):
        return vectors.lanes
    digit, register = (loop.axis, vectors.digits[loop.axis]), register_lanes(layout.real)
    buffers = [layout.buffers[use.name] for use in uses]
    size, chunk = division.sizes[digit], division.chunks.get(digit, 0)
    if size < _LONG_ROW or any(each.stride(digit) > 1 for each in buffers):
        return vectors.lanes
    if kernel.draws:
        wide = min(2 * vectors.lanes, MOST_LANES)
        return vectors.lanes if size % wide or chunk % wide else wide
    is_cheap = loop.cost <= 2 * len(loop.touches) and all(b.dtype == layout.real for b in buffers)
    is_near = is_zen() and max(each.nbytes for each in buffers) in _IN_THIRD_CACHE
    return max(register, 8) if is_cheap and is_near else vectors.lanes
