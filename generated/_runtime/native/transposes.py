# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Copy matrices into their transposes, a square of registers at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..simd.caching import prefetch
from ..simd.control import stretches, when
from ..simd.masked import masked_write
from ..simd.values import Value, least, target
from .panels import read_vector, transposed, width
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


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f, lanes = read_words(Frame, frame), target().lanes
    source = read_word(addresses, f.source_slot) + f.source_offset
    copy = read_word(addresses, f.target_slot) + f.target_offset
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
