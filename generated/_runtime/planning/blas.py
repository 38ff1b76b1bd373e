# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Matrix products as calls of `np.matmul` on strided views, so that nothing is copied."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .actions import Action, quietly
from .layout import Buffer, dense_strides
from .matrices import Dim, Matrices

_LARGE_RESULT = 2**14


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


def blas_calls(matrices: Matrices, first: bool) -> list[Action]:
    """`first` says that no earlier tile has written these elements of the result."""
    buffers, starts, batch, loops, rows, inner, columns = matrices

    def views(offsets: Sequence[int], leading: list[Dim]) -> list[_View]:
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
        parts = views(matrices.starts_at(loops, turn), batch)
        actions.append(_MultiplyAndAdd(parts) if any(turn) or not first else Multiply(parts))
    return actions
