"""Products of windows as plain loops, for calls that would barely reuse a copied window."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from opgen.ir import build
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Axes, Node
from opgen.lowering.indices import window_of
from opgen.rewrite.contractions import is_contraction, mark_of


class Reuse(NamedTuple):
    """The axes of a window, and those along which a product uses each of its elements again."""

    window: Axes
    along: Axes


def reuse_of(nodes: Iterable[Node]) -> Reuse | None:
    """If there are products of windows, and all are alike."""
    found = {
        Reuse(operand.axes, node.args[0].axes - operand.axes)
        for node in filter(is_contraction, nodes)
        for operand in node.args[0].args
        if window_of(operand)
    }
    return found.pop() if len(found) == 1 else None


def without_thin_products(thin: Axes, node: Node) -> Node:
    """A product that has `thin` as its rows, columns or depth becomes an ordinary sum."""
    if not is_contraction(node):
        return node
    (term,), over = node.args, node.bound
    if thin not in [over, *(term.axes - operand.axes for operand in term.args)]:
        return node
    shown = build.all_of(mark.shown for mark in map(mark_of, term.args) if mark)
    # Only a sum of a bare product is taken for a matrix product.
    return build.reduce("sum", where(shown, apply("itself", term), 0.0), over)
