"""Copy matrices into their transposes, a square of registers at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..simd.caching import LINE, prefetch
from ..simd.control import branch, stretches, when
from ..simd.masked import masked_write
from ..simd.values import Value, joined, least, lift, target, write_memory
from .panels import chained, read_vector, transposed, width
from .words import read_word, read_words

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


def _turn_thin(f: Frame, source: Value, copy: Value) -> None:
    lanes = target().lanes
    with stretches(f.rows, lanes) as (top, tall), stretches(f.columns, lanes) as (left, wide):
        corner = source + top * f.source_row + left * width()
        lines = [corner + least(row, tall - 1) * f.source_row for row in range(lanes)]
        square = transposed([read_vector(line, wide) for line in lines])
        for column, vector in enumerate(square):
            with when(wide > column, likely=True):
                place = copy + (left + column) * f.target_row + top * width()
                prefetch(lines[column] + _SQUARES_AHEAD * lanes * width(), 1)
                prefetch(place + lanes * f.target_row, 1, writes=True)
                masked_write(place, vector, tall, width())


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f, side = read_words(Frame, frame), LINE // width()
    source = read_word(addresses, f.source_slot) + f.source_offset
    copy = read_word(addresses, f.target_slot) + f.target_offset
    with branch((f.rows < side) | (f.columns < side)) as (thin, broad):
        with thin:
            _turn_thin(f, source, copy)
        with broad, stretches(f.rows, side) as (top, _), stretches(f.columns, side) as (left, _):
            # The last square of each side overlaps the one before.
            top, left = least(top, f.rows - side), least(left, f.columns - side)
            corner = source + top * f.source_row + left * width()
            _turn_whole_lines(f, corner, copy + left * f.target_row + top * width())
