"""The matrix product, as a routine that runs on the pool between other kernels.

A block of the right operand is laid out in panels, which stay in the second cache. A tile of the
result, a few rows by one panel, stays in registers. Each element adds its terms in order, a block
at a time, so its bits do not depend on how the result is cut among tasks.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from ..llvm.caching import prefetch
from ..llvm.control import Variable, branch, count_to, stack_memory, stretches, when
from ..llvm.masked import masked_write
from ..llvm.values import (
    Value,
    any_lane,
    constant,
    fma,
    least,
    lift,
    read_memory,
    target,
    unanalysed,
    where,
    write_memory,
)
from ..llvm.words import read_word, read_words
from ..machine import LINE, TILE_ROWS, host
from .panels import (
    PANEL_VECTORS,
    PITCH,
    REGISTER,
    Block,
    Fetcher,
    copy_panels,
    panel_bytes,
    read_vector,
    turn_panels,
    width,
)

_STRIP_VECTORS = 3  # as many rows as they have lanes are a whole number of tiles
_PANELS_BYTES = host().block_bytes * 3 // 2  # a panel has two lines or more, and one beside
_LONGEST_READY_ROW = 2000  # bytes
_LINES_A_TURN, _UNROLLED = 2, 8


class Frame(NamedTuple):
    """The words of a task. Offsets and strides are in bytes, and columns of the result adjoin.

    The product is repeated for `batch` results, and each is a sum of `parts` products. The last
    three words count only in the routine's forms for marked operands and for compensated sums.
    """

    left_slot: Any
    left_offset: Any
    right_slot: Any
    right_offset: Any
    result_slot: Any
    result_offset: Any
    rows: Any
    columns: Any
    depth: Any
    block_columns: Any
    block_depth: Any
    left_row: Any
    left_step: Any
    right_step: Any
    right_column: Any
    result_row: Any
    adds: Any
    batch: Any
    left_batch: Any
    right_batch: Any
    result_batch: Any
    parts: Any
    left_part: Any
    right_part: Any
    left_is_marked: Any
    right_is_marked: Any
    remainder_slot: Any


class _Result(NamedTuple):
    address: Value
    row_bytes: Value
    adds: Value
    marked: tuple[Value, Value] | None
    to_remainder: Value | None  # the bytes from an element to what was rounded off it

    def at(self, row: Value, column: Value | int) -> _Result:
        return self._replace(address=self.address + row * self.row_bytes + column * width())


def _sums(
    vectors: int, left: Block, panel: Block, result: _Result, fetchers: Sequence[Fetcher]
) -> list[list[Value]]:
    """The vectors of a tile. Rows beyond the last repeat it."""
    zero = constant(0, target().real).spread(target().lanes)
    totals = [[Variable(zero) for _ in range(vectors)] for _ in range(TILE_ROWS)]
    lines = [left.address + least(row, left.size - 1) * left.side for row in range(TILE_ROWS)]
    offset, cursor = Variable(lift(0)), Variable(panel.address)

    def add_step() -> None:
        factors = [read_vector(cursor.get() + n * REGISTER) for n in range(vectors)]
        for line, row in zip(lines, totals, strict=True):
            scale = read_memory(line + offset.get(), target().real)
            for factor, total in zip(factors, row, strict=True):
                total.set(fma(scale, factor, total.get()))
        offset.set(unanalysed(offset.get() + left.step))
        cursor.set(unanalysed(cursor.get() + panel.step))

    chunk, unrolled = _LINES_A_TURN * LINE // width(), _UNROLLED if vectors == PANEL_VECTORS else 1
    with count_to(left.depth / chunk) as turn:
        with count_to(_LINES_A_TURN) as line:
            row = turn * _LINES_A_TURN + line
            with when(row < left.size):
                prefetch(result.at(row, 0).address, vectors * REGISTER, writes=True)
            for fetcher in fetchers:
                fetcher.advance()
        with count_to(unanalysed(lift(chunk // unrolled))):
            for _ in range(unrolled):
                add_step()
    with count_to(left.depth & (chunk - 1)):
        add_step()
    return [[total.get() for total in row] for row in totals]


def _sum_shown_terms(left: Block, panel: Block, marked: tuple[Value, Value], to: Value) -> None:
    """The sums of a tile once more, without the terms in which a marked operand is -0.0."""
    real, lanes = target().real, target().lanes
    hidden = constant(-0.0, real).reinterpret()
    with stretches(panel.size, lanes) as (lane, _):
        totals = [Variable(constant(0, real).spread(lanes)) for _ in range(TILE_ROWS)]
        with count_to(left.depth) as step:
            factor = read_vector(panel.address + step * panel.step + lane * width())
            for row, total in enumerate(totals):
                line = left.address + least(row, left.size - 1) * left.side
                scale = read_memory(line + step * left.step, real)
                hides = marked[0] & (scale.reinterpret() == hidden)
                hides |= marked[1] & (factor.reinterpret() == hidden)
                total.set(where(hides, total.get(), fma(scale, factor, total.get())))
        for row, total in enumerate(totals):
            write_memory(to + row * PITCH + lane * width(), total.get())


def _add_into(result: _Result, total: Value, live: Value) -> None:
    earlier = where(result.adds, live, 0)
    old = read_vector(result.address, earlier)
    if result.to_remainder is not None:
        place = result.address + result.to_remainder
        total += read_vector(place, earlier)
        lost = total - ((old + total) - old)
        masked_write(place, where(abs(lost) < math.inf, lost, 0), live, width())
    masked_write(result.address, old + total, live, width())


def _tile(left: Block, panel: Block, result: _Result, fetchers: Sequence[Fetcher]) -> None:
    """Sums that need more than a plain store or addition go by way of the stack."""
    lanes, columns, edge = target().lanes, panel.size, stack_memory(TILE_ROWS * PITCH)
    is_whole = (left.size == TILE_ROWS) & ((columns & (lanes - 1)) == 0)
    is_plain, has_nan = Variable(is_whole & (result.to_remainder is None)), Variable(lift(False))
    for vectors in range(PANEL_VECTORS, 0, -1):
        with when((columns + (lanes - 1)) / lanes == vectors):
            sums = _sums(vectors, left, panel, result, fetchers)
            if result.marked:
                overall = reduce(operator.add, (reduce(operator.add, row) for row in sums))
                has_nan.set(any_lane(overall != overall))
                is_plain.set(is_plain.get() & ~has_nan.get())
            base = where(is_plain.get(), result.address, edge)
            row_bytes = where(is_plain.get(), result.row_bytes, PITCH)
            placed = [
                (base + row_bytes * row + number * REGISTER, total)
                for row, totals in enumerate(sums)
                for number, total in enumerate(totals)
            ]
            with branch(result.adds & is_plain.get()) as (onto, afresh):
                with onto:
                    for place, total in placed:
                        write_memory(place, read_vector(place) + total)
                with afresh:
                    for place, total in placed:
                        write_memory(place, total)
    with when(~is_plain.get()):
        if result.marked:
            with when(has_nan.get()):
                _sum_shown_terms(left, panel, result.marked, edge)
        with count_to(left.size) as row, stretches(columns, lanes) as (lane, live):
            _add_into(result.at(row, lane), read_vector(edge + row * PITCH + lane * width()), live)


def _multiply(
    left: Block, right: Block, result: _Result, following: Sequence[Block], scratch: Value
) -> None:
    """One block. Meanwhile it fetches the `following` left and right ones."""
    span, height = PANEL_VECTORS * target().lanes, _STRIP_VECTORS * target().lanes
    # Short rows of whole, aligned vectors are as good as panels.
    is_aligned = ((right.address | right.step | right.size * width()) & (REGISTER - 1)) == 0
    is_ready = (right.side == width()) & is_aligned & (right.step <= _LONGEST_READY_ROW)
    with when(~is_ready), branch(right.side == width()) as (across, along):
        with across:
            copy_panels(scratch, right, PANEL_VECTORS)
        with along:
            turn_panels(scratch, right)
    # Long steps would fall in few sets of the cache, and each on another page.
    is_packed, packed = (left.side == width()) & (left.step > PITCH), scratch + _PANELS_BYTES
    fetchers = Fetcher(), Fetcher()
    active = fetchers if target().machine.prefetches_blocks else ()
    # The number of strips that it takes to fetch a block.
    notice = -(-LINE // width() * TILE_ROWS // height) * height
    with stretches(left.size, height) as (top, rows):
        strip, below = left.lines(top, rows), left.size - top - rows
        with branch(below > 0) as (within, last):
            with within:
                fetchers[0].begin(left.lines(top + rows, least(below, height)))
            with last:
                fetchers[0].begin(following[0]._replace(size=least(following[0].size, height)))
        with when((below < notice) & ((top == 0) | (below + height >= notice))):
            fetchers[1].begin(following[1])
        with when(is_packed):
            copy_panels(packed, strip, _STRIP_VECTORS)
        strip = strip._replace(
            address=where(is_packed, packed, strip.address),
            step=where(is_packed, _STRIP_VECTORS * REGISTER, strip.step),
        )
        with (
            stretches(rows, TILE_ROWS) as (row, tall),
            stretches(right.size, span) as (column, wide),
        ):
            laid_out = scratch + column / span * panel_bytes(right.depth)
            panel = right.lines(column, wide)
            panel = panel._replace(
                address=where(is_ready, panel.address, laid_out),
                step=where(is_ready, panel.step, PITCH),
            )
            _tile(strip.lines(row, tall), panel, result.at(top + row, column), active)


def emit_task(frame: Value, addresses: Value, scratch: Value, *forms: str) -> None:
    """`forms` may hold "marked" and "compensated"."""
    f = read_words(Frame, frame)
    left, right, result = (
        read_word(addresses, slot) + offset for slot, offset in zip(f[0:6:2], f[1:6:2], strict=True)
    )
    marked = (f.left_is_marked != 0, f.right_is_marked != 0) if "marked" in forms else None
    to_remainder = None
    if "compensated" in forms:
        to_remainder = read_word(addresses, f.remainder_slot) - read_word(addresses, f.result_slot)
    steps = (f.depth + f.block_depth - 1) / f.block_depth
    bands = (f.columns + f.block_columns - 1) / f.block_columns
    count = f.batch * bands * f.parts * steps

    def blocks(number: Value) -> tuple[Block, Block, _Result]:
        step, part = number % steps * f.block_depth, number / steps % f.parts
        column = number / steps / f.parts % bands * f.block_columns
        number = number / steps / f.parts / bands
        exists = number < f.batch
        depth = where(exists, least(f.depth - step, f.block_depth), 0)
        columns = where(exists, least(f.columns - column, f.block_columns), 0)
        first = left + number * f.left_batch + part * f.left_part + step * f.left_step
        second = right + number * f.right_batch + part * f.right_part + step * f.right_step
        corner = result + number * f.result_batch + column * width()
        return (
            Block(first, where(exists, f.rows, 0), depth, f.left_row, f.left_step),
            Block(second + column * f.right_column, columns, depth, f.right_column, f.right_step),
            _Result(corner, f.result_row, (f.adds | part | step) != 0, marked, to_remainder),
        )

    with count_to(count) as number:
        _multiply(*blocks(number), blocks(number + 1)[:2], scratch)
