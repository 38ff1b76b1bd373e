"""Share a scatter of rows by destination: each task adds the rows that go to its own part.

That needs no partial results. Terms meet in the order of their rows however many tasks there are,
so their number may follow the threads.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...spec.kernel import Kernel
from ..machine import Machine
from .layout import Layout, Subaxis, even_cuts
from .tasks import domain_of
from .vectors import Vectors

_SHORTEST_ROW, _LONG_ROW = 32, 128  # elements; picking out shorter rows wastes more
_RARE_TERMS, _SOME_TERMS = 16, 32  # in each sum; beside more, partial results are small
_CACHED_TERMS = 2**22  # short rows are slow to pick out of main memory
_ELEMENTS_A_THREAD = 4  # of a row, for each task that reads its id


class Partition(NamedTuple):
    """Of a kernel that only adds, for each position of `axis`, a row of `result` where `ids` says.

    Unless it `pays`, the kernel is cut as any other, and its tasks take all ids.
    """

    axis: str
    ids: str
    result: str
    rows: int
    row: int  # its elements
    pays: bool

    def parts(self, threads: int) -> list[range]:
        """The ids that each task takes."""
        return even_cuts(self.rows, min(threads, self.row // _ELEMENTS_A_THREAD), 1)


def partition_of(
    kernel: Kernel, layout: Layout, machine: Machine, vectors: Vectors, cycles: float
) -> Partition | None:
    """Most calls that cannot gain get one too, so that all share a compilation."""
    use, *others = (use for use in kernel.tensors if use.mode != "read")
    if others or len(kernel.accesses_of(use.name)) != 1 or not layout.active >= {use.ids, use.name}:
        return None
    if use.combiner != "sum" or kernel.ragged:
        return None
    ids, result, (moved,) = layout.buffers[use.ids], layout.buffers[use.name], use.moved
    axis, rows = next(iter(ids.strides), ""), layout.count([moved])
    is_outer = axis in kernel.outer and axis not in vectors.along
    if not is_outer or ids.strides != {axis: (1,)} or len(result.strides[moved]) != 1:
        return None
    row, is_long = result.stride(Subaxis(moved, 0)), cycles >= 2 * machine.task_cycles
    if not 0 < rows * row == result.size or (is_long and row < _SHORTEST_ROW):
        return None
    terms = math.prod(domain_of(use, layout).values())
    most = _SOME_TERMS if row >= _LONG_ROW or terms < _CACHED_TERMS else _RARE_TERMS
    return Partition(axis, use.ids, use.name, rows, row, is_long and terms < most * result.size)
