# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run a map on short rows as on one long row, with its broadcasts written out in scratch memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..simd.control import Variable, loop_while, stretches, when
from ..simd.values import Value, least, target, where, write_memory
from .panels import read_vector, width
from .scratch_tiles import TiledTask
from .words import read_word


class Spread(NamedTuple):
    """An array with a value for each row, or else for each column, of rows of so many columns."""

    slot: Any
    offset: Any  # in the scratch memory
    is_by_row: Any
    columns: Any


def room(tile: int, columns: int, lanes: int) -> int:
    """The elements to set aside. A tile starts and ends within rows, and stores overshoot."""
    return tile + 2 * lanes * columns


def _repeat_row(to: Value, row: Value, columns: Value, length: Value) -> None:
    """What is already there is copied, so that even a row of two fills whole vectors soon."""
    lanes, filled = target().lanes, Variable(columns)
    with stretches(columns, lanes) as (at, count):
        write_memory(to + at * width(), read_vector(row + at * width(), count))
    with loop_while(lambda: filled.get() < length):
        with stretches(least(filled.get(), length - filled.get()), lanes) as (at, _):
            write_memory(to + (filled.get() + at) * width(), read_vector(to + at * width()))
        filled.set(filled.get() * 2)


def _fill_rows(to: Value, values: Value, rows: Value, columns: int) -> None:
    lanes = target().lanes
    with stretches(rows, lanes) as (top, count):
        vector = read_vector(values + top * width(), count)
        for at in range(0, columns * lanes, lanes):
            picks = [(at + lane) // columns for lane in range(lanes)]
            write_memory(to + (top * columns + at) * width(), vector.shuffle(picks))


def emit_task(frame: Value, addresses: Value, scratch: Value, columns: str = "") -> None:
    """Arrays with a value for each row need the number of `columns` compiled in."""
    task = TiledTask(frame, addresses, scratch, Spread)
    with task.arrays() as array, when(array.is_by_row == 0):
        source, length = read_word(addresses, array.slot), task.words.tile + array.columns
        _repeat_row(scratch + array.offset, source, array.columns, length)
    with task.tiles() as (start, count):
        with task.arrays() as array:
            # From a whole vector of rows on, stores and loads both keep within cache lines.
            to, top = scratch + array.offset, start / array.columns
            top = where(array.is_by_row != 0, top & -target().lanes, top)
            task.replace(array.slot, to - top * array.columns * width())
            if columns:
                with when(array.is_by_row != 0):
                    rows = (start + count - 1) / int(columns) + 1 - top
                    values = read_word(addresses, array.slot) + top * width()
                    _fill_rows(to, values, rows, int(columns))
        task.call_kernel()
