"""Turn the lookups without `fill=` into checks that run before anything is written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opgen.ir import guards
from opgen.ir.build import replace, rewrite
from opgen.ir.nodes import TRUE, Node, size, walk
from opgen.ir.operator import IndexCheck


def drop_check(_: Node, node: Node) -> Node:
    return node.args[0] if node.kind == "checked" else node


def index_checks(roots: Iterable[Node], sizes: Mapping[str, Node]) -> list[IndexCheck]:
    """Each checked index, with the guard that it is under. `sizes` holds the declared axes."""
    reached = dict.fromkeys(roots, TRUE)
    order = list(walk(reached))
    relevant: set[Node] = set()
    for node in order:
        if node.kind == "checked" or not relevant.isdisjoint(node.args):
            relevant.add(node)
    states = {node.args[0]: node for node in order if node.kind == "recur"}
    checks = []
    for node in filter(relevant.__contains__, reversed(order)):
        for number, operand in enumerate(node.args):
            if operand not in relevant:
                continue
            guard = reached[node]
            if node.calls("where") and number:
                guard &= node.args[0] if number == 1 else ~node.args[0]
            elif node.kind in ("scatter", "recur") or (node.kind == "gather" and not number):
                # Positions differ on the two sides, so a condition on them says nothing here.
                guard = guards.split(guard, lambda condition: not condition.axes)[0]
            guard = guards.anywhere(guard, guard.axes - operand.axes)
            reached[operand] = guards.union(reached.get(operand, guard), guard)
        if node.kind == "checked" and not _surely_inside(node.args[0], node.data[0], sizes):
            index, guard = (replace(part, states) for part in (node.args[0], reached[node]))
            plain = rewrite([index, guard], drop_check)
            checks.append(IndexCheck(plain[index], plain[guard], *node.data))
    return checks[::-1]


def _surely_inside(index: Node, axis: str, sizes: Mapping[str, Node]) -> bool:
    if index.kind != "position":
        return False
    ours, theirs = ({size(name), sizes.get(name, size(name))} for name in (index.data, axis))
    return not ours.isdisjoint(theirs)
