"""Move a whole vector whose elements lie a small, known step apart, a register at a time."""

from __future__ import annotations

from llvmlite import ir

from ..llvm.masked import write_where
from ..llvm.values import Value, joined, llvm_type, pieces, read_memory, target


def _register_lanes(width: int) -> int:
    return min(target().machine.vector_bytes // width, target().lanes)


def read(address: Value, element: str, width: int, step: int) -> Value:
    """It also loads the gaps between the elements, but nothing after the last one."""
    size, parts = _register_lanes(width), []
    for first in range(0, target().lanes, size):
        starts = [number * size for number in range(step)]
        starts[-1] -= (step - 1) * (first + size == target().lanes)
        loads = [read_memory(address + (first * step + n) * width, element, size) for n in starts]
        part = loads[0].shuffle([lane * step % size for lane in range(size)])
        for number in range(1, step):
            picks = [
                size + lane * step - starts[number] if lane * step // size == number else lane
                for lane in range(size)
            ]
            part = part.shuffle(picks, loads[number])
        parts.append(part)
    return joined(parts)


def write(address: Value, value: Value, width: int, step: int) -> None:
    """It leaves the gaps alone, which may be another thread's."""
    size = _register_lanes(width)
    for number, piece in enumerate(pieces(value, size)):
        for start in range(0, size * step, size):
            places = range(start, start + size)
            mask = ir.Constant(llvm_type("bool", size), [place % step == 0 for place in places])
            write_where(
                address + (number * size * step + start) * width,
                piece.shuffle([place // step for place in places]),
                Value(mask, "bool", size),
            )
