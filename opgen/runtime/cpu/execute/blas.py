"""Matrix products as calls of `np.matmul` on strided views, so that nothing is copied."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.strides import dense_strides
from ..schedule.layout import Buffer
from ..schedule.matrices import Dim, Matrices
from .actions import Action, quietly

_BLOCK = 512  # terms; BLAS may add them one after another, so a much longer sum is cut
_AT_A_TIME = 2**16  # elements of a temporary


class _View:
    """A stack of matrices within one of a call's arrays."""

    def __init__(self, buffer: Buffer, sizes: Sequence[int], strides: Sequence[int]) -> None:
        self._shape, self._dtype = tuple(sizes), buffer.dtype
        self._strides = [each * buffer.dtype.itemsize for each in strides]
        steps = zip(sizes, strides, dense_strides(sizes), strict=True)
        is_dense = all(size == 1 or own == dense for size, own, dense in steps)
        self._is_whole = is_dense and self._shape == buffer.shape

    def of(self, array: Array, start: int) -> Array:
        if self._is_whole and array.shape == self._shape:
            return array
        offset = start * self._dtype.itemsize
        return np.ndarray(self._shape, self._dtype, array, offset, self._strides)


class Multiply:
    """An action. Its words say where the left operand, the right one and the result start.

    `slots` are theirs, and that of the remainder or 0.
    """

    def __init__(self, matrices: Matrices, slots: Sequence[int], adds: bool) -> None:
        buffers, starts, self._marked, batch, loops, rows, inner, columns = matrices
        self.words, self._slots, self._adds = np.array(starts, np.int64), slots, adds
        self._is_plain = not (loops or any(self._marked) or adds or slots[3])
        leading = [*sorted(loops), *batch]
        shapes = [[*leading, rows, inner], [*leading, inner, columns], [*batch, rows, columns]]
        self.views = [
            _View(buffer, [dim.size for dim in shape], [dim[n] for dim in shape])
            for n, (buffer, shape) in enumerate(zip(buffers, shapes, strict=True), 1)
        ]

    def __call__(self, arrays: list[Any]) -> None:
        self.run(self.words, arrays)

    def run(self, words: Array, arrays: list[Any]) -> None:
        starts = words.tolist()
        parts = zip([*self.views, self.views[2]], self._slots, [*starts, starts[2]], strict=True)
        views = [view.of(arrays[slot], start) for view, slot, start in parts if slot]
        quietly(np.matmul if self._is_plain else self._accumulate, *views)

    def _accumulate(
        self, left: Array, right: Array, result: Array, lost: Array | None = None
    ) -> None:
        for number, term in enumerate(self._terms(left, right, result)):
            if not (number or self._adds):
                result[...] = term
                if lost is not None:
                    lost.fill(0)
            elif lost is None:
                result += term
            else:
                result[...] = exact = result.astype(np.float64) + term + lost
                lost[...] = np.where(np.isfinite(result), exact - result, 0)

    def _terms(self, left: Array, right: Array, result: Array) -> Iterator[Array]:
        """Summed dimensions that do not merge with the others are batched, a few at a time."""
        if left.ndim == result.ndim:
            yield self._product(left, right)
            return
        *outer, count = left.shape[: -result.ndim]
        some = max(_AT_A_TIME // result.size, 1)
        for place in np.ndindex(*outer):
            for start in range(0, count, some):
                stack = self._product(*(x[place][start : start + some] for x in (left, right)))
                yield stack.sum(0, np.float64) if len(stack) > 1 else stack[0]

    def _product(self, left: Array, right: Array) -> Array:
        product: Array = np.matmul(left, right)
        if not (any(self._marked) and np.isnan(product).any()):
            return product
        total, some = np.zeros(product.shape), max(_AT_A_TIME // product.size, 1)
        for start in range(0, left.shape[-1], some):
            a, b = left[..., start : start + some, None], right[..., None, start : start + some, :]
            terms = a * b
            for factor, is_marked in zip((a, b), self._marked, strict=True):
                if is_marked:
                    np.copyto(terms, 0, where=(factor == 0) & np.signbit(factor))
            total += terms.sum(-2)
        return total


def blas_calls(matrices: Matrices, slots: Sequence[int], adds: bool) -> list[Action]:
    inner = matrices.inner
    if inner.size <= 2 * _BLOCK or matrices.buffers[2].dtype != np.float32:
        return [Multiply(matrices, slots, adds)]
    count, rest = divmod(inner.size, _BLOCK)
    blocks = Dim(count, inner.left * _BLOCK, inner.right * _BLOCK, 0)
    even = matrices._replace(loops=[*matrices.loops, blocks], inner=inner._replace(size=_BLOCK))
    last = matrices._replace(
        starts=matrices.starts_at([blocks], [count]), inner=inner._replace(size=rest)
    )
    return [Multiply(even, slots, adds), *[Multiply(last, slots, adds=True)] * bool(rest)]
