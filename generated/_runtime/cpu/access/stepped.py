# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Elements that lie a small, known step apart, as down a column of short rows."""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir

from ..llvm.control import branch
from ..llvm.indexing import is_full
from ..llvm.masked import write_where
from ..llvm.values import Value, joined, llvm_type, pieces, read_memory, target
from .sparse_places import Scattered


@dataclass(eq=False)
class Stepped(Scattered):
    """Shuffles move a whole vector of them, a register at a time."""

    step: int

    @property
    def register_lanes(self) -> int:
        return min(target().machine.vector_bytes // self.width, self.lanes)

    def is_whole(self) -> Value:
        assert self.count is not None
        return self.is_inside() & is_full(self.count)

    def read_register(self, first: int) -> Value:
        """It also loads the gaps between the elements, but nothing after the vector's last one."""
        size, step = self.register_lanes, self.step
        address = self.address() + first * step * self.width
        starts = [number * size for number in range(step)]
        starts[-1] -= (step - 1) * (first + size == self.lanes)
        loads = [read_memory(address + n * self.width, self.element, size) for n in starts]
        part = loads[0].shuffle([lane * step % size for lane in range(size)])
        for number in range(1, step):
            picks = [
                size + lane * step - starts[number] if lane * step // size == number else lane
                for lane in range(size)
            ]
            part = part.shuffle(picks, loads[number])
        return part

    def write_register(self, first: int, piece: Value) -> None:
        """It leaves the gaps alone, which may be another thread's."""
        size, step = self.register_lanes, self.step
        for start in range(0, size * step, size):
            places = range(start, start + size)
            mask = ir.Constant(llvm_type("bool", size), [place % step == 0 for place in places])
            write_where(
                self.address() + (first * step + start) * self.width,
                piece.shuffle([place // step for place in places]),
                Value(mask, "bool", size),
            )

    def read(self) -> Value:
        result, firsts = self.zeros(), range(0, self.lanes, self.register_lanes)
        with branch(self.is_whole(), likely=True) as (whole, last):
            with whole:
                self.fetch_ahead(self.lanes * self.step)
                result.set(joined([*map(self.read_register, firsts)]))
            with last:
                result.set(super().read())
        return result.get()

    def write(self, value: Value) -> None:
        if not target().machine.has_masks:
            super().write(value)
            return
        with branch(self.is_whole(), likely=True) as (whole, last):
            with whole:
                registers = pieces(value.spread(self.lanes), self.register_lanes)
                for number, piece in enumerate(registers):
                    self.write_register(number * self.register_lanes, piece)
            with last:
                super().write(value)

    def add(self, value: Value) -> None:
        self.write(self.read() + value)
