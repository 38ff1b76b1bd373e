# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Find a line of elements in each of three strided tensors, for the routines that order them."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..access.places import element_of
from ..llvm import halves
from ..llvm.control import Variable, count_to
from ..llvm.values import Value, lift, read_memory, write_memory
from ..llvm.words import read_word, read_words

TENSORS = 3


class Origin(NamedTuple):
    """Where a tensor's first line starts in its array, and the step along a line, in bytes."""

    slot: Any
    start: Any
    step: Any


class Line(NamedTuple):
    address: Value
    step: Value
    dtype: str

    def at(self, position: Value) -> Line:
        return self._replace(address=self.address + position * self.step)

    def read(self, lanes: int = 1) -> Value:
        """The first elements, which must adjoin. Halves widen to float32, and booleans to int32."""
        stored = read_memory(self.address, element_of(self.dtype), lanes)
        if self.dtype in halves.FORMATS:
            return halves.widen(stored, self.dtype)
        return (stored != 0).to("int32") if self.dtype == "bool" else stored

    def write(self, value: Value) -> None:
        if self.dtype in halves.FORMATS:
            value = halves.narrow(value, self.dtype)
        write_memory(self.address, value.to(element_of(self.dtype)))


def lines_at(table: Value, addresses: Value, number: Value, *dtypes: str) -> list[Line]:
    """The table has the `Origin`s, a rank of 1 or more, and that many dimensions across the lines.

    A dimension is a size and a stride in each tensor. They go from the innermost on.
    """
    origins = [read_words(Origin, table, each) for each in range(TENSORS)]
    starts = [Variable(read_word(addresses, each.slot) + each.start) for each in origins]
    rank_word = TENSORS * len(Origin._fields)
    rest, dim = Variable(number), Variable(table + lift(rank_word + 1) * 8)

    def advance(steps: Value) -> None:
        for tensor, start in enumerate(starts, 1):
            start.set(start.get() + steps * read_word(dim.get(), tensor))

    with count_to(read_word(table, rank_word) - 1):
        size = read_word(dim.get(), 0)
        advance(rest.get() % size)
        rest.set(rest.get() / size)
        dim.set(dim.get() + (1 + TENSORS) * 8)
    advance(rest.get())
    return [
        Line(start.get(), origin.step, dtype)
        for start, origin, dtype in zip(starts, origins, dtypes, strict=True)
    ]
