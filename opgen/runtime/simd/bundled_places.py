"""One float32 from each of eight dense rows, which the innermost loop walks along together.

A block of the rows lies turned on the stack, so that each step is one plain access there.
"""

from __future__ import annotations

from collections.abc import Sequence

from .control import count_to, from_the_start, stack_memory, when
from .indexing import clamped
from .places import Place, View
from .values import Value, joined, least, lift, opaque, read_memory, unanalysed, write_memory

BUNDLE, BLOCK = 8, 32  # rows; and steps along them
_WIDTH, _SIDE = 4, 4  # bytes of an element; and elements in half a register
_PITCH = BUNDLE * _WIDTH
_COUNT_SHIFT = 58  # beyond the bits of any address


def _alternate(a: Value, b: Value, first: int) -> Value:
    """Every other lane of both. Shuffles that stay within each half are the quick ones."""
    return opaque(a.shuffle([first + pick for pick in (0, 2, 8, 10, 4, 6, 12, 14)], b))


def _columns(lines: Sequence[Value]) -> list[Value]:
    """The first four of the matrix whose eight lines start at these addresses."""
    parts = [read_memory(line, "float32", _SIDE) for line in lines]
    vectors = [opaque(joined(pair)) for pair in zip(parts[:_SIDE], parts[_SIDE:], strict=True)]
    for _ in range(2):
        pairs = vectors[:2], vectors[2:]
        vectors = [_alternate(a, b, first) for first in (0, 1) for a, b in pairs]
    return vectors


class Bundled(Place):
    """The lanes are at `position` in rows of `length` elements, which hold a block or more."""

    def __init__(
        self,
        view: View,
        offset: Value,
        bounds: list[tuple[Value, Value]],
        count: Value | None,
        position: Value,
        length: Value,
        backwards: bool,
    ) -> None:
        super().__init__(view, offset, bounds, count)
        assert count is not None
        self.position, self.length, self.backwards = position, length, backwards
        self.live, self.block = clamped(count), stack_memory(BLOCK * _PITCH)

    def rows(self, gap: Value) -> list[Value]:
        """The addresses so many steps on. Lanes beyond the last row repeat it."""
        start = unanalysed(self.address()) + gap * _WIDTH
        apart = unanalysed(self.address(1) - self.address())
        return [start + least(lane, self.live - 1) * apart for lane in range(BUNDLE)]

    def fill(self, rows: Sequence[Value]) -> None:
        for step in range(0, BLOCK, _SIDE)[:: -1 if self.backwards else 1]:
            for number, column in enumerate(_columns([row + step * _WIDTH for row in rows]), step):
                write_memory(self.block + number * _PITCH, column)

    def read(self) -> Value:
        # The rows of a view may overlap, so one address can come with several counts of them.
        key = self.address() + ((BUNDLE - self.live) << _COUNT_SHIFT)
        held, result = from_the_start(-(2**63)), self.zeros()
        with when(self.is_inside(), likely=True):
            with when(~(key - held.get()).is_below(lift(BLOCK * _WIDTH)), likely=False):
                position = unanalysed(self.position)
                gap = least(position & -BLOCK, self.length - BLOCK) - position
                self.fill(self.rows(gap))
                held.set(key + gap * _WIDTH)
            result.set(read_memory(self.block + (key - held.get()) * BUNDLE, "float32", BUNDLE))
        return result.get()

    def drain(self, rows: Sequence[Value], count: Value) -> None:
        """The last live row is written after the lanes that repeat its address."""

        def write_square(step: Value) -> None:
            for top in (_SIDE, 0):
                corner = self.block + step * _PITCH + top * _WIDTH
                parts = _columns([corner + n * _PITCH for n in range(BUNDLE)])
                for number in reversed(range(_SIDE)):
                    write_memory(rows[top + number] + step * _WIDTH, parts[number])

        squares = count >> 3
        with count_to(count & (BUNDLE - 1)) as extra:
            step = squares * BUNDLE + extra
            for lane in reversed(range(BUNDLE)):
                element = read_memory(self.block + step * _PITCH + lane * _WIDTH, "float32")
                write_memory(rows[lane] + step * _WIDTH, element)
        with count_to(squares) as number:
            write_square((squares - 1 - number if self.backwards else number) * BUNDLE)

    def write(self, value: Value) -> None:
        """The loop must write at every step of whole rows."""
        step = self.position & (BLOCK - 1)
        write_memory(self.block + step * _PITCH, value.spread(BUNDLE))
        is_last = (step == BLOCK - 1) | (self.position == self.length - 1)
        with when(step == 0 if self.backwards else is_last, likely=False):
            position = unanalysed(self.position)
            first = position & -BLOCK
            self.drain(self.rows(first - position), least(self.length - first, BLOCK))
