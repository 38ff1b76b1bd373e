# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run a kernel on short rows that are turned into columns, a tile at a time, in scratch memory.

The kernel's lanes then lie across the rows. None is idle, and no sum has to fold them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ..simd.caching import prefetch
from ..simd.control import count_to, stack_words, stretches, when
from ..simd.masked import masked_read, masked_write
from ..simd.values import Value, lane_numbers, target, unanalysed, where, write_memory
from .launcher import call_kernel
from .panels import read_vector, transposed, width
from .words import copy_words, read_word, read_words, write_word


class Frame(NamedTuple):
    """The words of a task. Those of each `Staged` follow, and then the kernel's own frame."""

    kernel: Any
    kernel_words: Any
    span: Any  # where the start and stop of the rows are in the kernel's frame
    slots: Any
    staged: Any
    tile: Any  # rows
    pitch: Any  # the bytes between columns


class Staged(NamedTuple):
    """An array of dense rows. Its tile has room for whole squares."""

    slot: Any
    offset: Any  # in the scratch memory
    row_bytes: Any
    columns: Any
    is_read: Any
    is_written: Any


def _apart(first: Value, steps: Iterable[Value]) -> list[Value]:
    """Addresses as a chain of sums. LLVM would keep a counter for each, and spill them all."""
    return list(accumulate(steps, lambda a, b: unanalysed(a + b), initial=unanalysed(first)))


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


def _turn(
    inwards: bool, array: Staged, first: Value, count: Value, tile: Value, pitch: Value
) -> None:
    """`count` rows from the address `first`. A narrow square takes fewer shuffles."""
    lanes, step, whole = target().lanes, array.row_bytes, count & -target().lanes
    ahead = count * step
    widths = [most for most in (lanes // 4, lanes // 2, lanes) if most > 1]
    with stretches(array.columns, lanes) as (left, wide):

        def turn_square(top: Value, steps: Iterable[Value], most: int) -> None:
            rows = _apart(first + left * width() + top * step, steps)
            columns = _apart(tile + left * pitch + top * width(), [pitch] * (most - 1))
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
    f, entries = read_words(Frame, frame), frame + 8 * len(Frame._fields)
    own_frame, table = stack_words(f.kernel_words), stack_words(f.slots)
    copy_words(own_frame, entries + f.staged * (8 * len(Staged._fields)), f.kernel_words)
    copy_words(table, addresses, f.slots)
    start, stop = (read_word(own_frame, f.span + n) for n in range(2))

    def turn_all(inwards: bool, top: Value, count: Value) -> None:
        with count_to(f.staged) as number:
            array = read_words(Staged, entries, number)
            tile = scratch + array.offset
            write_word(table, array.slot, tile - top * width())
            with when((array.is_read if inwards else array.is_written) != 0):
                first = read_word(addresses, array.slot) + top * array.row_bytes
                _turn(inwards, array, first, count, tile, f.pitch)

    with stretches(stop - start, f.tile) as (done, count):
        top = start + done
        write_word(own_frame, f.span, top)
        write_word(own_frame, f.span + 1, top + count)
        turn_all(True, top, count)
        call_kernel(f.kernel, own_frame, table, scratch)
        turn_all(False, top, count)
