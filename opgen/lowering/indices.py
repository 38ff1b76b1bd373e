"""What can be told about an index without running it, and the checks of its range."""

from __future__ import annotations

from opgen.ir import build
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Axes, Node, const, size, walk
from opgen.ir.operator import IndexCheck
from opgen.runtime.planning.actions import NO_BAD_INDEX


def is_affine(index: Node, axes: Axes) -> bool:
    """Whether an index changes by a fixed amount with each step along any of these axes."""

    def varies(node: Node) -> bool:
        return not node.axes.isdisjoint(axes)

    return all(
        node.kind == "position"
        or node.calls("add", "sub", "neg")
        or (node.calls("mul") and not all(map(varies, node.args)))
        for node in walk([index], lambda node: node.args if varies(node) else ())
        if varies(node)
    )


def reads_data(index: Node) -> bool:
    return any(node.kind in ("tensor", "state") for node in walk([index]))


def bad_index(check: IndexCheck) -> Node:
    """An index that is out of range, or `NO_BAD_INDEX`. It is uniform if no kernel is needed."""
    index, reached = check.index, check.reached
    if reached.uniform and is_affine(index, index.axes) and not reads_data(index):
        reached &= build.count(index.axes) > 0
        low, high = _extremes(index)
        index = where(low < 0, low, high)
    outside = reached & ~((index >= 0) & (index < size(check.axis)))
    found = where(outside, apply("maximum", index, NO_BAD_INDEX + 1), NO_BAD_INDEX)
    return build.reduce("max", found, found.axes)


def _extremes(index: Node) -> tuple[Node, Node]:
    origin = dict.fromkeys(index.axes, const(0))
    low = high = first = build.substitute(index, origin)
    for axis in sorted(index.axes):
        reach = build.substitute(index, origin | {axis: size(axis) - 1}) - first
        low, high = low + apply("minimum", reach, 0), high + apply("maximum", reach, 0)
    return low, high
