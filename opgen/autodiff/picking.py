"""Differentiate a top-k, or an extreme over pairs, at the positions that it picks.

The gradient then never goes over the other terms.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opgen.ir import build
from opgen.ir.build import Reduce, Scatter
from opgen.ir.functions import Map, where
from opgen.ir.nodes import TRUE, Node, size, walk
from opgen.ir.ordering import Sorted


def shown_terms(reduction: Reduce | Scatter) -> Node:
    """Where the terms are not hidden behind the identity, as padding is."""
    term, identity = reduction.args[0], reduction.identity
    shown = TRUE
    while term.calls("where") and any(side.equals(identity) for side in term.args[1:]):
        condition, then, otherwise = term.args
        condition, term = (~condition, otherwise) if then.equals(identity) else (condition, then)
        shown &= condition
    return shown


def _is_over_pairs(extreme: Reduce) -> bool:
    """Whether it has more terms than any tensor that they are made from has elements."""
    (term,), is_plain = extreme.args, len(extreme.over) == 1 and not extreme.states
    return (
        is_plain
        and extreme.bound < term.axes
        and all(
            isinstance(node, Map | Reduce) and not node.calls("within")
            for node in walk([term])
            if node.axes >= term.axes
        )
    )


def computed_where_picked(roots: Iterable[Node]) -> dict[Node, Node]:
    """Conditions and positions stay as they are, because they may compare a picked value with the
    very term that it came from."""
    new: dict[Node, Node] = {}

    def operands(node: Node) -> Sequence[Node]:
        return node.args if node.dtype is float and not node.calls("stop_grad") else ()

    for node in walk(roots, operands):
        args = [new[arg] for arg in operands(node)]
        if not args:
            new[node] = node
        elif isinstance(node, Sorted) and node.to not in node.over:
            new[node] = build.substitute(args[0], {node.over[0]: node.order})
        elif isinstance(node, Sorted) and args[0] is not node.args[0]:
            new[node] = build.gather(args[0], {node.to: node.order})
        elif isinstance(node, Reduce) and node.reduces("max", "min") and _is_over_pairs(node):
            (axis,), first = node.over, build.first_extreme(node, node.over, shown_terms(node))
            picked = build.substitute(args[0], {axis: first})
            new[node] = where(first < size(axis), picked, node.identity)
        else:
            new[node] = build.with_args(node, args)
    return new
