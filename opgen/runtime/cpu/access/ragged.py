"""The spans of ragged loops, and of the loops over their rows."""

from __future__ import annotations

import operator

from ..llvm.control import Variable, loop_while, when
from ..llvm.indexing import Span
from ..llvm.values import Operand, Value, intrinsic, least, lift, where
from ..math.masks import logic
from .memory import load
from .places import View


def within(position: Operand, start: Operand, stop: Operand) -> Value:
    return logic(operator.and_)(lift(position) >= start, lift(position) < stop)


def between(span: Span, start: Operand, stop: Operand) -> Span:
    """The part of a task's span that lies in a range, whatever the bounds are."""
    starts, stops = (intrinsic("smax", span.starts[0], start),), (least(span.stops[0], stop),)
    return span._replace(starts=starts, stops=stops)


def balanced(span: Span, work: View) -> Span:
    """The rows that have the same share of the work as the span has of the rows.

    A bisection never goes back for a larger goal, so the tasks cover each row once for any data.
    """
    if len(span.starts) != 1 or span.turns:
        return span
    (size,) = span.sizes

    def border(row: Value) -> Value:
        low, high = Variable(row), Variable(size)
        with when((row > 0) & (row < size)):
            goal = load(work, size - 1).to("float64") * (row.to("float64") / size.to("float64"))
            low.set(0)
            with loop_while(lambda: low.get() < high.get()):
                middle = (low.get() + high.get()) >> 1
                is_short = load(work, middle).to("float64") <= goal
                low.set(where(is_short, middle + 1, low.get()))
                high.set(where(is_short, high.get(), middle))
        return low.get()

    return span._replace(starts=(border(span.starts[0]),), stops=(border(span.stops[0]),))
