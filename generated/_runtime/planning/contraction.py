# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A sum of products as calls of `np.matmul` on strided views, so that nothing is copied."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernel import Use
from .actions import Action, Fill
from .layout import Box, Buffer, Digit, Layout

_LARGE_RESULT = 2**14


class _Dim(NamedTuple):
    size: int
    left: int  # the stride in each of the three tensors
    right: int
    result: int


_UNIT = _Dim(1, 0, 0, 0)


def _merged(dims: list[_Dim]) -> list[_Dim]:
    """The dimensions joined where possible, with the one that has the smallest stride last."""
    merged: list[_Dim] = []
    for dim in sorted(dims, key=lambda dim: (dim.result, dim.left, dim.right), reverse=True):
        if merged and all(a == b * dim.size for a, b in zip(merged[-1][1:], dim[1:], strict=True)):
            dim = dim._replace(size=merged.pop().size * dim.size)
        merged.append(dim)
    return merged or [_UNIT]


def _viewer(
    buffer: Buffer, offset: int, sizes: Sequence[int], strides: Sequence[int]
) -> Callable[[list[Any]], Any]:
    slot, dtype, shape = buffer.slot, buffer.dtype, tuple(sizes)
    start, steps = offset * dtype.itemsize, tuple(stride * dtype.itemsize for stride in strides)
    return lambda arrays: np.ndarray(shape, dtype, arrays[slot], start, steps)


@np.errstate(all="ignore")
def _multiply(left: Any, right: Any, result: Any) -> None:
    np.matmul(left, right, out=result)


@np.errstate(all="ignore")
def _multiply_and_add(left: Any, right: Any, result: Any, summed: tuple[int, ...]) -> None:
    products = np.matmul(left, right)
    result += (
        products.sum(summed, np.float64 if len(products) > 256 else None) if summed else products
    )


@dataclass(frozen=True)
class Contract:
    """A step of a plan: `result` is `left * right`, summed over what `result` lacks or repeats."""

    result: str
    left: str
    right: str

    @property
    def uses(self) -> tuple[Use, ...]:
        return Use(self.left), Use(self.right), Use(self.result, "add")

    def tileable(self, layout: Layout) -> list[Digit]:
        return list(
            layout.digits(axis for use in self.uses for axis in layout.buffers[use.name].strides)
        )

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        buffers = [layout.buffers[use.name] for use in self.uses]
        digits = layout.digits(axis for buffer in buffers for axis in buffer.strides)
        if 0 in digits.values():
            return [Fill(buffers[2].slot)], [[] for _ in tiles], []
        summed = [digit for digit in tiles[0] if not buffers[2].stride(digit)]
        firsts = [not any(tile[digit].start for digit in summed) for tile in tiles]
        return (
            [],
            [_products(buffers, digits, *each) for each in zip(tiles, firsts, strict=True)],
            [],
        )


def _products(
    buffers: list[Buffer], digits: dict[Digit, int], tile: Box, first: bool
) -> list[Action]:
    """`first` says that no earlier tile has written these elements of the result."""
    spans = {digit: tile.get(digit, range(size)) for digit, size in digits.items()}
    starts = [
        b.origin(tile) + sum(s.start * b.stride(d) for d, s in spans.items()) for b in buffers
    ]
    dims = [_Dim(len(s), *(b.stride(d) for b in buffers)) for d, s in spans.items() if len(s) > 1]
    *loops, inner = _merged([dim for dim in dims if not dim.result])
    *more_rows, rows = _merged([dim for dim in dims if dim.result and dim.left and not dim.right])
    *more_columns, columns = _merged([d for d in dims if d.result and d.right and not d.left])
    batch = (
        [d for d in dims if d.result and bool(d.left) == bool(d.right)] + more_rows + more_columns
    )

    def views(offsets: Sequence[int], leading: list[_Dim]) -> list[Callable[[list[Any]], Any]]:
        shapes = [[*leading, rows, inner], [*leading, inner, columns], [*batch, rows, columns]]
        return [
            _viewer(buffer, offset, [dim.size for dim in shape], [dim[n] for dim in shape])
            for n, (buffer, offset, shape) in enumerate(
                zip(buffers, offsets, shapes, strict=True), 1
            )
        ]

    def action(
        parts: list[Callable[[list[Any]], Any]], adds: bool, summed: tuple[int, ...] = ()
    ) -> Action:
        left, right, result = parts
        if adds:
            return lambda arrays: _multiply_and_add(
                left(arrays), right(arrays), result(arrays), summed
            )
        return lambda arrays: _multiply(left(arrays), right(arrays), result(arrays))

    # Summed dimensions that do not merge with the others are batched if the result is small.
    if loops and math.prod(dim.size for dim in [*batch, rows, columns]) < _LARGE_RESULT:
        parts = views(starts, loops + batch)
        clear: list[Action] = [lambda arrays: parts[2](arrays).fill(0)] if first else []
        return [*clear, action(parts, True, tuple(range(len(loops))))]
    actions = []
    for turn in itertools.product(*(range(dim.size) for dim in loops)):
        offsets = [
            s + sum(t * dim[n] for t, dim in zip(turn, loops, strict=True))
            for n, s in enumerate(starts, 1)
        ]
        actions.append(action(views(offsets, batch), adds=any(turn) or not first))
    return actions
