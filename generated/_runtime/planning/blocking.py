# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Cut a matrix product into tasks for `native/products.py`. No cut changes a bit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ..native import loader, products
from ..native.cache import has_fma, register_lanes
from ..native.panels import PANEL_VECTORS, PITCH, REGISTER
from ..native.products import BLOCK_BYTES, DEEPEST_BLOCK, ROWS, Frame
from .actions import ByThreads, RunJob
from .division import MOST_TASKS, TASK_CYCLES
from .jobs import jobs_of
from .matrices import UNIT, Dim, Matrices, Total

_HAS_FMA = REGISTER >= 32 and has_fma()
_FEW_TERMS = 2**15  # then a call of NumPy costs more than wasted lanes do
_TINY = 2**14  # terms of one matrix, beside which its set-up counts
_PACKED = 10**6  # terms, from which OpenBLAS copies the operands of even two rows, and slowly
_NARROWEST, _FEWEST_ROWS = 16, 8 * ROWS
_TASKS_A_THREAD, SHALLOW_BLOCK = 4, 128
_LONGEST_TASK_CYCLES = 4e7
_MOST_LISTED = 256  # places along the dimensions that the routine does not loop over


def _upright(product: Matrices) -> Matrices:
    """With the columns where the elements of the result adjoin."""
    return product.transposed() if product.rows.result == 1 else product


def _fits(product: Matrices) -> bool:
    *_, batch, loops, _, inner, columns = product
    listed = math.prod(dim.size for dims in (batch, loops) for dim in sorted(dims)[:-1])
    has_dense_side = columns.size == 1 or columns.right == 1
    return (
        (columns.size == 1 or columns.result == 1)
        and (has_dense_side or inner.size == 1 or inner.right == 1)
        and listed <= _MOST_LISTED
    )


def suits(tiles: Sequence[Matrices]) -> bool:
    """BLAS has better ways for thin or tiny matrices, and for other kinds of CPU."""
    first = _upright(tiles[0])
    rows, inner, columns = (dim.size for dim in first[-3:])
    is_thin = rows < ROWS and (rows == 1 or inner < _NARROWEST or rows * inner * columns < _PACKED)
    is_awkward = is_thin or columns < _NARROWEST or rows * inner * columns < _TINY
    padded = first.terms * max(ROWS / rows, 1) * max(_NARROWEST / columns, 1)
    is_worthwhile = padded <= _FEW_TERMS or not is_awkward
    return _HAS_FMA and is_worthwhile and all(_fits(_upright(tile)) for tile in tiles)


def _cuts(size: int, parts: float, grain: int) -> list[range]:
    """At least so many ranges if the size allows it, as even as the grain does."""
    grains = math.ceil(size / grain)
    count = min(max(math.ceil(parts), 1), grains)
    edges = [min(math.ceil(grains * n / count) * grain, size) for n in range(count + 1)]
    return list(map(range, edges, edges[1:]))


def _longest(size: int, most: int, grain: int) -> int:
    """The length of even parts that do not exceed `most`."""
    return len(_cuts(size, size / most, grain)[0])


class Product(ByThreads):
    def __init__(self, matrices: Matrices, total: Total) -> None:
        self._product, self._total = _upright(matrices), total
        dtype = matrices.buffers[2].dtype
        self._width, self._lanes = dtype.itemsize, register_lanes(dtype.name)
        facts = ["marked"] * any(matrices.marked) + ["compensated"] * (total.remainder is not None)
        self._address = loader.routine_address(products, dtype.name, *facts)
        self.cycles = matrices.terms / self._lanes / 2
        super().__init__(self._jobs_for)

    def _areas(self, tasks: float) -> list[tuple[range, range]]:
        """Columns and rows, such that the tasks lay out as little as can be more than once."""
        *_, rows, inner, columns = self._product
        span, left_cost = PANEL_VECTORS * self._lanes, 1 if inner.left != 1 else 1 / 4
        down = round(math.sqrt(tasks * rows.size * left_cost / columns.size))
        by_column = _cuts(columns.size, tasks / max(min(down, rows.size // _FEWEST_ROWS), 1), span)
        by_row = _cuts(rows.size, min(tasks / len(by_column), rows.size // _FEWEST_ROWS), ROWS)
        return list(itertools.product(by_column, by_row))

    def _jobs_for(self, thread_count: int) -> list[RunJob]:
        *more_batch, items = sorted(self._product.batch) or [UNIT]
        *more_loops, parts = sorted(self._product.loops) or [UNIT]
        turns, places = (
            list(itertools.product(*(range(dim.size) for dim in dims)))
            for dims in (more_loops, more_batch)
        )
        cycles = self.cycles / len(turns)
        # Where each task copies both operands, fewer tasks copy less.
        each = _TASKS_A_THREAD if self._product.inner.left == 1 else _TASKS_A_THREAD // 2
        shares = each * thread_count if thread_count > 1 else 1
        tasks = max(
            min(cycles / TASK_CYCLES, shares), min(cycles / _LONGEST_TASK_CYCLES, MOST_TASKS)
        ) / len(places)
        by_item = _cuts(items.size, tasks, 1)
        cuts = [(some, *area) for some in by_item for area in self._areas(tasks / len(by_item))]
        dims = [*more_loops, *more_batch, items, self._product.columns, self._product.rows]
        jobs: list[RunJob] = []
        for turn in turns:
            frames = []
            for place, cut in itertools.product(places, cuts):
                starts = self._product.starts_at(dims, [*turn, *place, *(c.start for c in cut)])
                frames.append(self._frame(starts, cut, items, parts, any(turn) or self._total.adds))
            jobs += jobs_of(self._address, frames, cycles, needs_scratch=True)
        return jobs

    def _frame(
        self, starts: Sequence[int], cut: Sequence[range], items: Dim, parts: Dim, adds: bool
    ) -> Frame:
        (left, right, result), _, marked, _, _, rows, inner, columns = self._product
        width, span = self._width, PANEL_VECTORS * self._lanes
        item_count, column_count, row_count = map(len, cut)
        # A left operand that lies on its side is copied for each block, so those are made wider.
        deepest = DEEPEST_BLOCK if inner.left == 1 else SHALLOW_BLOCK
        depth = _longest(inner.size, deepest, self._lanes)
        # Few rows are cheap to read again, and leave little time to fetch a large block.
        room = BLOCK_BYTES // 2 if rows.size < 2 * _FEWEST_ROWS else BLOCK_BYTES
        panels = room // (math.ceil(depth / self._lanes) * self._lanes * PITCH)
        return Frame(
            left.slot, starts[0] * width, right.slot, starts[1] * width,
            result.slot, starts[2] * width,
            row_count, column_count, inner.size, _longest(column_count, panels * span, span), depth,
            rows.left * width, inner.left * width, inner.right * width,
            (columns.right if columns.size > 1 else 1) * width, rows.result * width, int(adds),
            item_count, items.left * width, items.right * width, items.result * width,
            parts.size, parts.left * width, parts.right * width,
            int(marked[0]), int(marked[1]), self._total.remainder or 0,
        )  # fmt: skip
