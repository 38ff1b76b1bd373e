# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Copy a matrix into its transpose, a square of registers at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ..llvm.caching import prefetch
from ..llvm.control import branch, stretches, when
from ..llvm.masked import masked_read, masked_write
from ..llvm.values import (
    Value,
    joined,
    lane_numbers,
    least,
    lift,
    target,
    unanalysed,
    where,
    write_memory,
)
from ..llvm.words import read_word, read_words
from ..machine import LINE
from .panels import chained, read_vector, transposed, width

_SQUARES_AHEAD = 2


class Frame(NamedTuple):
    """The words of a task. Offsets and strides are in bytes, and all rows are dense."""

    source_slot: Any
    source_offset: Any
    target_slot: Any
    target_offset: Any
    rows: Any
    columns: Any
    source_row: Any
    target_row: Any


def _turn_whole_lines(f: Frame, corner: Value, place: Value) -> None:
    """A square whose rows fill cache lines, so that it needs each line only once."""
    side, lanes = LINE // width(), target().lanes
    rows = chained(corner, [f.source_row] * (side - 1))
    for row in rows:
        prefetch(row + _SQUARES_AHEAD * LINE, 1)
    with stretches(lift(side), lanes) as (left, _):
        columns = chained(place + left * f.target_row, [f.target_row] * (lanes - 1))
        squares = [
            transposed([read_vector(row + left * width()) for row in rows[top : top + lanes]])
            for top in range(0, side, lanes)
        ]
        for column, *vectors in zip(columns, *squares, strict=True):
            prefetch(column + side * f.target_row, 1, writes=True)
            write_memory(column, joined(vectors))


def _turn_square(
    inwards: bool, short: Sequence[Value], long: Sequence[Value], wide: Value, tall: Value | None
) -> None:
    """Between `tall` short rows of `wide` elements and long ones. Spare rows repeat the last."""
    lanes, most = target().lanes, len(long)
    if inwards:
        live = lane_numbers("int32", most) < wide.to("int32")
        narrow = (masked_read(row, target().real, live) for row in short)
        vectors = transposed(
            [each.shuffle([n % most for n in range(lanes)]) for each in narrow], most
        )
    else:
        vectors = [
            each.shuffle(range(most))
            for each in transposed([read_vector(row, tall) for row in long])
        ]
    rows, count = (long, tall) if inwards else (short, wide)
    for row, vector in reversed([*zip(rows, vectors, strict=True)]):
        write_memory(row, vector) if count is None else masked_write(row, vector, count, width())


def _turn_thin(
    inwards: bool, short: Value, step: Value, count: Value, long: Value, pitch: Value, length: Value
) -> None:
    """`count` short rows of `length`, `step` apart. A narrow square takes fewer shuffles."""
    lanes, whole = target().lanes, count & -target().lanes
    widths = [most for most in (lanes // 4, lanes // 2, lanes) if most > 1]
    with stretches(length, lanes) as (left, wide):
        pitches = [where(wide > n, pitch, 0) for n in range(1, lanes)]

        def turn_square(top: Value, most: int, tall: Value | None = None) -> None:
            steps = [step if tall is None else where(tall > n, step, 0) for n in range(1, lanes)]
            rows = chained(short + left * width() + top * step, steps)
            for row in rows[:: lanes // most]:  # the hardware does not follow masked accesses
                prefetch(row + count * step, 1, writes=not inwards)
            columns = chained(long + left * pitch + top * width(), pitches[: most - 1])
            _turn_square(inwards, rows, columns, wide, tall)

        for low, most in pairwise([0, *widths]):
            with when((wide > low) & (wide <= most)), stretches(whole, lanes) as (top, _):
                turn_square(top, most)
        with when(whole < count):
            turn_square(whole, lanes, unanalysed(count - whole))


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f, side = read_words(Frame, frame), LINE // width()
    source = read_word(addresses, f.source_slot) + f.source_offset
    copy = read_word(addresses, f.target_slot) + f.target_offset
    with branch(least(f.rows, f.columns) < side) as (thin, broad):
        with thin, branch(f.columns <= f.rows) as (inwards, outwards):
            with inwards:
                _turn_thin(True, source, f.source_row, f.rows, copy, f.target_row, f.columns)
            with outwards:
                _turn_thin(False, copy, f.target_row, f.columns, source, f.source_row, f.rows)
        with broad, stretches(f.rows, side) as (top, _), stretches(f.columns, side) as (left, _):
            # The last square of each side overlaps the one before.
            top, left = least(top, f.rows - side), least(left, f.columns - side)
            corner = source + top * f.source_row + left * width()
            _turn_whole_lines(f, corner, copy + left * f.target_row + top * width())
