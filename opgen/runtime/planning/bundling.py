"""Decide whether a scan takes a few rows side by side, through `simd/bundled_places.py`.

Each lane then goes step by step. Lanes along one row need twice the arithmetic, and shuffles that
cross the halves of a register.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from ..kernel import Kernel, Loop, Touch, Use
from ..native.cache import register_bytes
from ..simd.bundled_places import BLOCK, BUNDLE
from ..simd.places import Stride
from .division import is_summed
from .layout import Digit, Layout, base_axis
from .vectorize import Vectors

_LEAST_CYCLES = 100_000  # it is another compilation
_FEWEST_BUNDLES, _MOST_WASTE = 8, 1.25


class Bundling(NamedTuple):
    """The lanes run along `digit`, and the loops walk the rows of `tensors` along `axis`."""

    digit: Digit
    axis: str
    direction: Stride
    tensors: Collection[str]

    @property
    def vectors(self) -> Vectors:
        return Vectors({self.digit[0]: self.digit[1]}, BUNDLE)


def _has_dense_rows(use: Use, touch: Touch, layout: Layout, axis: str) -> bool:
    buffer = layout.buffers[use.name]
    is_read = use.mode == "read" and use.moved in ("", axis) and not use.lookup
    is_stored = use.mode in ("write", "add") and not (touch.moves or is_summed(use, layout))
    is_even = all(loop == moved for loop, moved in (touch.moves or {}).items())
    is_dense = buffer.strides.get(axis) == (1,) and buffer.dtype == layout.real
    is_diagonal = [*map(base_axis, buffer.strides)].count(base_axis(axis)) > 1
    return is_dense and is_even and not is_diagonal and (is_read or is_stored)


def _bundling_along(kernel: Kernel, layout: Layout, digit: Digit, scan: Loop) -> Bundling | None:
    uses, axis, tensors = {use.name: use for use in kernel.tensors}, scan.axis, set()
    touches = [(nest[-1], touch) for nest in kernel.nests for touch in nest[-1].touches]
    for loop, touch in touches:
        use, buffer = uses[touch.tensor], layout.buffers[touch.tensor]
        is_cheap = buffer.stride(digit) == 1 or not (buffer.stride(digit) or touch.writes)
        if is_cheap or use.name not in layout.active:
            continue
        if loop.axis == axis and _has_dense_rows(use, touch, layout, axis):
            tensors.add(use.name)
        elif loop.axis == axis or axis in buffer.strides:
            return None
    return Bundling(digit, axis, "backwards" if scan.backwards else "forwards", tensors)


def bundling_of(kernel: Kernel, layout: Layout, vectors: Vectors, cycles: float) -> Bundling | None:
    """`vectors` and `cycles` are those without it.

    In float64 it loses, and nothing is measured with AVX-512.
    """
    is_measured_gain = register_bytes() == 32 and layout.real == "float32"
    if not is_measured_gain or cycles < _LEAST_CYCLES or len(kernel.innermost) != 1:
        return None
    *around, loop = kernel.innermost[0]
    length, *more_digits = layout.sizes(loop.axis)
    if loop.role != "scan" or loop.axis not in vectors.digits or more_digits or length < BLOCK:
        return None
    rows = layout.digits(each.axis for each in around if each.axis in kernel.outer)
    if math.prod(rows.values()) < _FEWEST_BUNDLES * BUNDLE:
        return None
    for digit, size in reversed(rows.items()):
        is_full = math.ceil(size / BUNDLE) * BUNDLE <= _MOST_WASTE * size
        if is_full and (bundling := _bundling_along(kernel, layout, digit, loop)):
            return bundling
    return None
