# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Where each tensor's elements lie, in terms of axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...spec.kernel import base_axis
from ...spec.strides import Strides, dense_strides


class Subaxis(NamedTuple):
    """Neighbouring dimensions of an axis that every tensor crosses with one stride."""

    axis: str
    number: int

    def __repr__(self) -> str:
        return f"{self.axis}.{self.number}" if self.number else self.axis


Sizes: TypeAlias = Mapping[Subaxis, int]
Box: TypeAlias = Mapping[Subaxis, range]  # the subaxes that a tile does not cover whole
NOWHERE = ""  # the array of a tensor that a call neither reads nor computes


def even_cuts(size: int, parts: float, multiple: int) -> list[range]:
    """At least so many ranges if the size allows it, as even as starts at a `multiple` do."""
    units = math.ceil(size / multiple)
    count = min(max(math.ceil(parts), 1), units)
    edges = [min(math.ceil(units * n / count) * multiple, size) for n in range(count + 1)]
    return list(map(range, edges, edges[1:]))


@dataclass(frozen=True)
class Buffer:
    """A tensor in the array of this name. Along the subaxes in `tiled` it holds only one tile.

    That tile starts at a multiple of `period`, and `margin` elements into the array.
    """

    array: str
    dtype: np.dtype[Any]
    strides: Strides
    size: int = 1
    tiled: frozenset[Subaxis] = frozenset()
    optional: bool = True  # whether some calls leave it out
    shape: tuple[int, ...] | None = None  # of its array, if that is the caller's and in C order
    default: float | None = None  # what it holds everywhere, if it is an absent input
    period: int = 1
    margin: int = 0

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def stride(self, subaxis: Subaxis) -> int:
        return self.strides[subaxis.axis][subaxis.number] if subaxis.axis in self.strides else 0

    def with_strides(self, strides: Sizes) -> Buffer:
        by_axis = {
            axis: tuple(strides.get(Subaxis(axis, n), old) for n, old in enumerate(own))
            for axis, own in self.strides.items()
        }
        return replace(self, strides=by_axis)

    def origin(self, tile: Box) -> int:
        """The offset of position zero, which a tile's buffer need not contain."""
        starts = {each: tile[each].start // self.period * self.period for each in self.tiled}
        return self.margin - sum(start * self.stride(each) for each, start in starts.items())

    def start(self, tile: Box) -> int:
        """The offset of a tile's first element."""
        return self.origin(tile) + sum(span.start * self.stride(s) for s, span in tile.items())


@dataclass(frozen=True)
class Layout:
    """The sizes of all subaxes, and the buffer of every tensor. Kernels compute in `real`."""

    extents: Mapping[str, tuple[int, ...]]
    real: str
    buffers: Mapping[str, Buffer]
    active: frozenset[str]  # the tensors that this call computes or reads
    inputs: frozenset[str] = frozenset()
    stashes: frozenset[str] = frozenset()  # temporaries that one kernel writes and reads back
    final: frozenset[str] = frozenset()  # visible outputs that no step reads

    def sizes(self, axis: str) -> tuple[int, ...]:
        return self.extents.get(base_axis(axis)) or (1,)

    def size(self, subaxis: Subaxis) -> int:
        return self.sizes(subaxis.axis)[subaxis.number]

    def subaxes(self, axes: Iterable[str]) -> dict[Subaxis, int]:
        return {Subaxis(a, n): size for a in axes for n, size in enumerate(self.sizes(a))}

    def count(self, axes: Iterable[str]) -> int:
        return math.prod(self.subaxes(axes).values())

    def spanned(self, buffer: Buffer) -> dict[Subaxis, int]:
        """The subaxes along which a buffer does not broadcast."""
        return {s: size for s, size in self.subaxes(buffer.strides).items() if buffer.stride(s)}

    def with_buffers(self, buffers: Mapping[str, Buffer]) -> Layout:
        return replace(self, buffers={**self.buffers, **buffers})

    def resized(self, sizes: Sizes) -> Layout:
        extents = {
            axis: tuple(sizes.get(Subaxis(axis, n), size) for n, size in enumerate(own))
            for axis, own in self.extents.items()
        }
        return replace(self, extents=extents)

    def shrunk(self, name: str, tile: Sizes) -> Buffer:
        """A tensor cut down to a tile, with its axes in the same order in memory."""
        whole = self.buffers[name]
        order = sorted(whole.strides, key=lambda axis: -whole.strides[axis][-1])
        part = self.dense(name, order, whole.dtype, tile)
        return replace(part, strides={axis: part.strides[axis] for axis in whole.strides})

    def dense(self, array: str, axes: Iterable[str], dtype: Any, tile: Sizes) -> Buffer:
        """A buffer in C order over some axes, cut down to a tile."""
        sizes = {each: tile.get(each, size) for each, size in self.subaxes(axes).items()}
        strides, size = iter(dense_strides(list(sizes.values()))), math.prod(sizes.values())
        by_axis = {axis: tuple(next(strides) for _ in self.sizes(axis)) for axis in axes}
        return Buffer(array, np.dtype(dtype), by_axis, size, frozenset(sizes.keys() & tile.keys()))
