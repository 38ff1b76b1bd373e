# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""One tile of a sum of products, seen as stacks of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .layout import Box, Buffer, Sizes


class Dim(NamedTuple):
    size: int
    left: int  # the stride in each of the three tensors
    right: int
    result: int

    def swapped(self) -> Dim:
        return self._replace(left=self.right, right=self.left)


UNIT = Dim(1, 0, 0, 0)


def merged(dims: list[Dim]) -> list[Dim]:
    """The dimensions joined where possible, with the one that has the smallest stride last."""
    joined: list[Dim] = []
    for dim in sorted(dims, key=lambda dim: (dim.result, dim.left, dim.right), reverse=True):
        if joined and all(a == b * dim.size for a, b in zip(joined[-1][1:], dim[1:], strict=True)):
            dim = dim._replace(size=joined.pop().size * dim.size)
        joined.append(dim)
    return joined or [UNIT]


class Matrices(NamedTuple):
    """`loops` are the summed dimensions that do not merge with `inner`.

    `marked` says for each operand whether -0.0 in it stands for a hidden term.
    """

    buffers: Sequence[Buffer]  # left, right and result
    starts: Sequence[int]
    marked: tuple[bool, bool]
    batch: list[Dim]
    loops: list[Dim]
    rows: Dim
    inner: Dim
    columns: Dim

    @property
    def terms(self) -> int:
        dims = [*self.batch, *self.loops, self.rows, self.inner, self.columns]
        return math.prod(dim.size for dim in dims)

    def transposed(self) -> Matrices:
        """The same sum, with the operands changing places."""
        return Matrices(
            [self.buffers[n] for n in (1, 0, 2)],
            [self.starts[n] for n in (1, 0, 2)],
            self.marked[::-1],
            [dim.swapped() for dim in self.batch],
            [dim.swapped() for dim in self.loops],
            *(dim.swapped() for dim in (self.columns, self.inner, self.rows)),
        )

    def starts_at(self, dims: Sequence[Dim], place: Sequence[int]) -> list[int]:
        return [
            start + sum(at * dim[n] for at, dim in zip(place, dims, strict=True))
            for n, start in enumerate(self.starts, 1)
        ]


def matrices_of(
    buffers: Sequence[Buffer], sizes: Sizes, tile: Box, marked: tuple[bool, bool]
) -> Matrices:
    spans = {each: tile.get(each, range(size)) for each, size in sizes.items()}
    starts = [buffer.start(tile) for buffer in buffers]
    dims = [Dim(len(s), *(b.stride(d) for b in buffers)) for d, s in spans.items() if len(s) > 1]
    *loops, inner = merged([dim for dim in dims if not dim.result])
    *more_rows, rows = merged([dim for dim in dims if dim.result and dim.left and not dim.right])
    *more_columns, columns = merged([d for d in dims if d.result and d.right and not d.left])
    batch = [dim for dim in dims if dim.result and bool(dim.left) == bool(dim.right)]
    batch += more_rows + more_columns
    return Matrices(buffers, starts, marked, batch, loops, rows, inner, columns)
