"""Find the value that a grad op would spend most on computing a second time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opgen.ir.build import Reduce
from opgen.ir.costs import HEAVY, slow_cost
from opgen.ir.nodes import Node, walk
from opgen.ir.operator import Operator

_COST_OF_PRODUCT = 100
_MOST_CANDIDATES = 32  # each takes a walk over the gradients


def _price(node: Node) -> int:
    """A power by an attr is mostly a square."""
    if isinstance(node, Reduce):
        return _COST_OF_PRODUCT
    return 0 if node.calls("power") and node.args[1].uniform else slow_cost(node)


def _needed(roots: Iterable[Node], stored: Iterable[Node], side: int) -> set[Node]:
    """What formulas usually compute, if all choices by attrs go to one side, unless that is empty.

    As in lowering, the first side of a choice by data is taken for the exception.
    """

    def chosen(node: Node) -> Sequence[Node]:
        if not (node.calls("where") and node.args[0].uniform):
            return []
        return [node.args[3 - side if node.args[side].uniform else side]]

    def operands(node: Node) -> Sequence[Node]:
        if node in known:
            return ()
        has_exception = node.calls("where") and not node.args[2].uniform
        return chosen(node) or node.args[:: 2 if has_exception else 1]

    known = set(walk(stored, chosen))
    return set(walk(roots, operands)) - known


def costliest(operator: Operator, grad_op: Operator, allowed: Iterable[Node]) -> Node | None:
    """A sum with the axes of an output, or else a map with those of a gradient."""
    shapes = {
        kind: {output.leaf.axes for output in op.outputs}
        for kind, op in (("reduce", operator), ("map", grad_op))
    }
    gradients, outputs = grad_op.formulas.values(), set(operator.formulas.values())
    needed = {side: _needed(gradients, outputs, side) for side in (1, 2)}
    candidates = [
        node
        for node in allowed
        if node.axes in shapes.get(node.kind, ()) and all(node in each for each in needed.values())
        if not node.calls("mul")  # once stored, it would no longer fuse with a sum
    ]

    def spared(kept: Node) -> int:
        gone = (was - _needed(gradients, {*outputs, kept}, side) for side, was in needed.items())
        return min(sum(_price(n) for n in nodes if n.axes == kept.axes) for nodes in gone)

    best = max(reversed(candidates[-_MOST_CANDIDATES:]), key=spared, default=None)
    return best if best and spared(best) >= HEAVY else None
