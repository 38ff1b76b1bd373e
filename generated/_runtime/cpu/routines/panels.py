# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Lay blocks of a matrix out in panels: for each step of the sum, a few whole vectors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..llvm.caching import prefetch
from ..llvm.control import Variable, branch, count_to, stretches, when
from ..llvm.masked import masked_read
from ..llvm.values import (
    Value,
    lane_numbers,
    least,
    lift,
    read_memory,
    target,
    unanalysed,
    where,
    write_memory,
)
from ..machine import LINE, host

REGISTER = host().vector_bytes
PANEL_VECTORS = host().panel_vectors
PITCH = PANEL_VECTORS * REGISTER
_ROWS_AHEAD, _HALF_PAGE = 8, 2048


class Block(NamedTuple):
    """`size` lines of `depth` terms. `side` and `step` are the bytes between those, and these."""

    address: Value
    size: Value
    depth: Value
    side: Value
    step: Value

    def lines(self, start: Value, size: Value) -> Block:
        return self._replace(address=self.address + start * self.side, size=size)


def width() -> int:
    return REGISTER // target().lanes


def read_vector(address: Value, count: Value | None = None) -> Value:
    """All its lanes, or the first `count`."""
    real, lanes = target().real, target().lanes
    if count is None:
        return read_memory(address, real, lanes)
    live = lane_numbers("int32", lanes) < count.to("int32")
    if target().machine.has_masked_moves:
        return masked_read(address, real, live)
    result = Variable(lift(0.0).spread(lanes))
    with branch(count >= lanes, likely=True) as (whole, part):
        with whole:
            result.set(read_memory(address, real, lanes))
        with part:
            result.set(masked_read(address, real, live))
    return result.get()


def chained(first: Value, steps: Iterable[Value]) -> list[Value]:
    """Addresses as a chain of sums. LLVM would keep a counter for each, and spill them all."""
    return list(accumulate(steps, lambda a, b: unanalysed(a + b), initial=unanalysed(first)))


def panel_bytes(depth: Value) -> Value:
    """With a line more, so that the panels do not all start in one set of the cache."""
    return ((depth + (target().lanes - 1)) & -target().lanes) * PITCH + LINE


def copy_panels(to: Value, block: Block, vectors: int) -> None:
    """For a block whose lines lie side by side."""
    span = vectors * target().lanes
    with count_to(block.depth) as step, stretches(block.size, span) as (start, count):
        origin = block.address + step * block.step + start * width()
        place = to + step * (vectors * REGISTER) + start / span * panel_bytes(block.depth)
        prefetch(origin + block.step * _ROWS_AHEAD, vectors * REGISTER)
        with branch(count == span, likely=True) as (whole, last):
            with whole:
                for offset in range(0, vectors * REGISTER, REGISTER):
                    write_memory(place + offset, read_vector(origin + offset))
            with last, stretches(count, target().lanes) as (lane, live):
                write_memory(place + lane * width(), read_vector(origin + lane * width(), live))


def transposed(vectors: Sequence[Value], count: int | None = None) -> list[Value]:
    """The first `count` columns of a square, or all. Lanes of missing rows hold anything."""
    lanes, rows = vectors[0].lanes, dict(enumerate(vectors))
    distances = [2**step for step in range(lanes.bit_length() - 1)]
    # In this order the fewest shuffles are needed; LLVM drops the others.
    for distance in distances[:: -1 if count else 1]:
        low = [lanes + n - distance if n & distance else n for n in range(lanes)]
        high = [lanes + n if n & distance else n + distance for n in range(lanes)]
        turned = {}
        for n in (n for n in rows if not n & distance):
            other = rows.get(n | distance)
            turned[n] = rows[n] if other is None else rows[n].shuffle(low, other)
            turned[n | distance] = rows[n].shuffle(high, other)
        rows = turned
    return [rows[n] for n in range(count or lanes)]


def turn_panels(to: Value, block: Block) -> None:
    """For a block whose lines are each dense. Lanes beyond the last line repeat it."""
    lanes = target().lanes
    span = PANEL_VECTORS * lanes
    with stretches(block.size, lanes) as (start, count):
        column = to + start / span * panel_bytes(block.depth) + (start & (span - 1)) * width()
        lines = [block.address + (start + least(n, count - 1)) * block.side for n in range(lanes)]
        with stretches(block.depth, lanes) as (step, live):
            square = [read_vector(line + step * width(), live) for line in lines]
            for number, row in enumerate(transposed(square)):
                write_memory(column + (step + number) * PITCH, row)


class Fetcher:
    """Brings the block that is needed next into the second cache, a piece at a time."""

    def __init__(self) -> None:
        self._run, self._runs, self._length, self._apart, self._done = (
            Variable(lift(0)) for _ in range(5)
        )

    def begin(self, block: Block) -> None:
        is_across = block.side == width()
        self._run.set(block.address)
        self._length.set(where(is_across, block.size, block.depth) * width())
        self._apart.set(where(is_across, block.step, block.side))
        self._done.set(0)
        # Such runs would fall in few sets of the cache. Some CPUs gain by them all the same.
        collide = (self._apart.get() & (_HALF_PAGE - 1)) == 0
        skips = collide & (not target().machine.follows_streams)
        self._runs.set(where(skips, 0, where(is_across, block.depth, block.size)))

    def advance(self) -> None:
        with when(self._runs.get() > 0):
            prefetch(self._run.get() + self._done.get(), PITCH, nearest=False)
            self._done.set(self._done.get() + PITCH)
            with when(self._done.get() >= self._length.get()):
                self._run.set(self._run.get() + self._apart.get())
                self._runs.set(self._runs.get() - 1)
                self._done.set(0)
