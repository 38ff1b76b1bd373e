"""Guards: the conditions under which a value is reached through the `where`s above it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from opgen.ir.build import all_of, any_over
from opgen.ir.functions import where, zero
from opgen.ir.nodes import TRUE, Axes, Node

# Only this many of a guard's last conditions are told apart, which keeps deep formulas linear.
_MOST_CONDITIONS = 12


def split(guard: Node, test: Callable[[Node], bool]) -> tuple[Node, Node]:
    """The conditions of a guard that pass a test, and the others."""
    conditions: list[Node] = []
    pending = [guard]
    while pending:
        condition = pending.pop()
        if condition.calls("and") and len(conditions) + len(pending) < _MOST_CONDITIONS:
            pending += condition.args[::-1]
        else:
            conditions.append(condition)
    passing = list(dict.fromkeys(filter(test, conditions)))
    return all_of(passing), all_of(c for c in dict.fromkeys(conditions) if c not in passing)


def apart_from(guard: Node, axes: Iterable[str]) -> tuple[Node, Node]:
    """The conditions of a guard that involve none of these axes, and the others."""
    return split(guard, lambda condition: condition.axes.isdisjoint(axes))


def masked(guard: Node, value: Node) -> Node:
    """The value where the guard holds, and zero elsewhere."""
    uniform, varying = split(guard, lambda condition: condition.uniform)
    return where(uniform, where(varying, value, zero(value.dtype)), zero(value.dtype))


def fork_of(a: Node, b: Node) -> tuple[Node, Node] | None:
    """(parent, condition), if `a` and `b` are the two sides of one `where`."""
    if a is ~b:
        return TRUE, a
    if a.calls("and") and b.calls("and") and a.args[0] is b.args[0] and a.args[1] is ~b.args[1]:
        return a.args[0], a.args[1]
    return None


def union(a: Node, b: Node) -> Node:
    if fork := fork_of(a, b):
        return fork[0]
    for wide, narrow in [(a, b), (b, a)]:
        for _ in range(_MOST_CONDITIONS):
            if narrow.calls("and") and (narrow := narrow.args[0]) is wide:
                return wide
    return a | b


def anywhere(guard: Node, axes: Axes) -> Node:
    """Whether the guard holds at some position along these axes."""
    outside, inside = apart_from(guard, axes)
    return outside & any_over(inside, axes)
