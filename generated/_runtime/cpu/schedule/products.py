# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A sum of products as matrix products: our own where they suit, and otherwise NumPy's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...spec.plan import Contract
from ..machine import DEEPEST_BLOCK, TILE_ROWS, Machine
from .layout import Box, Buffer, Layout, even_cuts
from .matrices import UNIT, Dim, Matrices, matrices_of
from .tasks import MOST_TASKS

_FEW_TERMS = 2**15  # then a call of NumPy costs more than wasted lanes do
_TINY = 2**14  # terms of one matrix, beside which its set-up counts
_PACKED = 10**6  # terms, from which OpenBLAS copies the operands of even two rows, and slowly
_NARROWEST, _FEWEST_ROWS = 16, 8 * TILE_ROWS
_TASKS_A_THREAD, _SHALLOW_BLOCK = 4, 128
_LONGEST_TASK_CYCLES = 4e7
_MOST_LISTED = 256  # places along the dimensions that the routine does not loop over
_MOST_BLOCKS = 256  # that are added up in plain float32


@dataclass(frozen=True)
class ProductSchedule:
    """`tiles` has the matrices of each planned tile, and whether they add to an earlier one's.

    A sum of many blocks would drift, so it is compensated, as Kahan's is: what each addition
    rounds off waits for the next in `remainder`.
    """

    step: Contract
    result: Buffer
    tiles: Sequence[tuple[Matrices, bool]]
    is_own: bool
    is_cleared: bool
    remainder: Buffer | None

    def __str__(self) -> str:
        sizes = "×".join(str(dim.size) for product, _ in self.tiles[:1] for dim in product[-3:])
        words = ["our routine" if self.is_own else "BLAS", *["compensated"] * bool(self.remainder)]
        result, left, right = self.step.result, self.step.left, self.step.right
        return f"{result} = {left} @ {right}: {'; '.join([sizes, *words])}"


def _fits(product: Matrices) -> bool:
    *_, batch, loops, _, inner, columns = product
    listed = math.prod(dim.size for dims in (batch, loops) for dim in sorted(dims)[:-1])
    has_dense_side = columns.size == 1 or columns.right == 1
    return (
        (columns.size == 1 or columns.result == 1)
        and (has_dense_side or inner.size == 1 or inner.right == 1)
        and listed <= _MOST_LISTED
    )


def _suits(tiles: Sequence[Matrices], machine: Machine) -> bool:
    """BLAS has better ways for thin or tiny matrices, and for other kinds of CPU."""
    rows, inner, columns = (dim.size for dim in tiles[0][-3:])
    is_small = rows == 1 or inner < _NARROWEST or rows * inner * columns < _PACKED
    is_awkward = (
        (rows < TILE_ROWS and is_small) or columns < _NARROWEST or rows * inner * columns < _TINY
    )
    padded = tiles[0].terms * max(TILE_ROWS / rows, 1) * max(_NARROWEST / columns, 1)
    is_worthwhile = padded <= _FEW_TERMS or not is_awkward
    return machine.holds_tiles and machine.has_fma and is_worthwhile and all(map(_fits, tiles))


def schedule_product(
    step: Contract, layout: Layout, machine: Machine, tiles: Sequence[Box], backwards: bool = False
) -> ProductSchedule:
    buffers = [layout.buffers[use.name] for use in step.uses]
    result, sizes = buffers[2], layout.subaxes(axis for each in buffers for axis in each.strides)
    if not all(sizes.values()):
        return ProductSchedule(step, result, (), False, True, None)
    products = [matrices_of(buffers, sizes, tile, step.marked) for tile in tiles]
    # Our routine needs the columns where the elements of the result adjoin.
    upright = [each.transposed() if each.rows.result == 1 else each for each in products]
    is_own = _suits(upright, machine)
    summed = {each for each in sizes if not result.stride(each)}
    firsts = [not any(tile[each].start for each in summed & tile.keys()) for tile in tiles]
    # The first strip of a triangle does not reach all the elements that later ones add to.
    # Nor does a first tile that runs last.
    leaves_gaps = not all(firsts) and (
        backwards
        or any(
            max(tile[each].stop for tile in itertools.compress(tiles, firsts)) < sizes[each]
            for each in tiles[0].keys() - summed
        )
    )
    blocks = math.prod(map(sizes.__getitem__, summed)) / min(products[0].inner.size, _SHALLOW_BLOCK)
    remainder = None
    if layout.real == "float32" and blocks > _MOST_BLOCKS:
        remainder = replace(result, array=f"remainder of {step.result}")
    adds = (leaves_gaps or not first for first in firsts)
    pairs = list(zip(upright if is_own else products, adds, strict=True))
    return ProductSchedule(step, result, pairs, is_own, leaves_gaps, remainder)


class ProductTask(NamedTuple):
    """Part of a product, which our routine goes through in blocks of columns and of depth."""

    starts: Sequence[int]
    items: Dim  # results
    parts: Dim  # products that are summed in each
    rows: int
    columns: int
    block_columns: int
    block_depth: int


def _longest(size: int, most: int, multiple: int) -> int:
    """The length of even parts that do not exceed `most`."""
    return len(even_cuts(size, size / most, multiple)[0])


def product_cycles(product: Matrices, machine: Machine) -> float:
    return product.terms / machine.lanes(product.buffers[2].dtype.name) / 2


def product_rounds(
    product: Matrices, machine: Machine, threads: int
) -> Iterator[list[ProductTask]]:
    """The tasks of each round, which adds to the one before. No cut changes a bit."""
    *_, rows, inner, columns = product
    *more_batch, items = sorted(product.batch) or [UNIT]
    *more_loops, parts = sorted(product.loops) or [UNIT]
    turns, places = (
        list(itertools.product(*(range(dim.size) for dim in dims)))
        for dims in (more_loops, more_batch)
    )
    lanes, is_copied = machine.lanes(product.buffers[2].dtype.name), inner.left != 1
    cycles, span = product_cycles(product, machine) / len(turns), machine.panel_vectors * lanes
    # A left operand on its side is copied by each task, and for each block. So there are fewer
    # tasks, and blocks are wider.
    shares = _TASKS_A_THREAD // (1 + is_copied) * threads if threads > 1 else 1
    tasks = max(
        min(cycles / machine.task_cycles, shares), min(cycles / _LONGEST_TASK_CYCLES, MOST_TASKS)
    )
    by_item = even_cuts(items.size, tasks / len(places), 1)
    tasks, tallest = tasks / len(places) / len(by_item), rows.size // _FEWEST_ROWS
    down = round(math.sqrt(tasks * rows.size * (1 if is_copied else 1 / 4) / columns.size))
    by_column = even_cuts(columns.size, tasks / max(min(down, tallest), 1), span)
    by_row = even_cuts(rows.size, min(tasks / len(by_column), tallest), TILE_ROWS)
    depth = _longest(inner.size, _SHALLOW_BLOCK if is_copied else DEEPEST_BLOCK, lanes)
    # Few rows are cheap to read again, and leave little time to fetch a large block.
    room = machine.block_bytes // (2 if rows.size < 2 * _FEWEST_ROWS else 1)
    panels = room // (math.ceil(depth / lanes) * span * machine.vector_bytes)
    dims = [*more_loops, *more_batch, items, columns, rows]
    for turn in turns:
        yield [
            ProductTask(
                product.starts_at(dims, [*turn, *place, some.start, wide.start, tall.start]),
                items._replace(size=len(some)), parts,
                len(tall), len(wide), _longest(len(wide), panels * span, span), depth,
            )
            for place, some, wide, tall in itertools.product(places, by_item, by_column, by_row)
        ]  # fmt: skip
