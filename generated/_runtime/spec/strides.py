# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Strides by axis. A subaxis is adjacent dimensions that each tensor crosses with one stride."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, cast

from .kernel import base_axis
from .shapes import Shapes

Strides: TypeAlias = Mapping[str, tuple[int, ...]]  # in elements, for each subaxis of each axis


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for number in range(len(shape) - 1, 0, -1):
        strides[number - 1] = strides[number] * max(shape[number], 1)
    return strides


def _extent(shapes: Shapes, axis: str) -> tuple[int, ...]:
    return cast("tuple[int, ...]", shapes.extents.get(base_axis(axis), ()))


def by_axis(shapes: Shapes, name: str, shape: Sequence[int], strides: Sequence[int]) -> Strides:
    """Spread a tensor's strides over the dimensions of its axes. Where it broadcasts they are 0."""
    found = {axis: [0] * len(_extent(shapes, axis)) for axis in shapes.axes[name]}
    for item, taken in shapes.cuts[name] if shape else ():
        axes = [axis for axis in item.axes if axis in found]
        if item.group:
            stride = strides[taken[0]]
            for axis in reversed(axes):
                found[axis] = [stride * each for each in dense_strides(_extent(shapes, axis))]
                stride *= max(math.prod(_extent(shapes, axis)), 1)
        elif axes and taken:
            found[axes[0]][-len(taken) :] = [strides[d] if shape[d] != 1 else 0 for d in taken]
    return {axis: tuple(each) for axis, each in found.items()}


def merged_subaxes(extent: Sequence[int], tensors: Iterable[Sequence[int]]) -> dict[int, int]:
    """The size of each subaxis, by the dimension whose stride it has."""
    strides, sizes = list(tensors), dict[int, int]()
    for number, size in enumerate(extent):
        if size != 1:
            last = max(sizes, default=-1)
            joins = sizes and all(each[last] == each[number] * max(size, 1) for each in strides)
            sizes[number] = size * (sizes.pop(last) if joins else 1)
    return sizes


def with_subaxes(
    shapes: Shapes, tensors: Mapping[str, Strides]
) -> tuple[Strides, dict[str, Strides]]:
    """The sizes of the subaxes and each tensor's strides, once dimensions are merged."""
    merged = {
        axis: merged_subaxes(
            _extent(shapes, axis), (t[axis] for t in tensors.values() if axis in t)
        )
        for axis in shapes.extents
    }

    def kept(strides: Strides) -> Strides:
        return {a: tuple(own[d] for d in merged.get(a, ())) or (0,) for a, own in strides.items()}

    extents = {axis: tuple(sizes.values()) for axis, sizes in merged.items()}
    return extents, {name: kept(strides) for name, strides in tensors.items()}
