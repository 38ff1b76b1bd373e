"""A sum of products as calls of `np.matmul` on strided views, so that nothing is copied."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernel import Use
from .actions import Action, Fill, quietly
from .layout import Box, Buffer, Digit, Layout, dense_strides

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


class _View:
    """A stack of matrices within one of a call's arrays."""

    def __init__(
        self, buffer: Buffer, offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        self.slot, self._shape, self._dtype = buffer.slot, tuple(sizes), buffer.dtype
        self._start, *self._strides = (each * buffer.dtype.itemsize for each in (offset, *strides))
        steps = zip(sizes, strides, dense_strides(sizes), strict=True)
        is_dense = all(size == 1 or own == dense for size, own, dense in steps)
        self.is_whole = is_dense and not offset and self._shape == buffer.shape

    def __call__(self, arrays: list[Any]) -> Any:
        if self.is_whole:
            return arrays[self.slot]
        return np.ndarray(self._shape, self._dtype, arrays[self.slot], self._start, self._strides)


@dataclass(frozen=True, slots=True)
class Multiply:
    views: Sequence[_View]  # left, right and result

    @property
    def takes_whole_arrays(self) -> bool:
        return all(view.is_whole for view in self.views)

    def __call__(self, arrays: list[Any]) -> None:
        left, right, result = self.views
        quietly(np.matmul, left(arrays), right(arrays), result(arrays))


@dataclass(frozen=True, slots=True)
class _MultiplyAndAdd:
    views: Sequence[_View]
    summed: tuple[int, ...] = ()

    @np.errstate(all="ignore")
    def __call__(self, arrays: list[Any]) -> None:
        left, right, result = (view(arrays) for view in self.views)
        products = np.matmul(left, right)
        if self.summed:
            products = products.sum(self.summed, np.float64 if len(products) > 256 else None)
        result += products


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
        # The first strip of a triangle does not reach all the elements that later ones add to.
        leaves_gaps = not all(firsts) and any(
            max(tile[digit].stop for tile in itertools.compress(tiles, firsts)) < digits[digit]
            for digit in tiles[0].keys() - summed
        )
        before: list[Action] = []
        if leaves_gaps:
            before, firsts = [Fill(buffers[2].slot)], [False] * len(tiles)
        products = [_products(buffers, digits, *each) for each in zip(tiles, firsts, strict=True)]
        return before, products, []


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

    def views(offsets: Sequence[int], leading: list[_Dim]) -> list[_View]:
        shapes = [[*leading, rows, inner], [*leading, inner, columns], [*batch, rows, columns]]
        return [
            _View(buffer, offset, [dim.size for dim in shape], [dim[n] for dim in shape])
            for n, (buffer, offset, shape) in enumerate(
                zip(buffers, offsets, shapes, strict=True), 1
            )
        ]

    # Summed dimensions that do not merge with the others are batched if the result is small.
    if loops and math.prod(dim.size for dim in [*batch, rows, columns]) < _LARGE_RESULT:
        stacked = views(starts, loops + batch)
        clear: list[Action] = [lambda arrays: stacked[2](arrays).fill(0)] if first else []
        return [*clear, _MultiplyAndAdd(stacked, tuple(range(len(loops))))]
    actions: list[Action] = []
    for turn in itertools.product(*(range(dim.size) for dim in loops)):
        offsets = [
            s + sum(t * dim[n] for t, dim in zip(turn, loops, strict=True))
            for n, s in enumerate(starts, 1)
        ]
        parts = views(offsets, batch)
        actions.append(_MultiplyAndAdd(parts) if any(turn) or not first else Multiply(parts))
    return actions
