"""Reduce the rows of partial results, in order, into a result that may have another type."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from ..access.places import element_of, width_of
from ..llvm import halves
from ..llvm.control import Variable, count_to, loop_while
from ..llvm.values import Value, lift, read_memory, target, write_memory
from ..llvm.words import read_word, read_words
from ..math.arithmetic import maximum, minimum

_REDUCE = {"sum": operator.add, "max": maximum, "min": minimum, "prod": operator.mul}
_REGISTERS = 8


class Frame(NamedTuple):
    """The words of a task, which takes the elements from `start` to `stop` of rows of `size`."""

    parts_slot: Any
    result_slot: Any
    parts: Any
    size: Any
    start: Any
    stop: Any


def emit_task(
    frame: Value, addresses: Value, scratch: Value, how: str, part: str, result: str
) -> None:
    """`part` and `result` are types. Floats are reduced in float64."""
    f = read_words(Frame, frame)
    parts, results = (read_word(addresses, slot) for slot in (f.parts_slot, f.result_slot))
    reduce = maximum if part == "bool" and how != "min" else _REDUCE[how]
    start = Variable(f.start)

    def read(row: Value, lanes: int) -> Value:
        address = parts + (row * f.size + start.get()) * width_of(part)
        stored = read_memory(address, element_of(part), lanes)
        return stored.to("float64") if stored.is_float else stored

    for lanes in (_REGISTERS * target().lanes, target().lanes, 1):
        with loop_while(lambda: start.get() + lanes <= f.stop):  # noqa: B023
            total = Variable(read(lift(0), lanes))
            with count_to(f.parts - 1) as row:
                total.set(reduce(total.get(), read(row + 1, lanes)))
            value = total.get()
            if result in halves.FORMATS:
                value = halves.narrow(value.to("float32"), result)
            write_memory(results + start.get() * width_of(result), value.to(element_of(result)))
            start.set(start.get() + lanes)
