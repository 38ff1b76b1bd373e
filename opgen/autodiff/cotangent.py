"""A gradient on its way down a formula, with the guard under which it exists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from opgen.ir import guards
from opgen.ir.build import reduce
from opgen.ir.functions import where
from opgen.ir.nodes import TRUE, Axes, Node, size


@dataclass(frozen=True)
class Cotangent:
    """`value` where `guard` holds, and zero elsewhere.

    Outside the guard `value` may be NaN, which is why rules are applied first and the guard last.
    `value` is already zero wherever `support` fails, until a rule multiplies it by something.
    """

    value: Node
    guard: Node = TRUE
    support: Node = TRUE

    @property
    def formula(self) -> Node:
        return guards.masked(self.guard, self.value)

    def through(self, value: Node, condition: Node = TRUE) -> Cotangent:
        """What a derivative rule has made of this gradient."""
        if value is self.value or value is -self.value:
            return Cotangent(value, self.guard & condition, self.support)
        return Cotangent(value, self.guard & self.support & condition)

    def summed(self, axes: Axes) -> Cotangent:
        if not axes:
            return self
        outside, inside = guards.apart_from(self.guard, axes)
        total = reduce("sum", guards.masked(inside, self.value), axes)
        return Cotangent(total, outside, guards.anywhere(inside & self.support, axes))

    def unbounded(self, indices: Mapping[str, Node]) -> Cotangent:
        """Without the conditions that these indices are in range: a transpose needs none."""
        bounds = {c for axis, index in indices.items() for c in (index >= 0, index < size(axis))}
        return replace(self, guard=guards.split(self.guard, bounds.__contains__)[1])


def _twins(guard: Node) -> list[Node]:
    """The guard itself, and those that could be the other side of its `where`."""
    siblings = [guard.args[0] & ~guard.args[1]] if guard.calls("and") else []
    return [guard, *(g for g in [~guard, *siblings] if guards.fork_of(g, guard))]


def total(cotangents: Iterable[Cotangent]) -> Cotangent:
    by_guard: dict[Node, Cotangent] = {}
    for each in cotangents:
        while twin := next(filter(by_guard.__contains__, _twins(each.guard)), None):
            other = by_guard.pop(twin)
            if fork := guards.fork_of(twin, each.guard):
                parent, side = fork
                support = where(side, other.support, each.support)
                each = Cotangent(where(side, other.value, each.value), parent, support)
            else:
                support = guards.union(other.support, each.support)
                each = Cotangent(other.value + each.value, twin, support)
        by_guard[each.guard] = each
    result, *rest = by_guard.values()
    for each in rest:
        reach = guards.union(result.guard & result.support, each.guard & each.support)
        common = guards.split(guards.union(result.guard, each.guard), lambda c: c.uniform)[0]
        result = Cotangent(result.formula + each.formula, common, reach)
    return result
