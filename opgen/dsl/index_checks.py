"""Turn the lookups without `fill=` into checks that run before anything is written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from opgen.ir import guards
from opgen.ir.build import Gather, Scatter, replace, rewrite
from opgen.ir.nodes import TRUE, Node, Position, size, walk
from opgen.ir.operator import IndexCheck
from opgen.ir.ordering import Order, Ordering
from opgen.ir.ranges import ranges_of
from opgen.ir.recurrences import Recur


@dataclass(eq=False, repr=False)
class Checked(Node):
    """An index that must be within an axis. None is left in a finished operator."""

    axis: str
    description: str
    is_bound: bool

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return checked(args[0], self.axis, self.description, self.is_bound)


def checked(index: Node, axis: str, description: str, is_bound: bool = False) -> Node:
    if is_bound and (index.equals(0) or index is size(axis)):
        return index
    return Checked((index,), int, index.axes, axis, description, is_bound)


def drop_check(_: Node, node: Node) -> Node:
    return node.args[0] if isinstance(node, Checked) else node


def index_checks(roots: Iterable[Node], sizes: Mapping[str, Node]) -> list[IndexCheck]:
    """Each checked index, with the guard that it is under. `sizes` holds the declared axes."""
    reached = dict.fromkeys(roots, TRUE)
    order = list(walk(reached))
    relevant: set[Node] = set()
    for node in order:
        if isinstance(node, Checked) or not relevant.isdisjoint(node.args):
            relevant.add(node)
    states = {s.state: s for node in order if isinstance(node, Recur) for s in node.siblings}
    checks = []
    for node in filter(relevant.__contains__, reversed(order)):
        for number, operand in enumerate(node.args):
            if operand not in relevant:
                continue
            guard = guards.anywhere(reached[node], reached[node].axes & node.bound - node.axes)
            if node.calls("where") and number:
                guard &= node.args[0] if number == 1 else ~node.args[0]
            elif isinstance(node, Scatter | Recur | Ordering) or (
                isinstance(node, Gather) and not number
            ):
                # Positions differ on the two sides, so a condition on them says nothing here.
                guard = guards.split(guard, lambda condition: not condition.axes)[0]
            # To go over each row's range is cheaper than to find the elements that are in any.
            rows = (each.rows for each in ranges_of(guard, False) if each.axis in operand.axes)
            guard = guards.anywhere(guard, guard.axes.difference(operand.axes, *rows))
            reached[operand] = guards.union(reached.get(operand, guard), guard)
        if isinstance(node, Checked) and not _surely_inside(node.args[0], node.axis, sizes):
            index, guard = (replace(part, states) for part in (node.args[0], reached[node]))
            plain = rewrite([index, guard], drop_check)
            facts = node.axis, node.description, node.is_bound
            checks.append(IndexCheck(plain[index], plain[guard], *facts))
    return checks[::-1]


def _surely_inside(index: Node, axis: str, sizes: Mapping[str, Node]) -> bool:
    if not isinstance(index, Position | Order):
        return False
    own = index.axis if isinstance(index, Position) else index.over[0]
    ours, theirs = ({size(name), sizes.get(name, size(name))} for name in (own, axis))
    return not ours.isdisjoint(theirs)
