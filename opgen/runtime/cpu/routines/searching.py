"""Binary search, of several values side by side so that their loads overlap."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..llvm.control import Variable, count_to, loop_while, stretches
from ..llvm.values import Value, least, lift, unanalysed, where
from ..llvm.words import read_words
from ..schedule.ordering import ABREAST, STRETCH
from .lines import lines_at


class Frame(NamedTuple):
    """The words of a task, before its table of lines: of edges, of values and of results.

    The lines are `length` long, and the task takes their stretches from `start` to `stop`.
    """

    edges: Any
    edge_step: Any
    length: Any
    start: Any
    stop: Any


def _is_less(a: Value, b: Value) -> Value:
    """NaN is the largest. An integer and a float compare exactly."""
    if a.is_float == b.is_float:
        return ~(a >= b) & (a == a) if a.is_float else a < b
    x, y = a.to("float64"), b.to("float64")
    # If they are equal as floats, the float is whole. Only 2**63 is then beyond int64.
    number = x if a.is_float else y
    is_beyond = number >= 2.0**63
    whole = where((x == y) & ~is_beyond, number, 0).to("int64")
    exact = (whole < b) & ~is_beyond if a.is_float else (a < whole) | is_beyond
    return where(x == y, exact, _is_less(x, y))


def emit_task(
    frame: Value, addresses: Value, scratch: Value, edge_type: str, value_type: str, side: str
) -> None:
    f, table = read_words(Frame, frame), frame + 8 * len(Frame._fields)
    in_a_line = (f.length + STRETCH - 1) / STRETCH
    with count_to(f.stop - f.start) as done:
        line, first = (f.start + done) / in_a_line, (f.start + done) % in_a_line * STRETCH
        edges, values, results = lines_at(table, addresses, line, edge_type, value_type, "int64")
        with stretches(least(f.length - first, STRETCH), ABREAST) as (start, count):
            places = [first + start + least(count - 1, each) for each in range(ABREAST)]
            rows = [edges.at(place)._replace(step=f.edge_step) for place in places]
            sought = [values.at(place).read() for place in places]
            passed, candidates = [Variable(lift(0)) for _ in places], Variable(f.edges + 1)
            with loop_while(lambda: candidates.get() > 1):
                half = candidates.get() >> 1
                for row, value, own in zip(rows, sought, passed, strict=True):
                    edge = row.at(own.get() + half - 1).read()
                    passes = _is_less(edge, value) if side == "left" else ~_is_less(value, edge)
                    # LLVM would turn a plain choice into a branch, which no CPU can predict.
                    own.set(own.get() + (half & unanalysed(-passes.to("int64"))))
                candidates.set(candidates.get() - half)
            for place, own in zip(places, passed, strict=True):
                results.at(place).write(own.get())
