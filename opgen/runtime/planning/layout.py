"""Where each tensor's elements lie, in terms of axes."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

import numpy as np

from ..shapes import Shapes

Strides: TypeAlias = dict[str, tuple[int, ...]]  # in elements, for each dimension or digit
Digit: TypeAlias = tuple[str, int]
Box: TypeAlias = Mapping[Digit, range]  # the digits that are not covered whole


def base_axis(axis: str) -> str:
    return axis.rstrip("'")


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for number in range(len(shape) - 1, 0, -1):
        strides[number - 1] = strides[number] * max(shape[number], 1)
    return strides


def extent_of(shapes: Shapes, axis: str) -> tuple[int, ...]:
    return cast("tuple[int, ...]", shapes.extents.get(base_axis(axis), ()))


def strides_by_axis(
    shapes: Shapes, name: str, shape: Sequence[int], strides: Sequence[int]
) -> Strides:
    """Spread a tensor's strides over the dimensions of its axes. Where it broadcasts they are 0."""
    found = {axis: [0] * len(extent_of(shapes, axis)) for axis in shapes.axes[name]}
    for item, taken in shapes.cuts[name] if shape else ():
        axes = [axis for axis in item.axes if axis in found]
        if item.group:
            stride = strides[taken[0]]
            for axis in reversed(axes):
                found[axis] = [stride * each for each in dense_strides(extent_of(shapes, axis))]
                stride *= max(math.prod(extent_of(shapes, axis)), 1)
        elif axes and taken:
            found[axes[0]][-len(taken) :] = [strides[d] if shape[d] != 1 else 0 for d in taken]
    return {axis: tuple(each) for axis, each in found.items()}


def merge_dimensions(
    extent: Sequence[int], tensors: Iterable[Sequence[int]]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Join the dimensions that all tensors cross with one stride.

    Gives the size of each resulting digit, and the dimension whose stride it has.
    """
    strides = list(tensors)
    sizes: list[int] = []
    lasts: list[int] = []
    for number, size in enumerate(extent):
        if size == 1:
            continue
        if lasts and all(each[lasts[-1]] == each[number] * max(size, 1) for each in strides):
            sizes[-1], lasts[-1] = sizes[-1] * size, number
        else:
            sizes.append(size)
            lasts.append(number)
    return tuple(sizes), tuple(lasts)


@dataclass
class Buffer:
    """An array of a program. Along the digits in `tiled` it holds only the current tile."""

    slot: int
    dtype: np.dtype[Any]
    strides: Strides
    size: int = 1
    tiled: frozenset[Digit] = field(default_factory=frozenset)
    optional: bool = True  # whether some calls leave it out
    shape: tuple[int, ...] | None = None  # of the array in its slot, if that is in C order
    default: float | None = None  # what it holds everywhere, if it is an absent input

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def stride(self, digit: Digit) -> int:
        return self.strides[digit[0]][digit[1]] if digit[0] in self.strides else 0

    def origin(self, tile: Box) -> int:
        """The offset of position zero, which a tile's buffer need not contain."""
        return -sum(tile[digit].start * self.stride(digit) for digit in self.tiled)

    def start(self, tile: Box) -> int:
        """The offset of a tile's first element."""
        return self.origin(tile) + sum(span.start * self.stride(d) for d, span in tile.items())


class Layout:
    """The digits of every axis, the buffers, and the arrays to allocate for them."""

    def __init__(self, sizes: dict[str, tuple[int, ...]], real: str, first_slot: int) -> None:
        self._sizes, self.real, self._first_slot = sizes, real, first_slot
        self.buffers: dict[str, Buffer] = {}
        self.active: set[str] = set()  # the buffers that this call computes or reads
        self.final: set[str] = set()  # the results that no step reads
        self.saved: set[str] = set()  # the results that are there for the grad op to read
        self.stashes: set[str] = set()  # temporaries that one kernel writes and reads back
        self.watched: dict[str, float] = {}  # ids, and how often one is taken to repeat at most
        self.is_crowded = False
        self.in_series = False  # whether the steps now being planned run within one task
        self.allocations: list[tuple[tuple[int, ...], np.dtype[Any]]] = []

    def sizes(self, axis: str) -> tuple[int, ...]:
        return self._sizes.get(base_axis(axis)) or (1,)

    def digits(self, axes: Iterable[str]) -> dict[Digit, int]:
        return {(axis, n): size for axis in axes for n, size in enumerate(self.sizes(axis))}

    def spanned(self, buffer: Buffer) -> dict[Digit, int]:
        """The digits along which a buffer does not broadcast."""
        return {d: size for d, size in self.digits(buffer.strides).items() if buffer.stride(d)}

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> int:
        self.allocations.append((shape, np.dtype(dtype)))
        return self.slot_count - 1

    @property
    def slot_count(self) -> int:
        return self._first_slot + len(self.allocations)

    def is_given(self, buffer: Buffer) -> bool:
        return buffer.slot < self._first_slot

    def empty(self, slot: int) -> None:
        """Keep a slot, but allocate nothing for it."""
        self.allocations[slot - self._first_slot] = (0,), np.dtype(np.uint8)

    def trial(self) -> Layout:
        """A copy to try changes on."""
        other = copy.copy(self)
        other.buffers = {name: copy.copy(buffer) for name, buffer in self.buffers.items()}
        other.allocations = list(self.allocations)
        return other

    def resized(self, sizes: Mapping[Digit, int]) -> Layout:
        """A view for one kernel, whose buffers can be replaced. It shares the allocations."""
        other = copy.copy(self)
        other.buffers = dict(self.buffers)
        other._sizes = {
            axis: tuple(sizes.get((axis, number), size) for number, size in enumerate(own))
            for axis, own in self._sizes.items()
        }
        return other

    def release(self, buffer: Buffer) -> None:
        """Take back an allocation; the buffer is left on a dummy element."""
        if any(buffer.slot == each.slot for each in self.buffers.values() if each is not buffer):
            pass  # it was borrowed
        elif buffer.slot == self.slot_count - 1:
            self.allocations.pop()
        else:
            self.empty(buffer.slot)
        buffer.slot = 0

    def dense(self, axes: Sequence[str], dtype: Any, tile: Mapping[Digit, int]) -> Buffer:
        """A new C-order buffer over some axes, cut down to a tile."""
        sizes = {digit: tile.get(digit, size) for digit, size in self.digits(axes).items()}
        strides, size = iter(dense_strides(list(sizes.values()))), math.prod(sizes.values())
        by_axis = {axis: tuple(next(strides) for _ in self.sizes(axis)) for axis in axes}
        slot = self.allocate((size,), dtype)
        return Buffer(slot, np.dtype(dtype), by_axis, size, frozenset(sizes.keys() & tile.keys()))
