# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Lay tensors out afresh where that lets the lanes run along the grain of memory.

A recurrence can use its lanes only across a batch, and a pairwise sum only across its rows.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..kernel import Kernel
from ..simd.caching import LINE
from .copies import Copy
from .layout import Buffer, Digit, Layout, base_axis
from .vectorize import choose_vectors, is_hampered

_LEAST_CYCLES, _LEAST_GAIN = 200_000, 1.2
_CYCLES_TO_COPY = 3
_LEAST_REUSE = 10  # so that copies stay small beside the results


class Roles(NamedTuple):
    """No caller sees the `private` tensors, so they need no copy.

    The `borrowed` ones among them lie in the memory of an output.
    """

    private: Collection[str]
    borrowed: Collection[str]
    written: Collection[str]


def _turned(layout: Layout, buffer: Buffer, innermost: Digit, tile: Mapping[Digit, int]) -> Buffer:
    sizes = {digit: tile.get(digit, size) for digit, size in layout.spanned(buffer).items()}
    strides, size = {innermost: 1}, sizes.pop(innermost)
    # Rows that are a power of two apart would all fall in the same sets of the cache.
    if size * buffer.dtype.itemsize % (8 * LINE) == 0:
        lines = 1 if size * buffer.dtype.itemsize % (32 * LINE) else 5
        size += lines * LINE // buffer.dtype.itemsize
    for digit in reversed(sizes):
        strides[digit], size = size, size * sizes[digit]
    by_axis = {
        axis: tuple(strides.get((axis, n), 0) for n in range(len(own)))
        for axis, own in buffer.strides.items()
    }
    return replace(buffer, strides=by_axis, size=size, tiled=frozenset(tile))


class Turning(NamedTuple):
    """Some tensors, and the digit to make their innermost. A `tile` may cut that digit."""

    digit: Digit
    names: Sequence[str]
    roles: Roles

    def trial(self, layout: Layout, tile: Mapping[Digit, int]) -> Layout:
        trial = layout.trial()
        for name in self.names:
            trial.buffers[name] = _turned(layout, layout.buffers[name], self.digit, tile)
        return trial

    def apply(self, layout: Layout, tile: Mapping[Digit, int]) -> tuple[list[Copy], list[Copy]]:
        """Change the layout. Gives the copies to make before the kernels, and after."""
        before, after = [], []
        for name in self.names:
            old, is_private = layout.buffers[name], name in self.roles.private
            new = _turned(layout, old, self.digit, tile)
            if is_private and name not in self.roles.borrowed:
                layout.release(old)
            new.slot, layout.buffers[name] = layout.allocate((new.size,), old.dtype), new
            if name not in self.roles.written:
                before.append(Copy(old, new, self.digit))
            elif not is_private:
                after.append(Copy(new, old, self.digit))
        return before, after


def best_turning(kernels: Sequence[Kernel], layout: Layout, roles: Roles) -> Turning | None:
    """None unless one pays."""
    chosen = [choose_vectors(each, layout, {}) for each in kernels]
    least, best = sum(cycles for _, cycles in chosen) / _LEAST_GAIN, None
    if least < _LEAST_CYCLES or not any(
        is_hampered(each, layout, vectors)
        for each, (vectors, _) in zip(kernels, chosen, strict=True)
    ):
        return None
    nests = [nest for each in kernels for nest in each.nests]
    work = max(math.prod(layout.digits(loop.axis for loop in nest).values()) for nest in nests)
    is_serial = any(each.is_serial for each in kernels)
    used = {use.name: layout.buffers[use.name] for each in kernels for use in each.tensors}
    for digit, size in layout.digits(base_axis(a) for k in kernels for a in k.axes).items():
        names = [
            name
            for name, buffer in used.items()
            if name in layout.active and size >= 8 and buffer.stride(digit)
            if is_serial or name not in roles.borrowed
            if name in roles.private
            or (buffer.stride(digit) != 1 and (is_serial or buffer.size * _LEAST_REUSE <= work))
        ]
        if not names:
            continue
        turning = Turning(digit, names, roles)
        trial = turning.trial(layout, {})
        cycles = sum(choose_vectors(each, trial, {})[1] for each in kernels)
        copied = (trial.buffers[name].size for name in names if name not in roles.private)
        cycles += _CYCLES_TO_COPY * sum(copied)
        if cycles < least:
            least, best = cycles, turning
    return best
