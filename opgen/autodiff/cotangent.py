"""A gradient on its way down a formula, with the guard under which it exists."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from opgen.ir import guards
from opgen.ir.build import reduce
from opgen.ir.functions import where
from opgen.ir.nodes import TRUE, Axes, Node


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
        outside, inside = guards.split(self.guard, lambda c: c.axes.isdisjoint(axes))
        total = reduce("sum", guards.masked(inside, self.value), axes)
        return Cotangent(total, outside, guards.anywhere(inside & self.support, axes))


def total(cotangents: Iterable[Cotangent]) -> Cotangent:
    by_guard: dict[Node, Cotangent] = {}
    for each in cotangents:
        while twin := next(
            (g for g in by_guard if g is each.guard or guards.fork_of(g, each.guard)), None
        ):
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
