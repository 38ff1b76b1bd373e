# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run a kernel on short rows that are turned into columns, a tile at a time, in scratch memory.

The kernel's lanes then lie across the rows. None is idle, and no sum has to fold them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ..simd.caching import prefetch
from ..simd.control import stretches, when
from ..simd.masked import masked_read, masked_write
from ..simd.values import Value, lane_numbers, target, unanalysed, where, write_memory
from .panels import chained, read_vector, transposed, width
from .scratch_tiles import TiledTask
from .words import read_word


class Staged(NamedTuple):
    """An array of dense rows. Its tile has room for whole squares."""

    slot: Any
    offset: Any  # in the scratch memory
    row_bytes: Any
    columns: Any
    is_read: Any
    is_written: Any
    pitch: Any = 0  # the bytes between the columns of its tile


def _turn_square(
    inwards: bool, rows: Sequence[Value], columns: Sequence[Value], wide: Value
) -> None:
    """Of a row it moves `wide` elements, with a vector that has a lane for each of `columns`."""
    lanes, most = target().lanes, len(columns)
    if inwards:
        live = lane_numbers("int32", most) < wide.to("int32")
        narrow = (masked_read(row, target().real, live) for row in rows)
        vectors = [each.shuffle([n % most for n in range(lanes)]) for each in narrow]
        for column, vector in zip(columns, transposed(vectors, most), strict=True):
            write_memory(column, vector)
        return
    pairs = [*zip(rows, transposed([*map(read_vector, columns)]), strict=True)]
    for row, vector in reversed(pairs):  # since the places beyond the last row repeat it
        masked_write(row, vector.shuffle(range(most)), wide, width())


def _turn(inwards: bool, array: Staged, first: Value, count: Value, tile: Value) -> None:
    """`count` rows from the address `first`. A narrow square takes fewer shuffles."""
    lanes, step, whole = target().lanes, array.row_bytes, count & -target().lanes
    ahead, pitch = count * step, array.pitch
    widths = [most for most in (lanes // 4, lanes // 2, lanes) if most > 1]
    with stretches(array.columns, lanes) as (left, wide):

        def turn_square(top: Value, steps: Iterable[Value], most: int) -> None:
            rows = chained(first + left * width() + top * step, steps)
            columns = chained(tile + left * pitch + top * width(), [pitch] * (most - 1))
            for row in rows[:: lanes // most]:  # the hardware does not follow masked accesses
                prefetch(row + ahead, 1, writes=not inwards)
            _turn_square(inwards, rows, columns, wide)

        for low, most in pairwise([0, *widths]):
            with when((wide > low) & (wide <= most)), stretches(whole, lanes) as (top, _):
                turn_square(top, [step] * (lanes - 1), most)
        with when(whole < count):
            tall = unanalysed(count - whole)
            turn_square(whole, [where(tall > n, step, 0) for n in range(1, lanes)], lanes)


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    task = TiledTask(frame, addresses, scratch, Staged)

    def turn_all(inwards: bool, top: Value, count: Value) -> None:
        with task.arrays() as array:
            tile = scratch + array.offset
            task.replace(array.slot, tile - top * width())
            with when((array.is_read if inwards else array.is_written) != 0):
                first = read_word(addresses, array.slot) + top * array.row_bytes
                _turn(inwards, array, first, count, tile)

    with task.tiles() as (top, count):
        turn_all(True, top, count)
        task.call_kernel()
        turn_all(False, top, count)
