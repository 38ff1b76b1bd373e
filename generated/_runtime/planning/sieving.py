# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Share a scatter of rows by their destination: each task adds the rows that go to its own part.

That needs no partial results. Terms meet in the order of their rows however many tasks there are,
so their number may follow the threads.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ..kernel import Kernel
from ..native.cache import is_zen
from .division import TASK_CYCLES, domain_of
from .layout import Layout
from .vectorize import Vectors

ALL_IDS = (0, -1)
_SHORTEST_ROW, _LONG_ROW = 32, 128  # elements; picking out shorter rows wastes more
_RARE_TERMS, _SOME_TERMS = 16, 32  # in each sum; beside more, partial results are small
_CACHED_TERMS = 2**22  # short rows are slow to pick out of main memory
_OWNED_BYTES = 2**19  # a part that stays in the cache from its clearing on
_ELEMENTS_A_PASS, _ELEMENTS_A_THREAD = 64, 4  # of a row, for each task that reads its id


class Sieve(NamedTuple):
    """Of a kernel that only adds, for each position of `axis`, a row where its id says.

    Unless it `pays`, the kernel is cut as any other, and its tasks take all ids.
    """

    axis: str
    ids_slot: int
    rows: int  # of the result
    row: int  # its elements
    pays: bool

    def parts(self, threads: int, row_bytes: int) -> list[range]:
        """The ids that each task takes."""
        for_cache = min(self.rows * row_bytes / _OWNED_BYTES, self.row // _ELEMENTS_A_PASS)
        if is_zen():
            for_cache = 1  # it clears and streams whole arrays faster than it picks out rows
        threads = min(threads, self.row // _ELEMENTS_A_THREAD)
        count = min(threads * max(math.ceil(for_cache / threads), 1), self.rows)
        edges = [self.rows * number // count for number in range(count + 1)]
        return [range(*pair) for pair in itertools.pairwise(edges)]


def sieve_of(kernel: Kernel, layout: Layout, vectors: Vectors, cycles: float) -> Sieve | None:
    """Most calls that cannot gain get one too, so that all share a compilation."""
    writes = [use for use in kernel.tensors if use.mode != "read"]
    touches = [touch for nest in kernel.nests for touch in nest[-1].touches if touch.writes]
    if (
        len(writes) != 1
        or len(touches) != 1
        or not layout.active >= {writes[0].ids, writes[0].name}
    ):
        return None
    (use,) = writes
    ids, result = layout.buffers[use.ids], layout.buffers[use.name]
    axis, rows = next(iter(ids.strides), ""), math.prod(layout.sizes(use.moved))
    is_outer = axis in kernel.outer and axis not in vectors.digits
    if not is_outer or ids.strides != {axis: (1,)} or len(result.strides.get(use.moved, ())) != 1:
        return None
    row, is_long = result.stride((use.moved, 0)), cycles >= 2 * TASK_CYCLES
    if not 0 < rows * row == result.size or (is_long and row < _SHORTEST_ROW):
        return None
    terms = math.prod(domain_of(use, layout).values())
    most = _SOME_TERMS if row >= _LONG_ROW or terms < _CACHED_TERMS else _RARE_TERMS
    pays = is_long and terms < most * result.size and not layout.in_series
    return Sieve(axis, ids.slot, rows, row, pays)
