"""Bring ragged reductions to forms whose work is the sum of their lengths."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.ir import build
from opgen.ir.build import Reduce
from opgen.ir.functions import apply
from opgen.ir.nodes import Node, position, state, walk
from opgen.ir.ranges import Range, Sparsity, ranges_of
from opgen.ir.recurrences import recur

_ELEMENTS_A_ROW = 8  # that take about as long as starting and finishing a row does


def ragged_form(node: Reduce, sparsity: Sparsity) -> Node | None:
    """What a reduction over ranges becomes. A matrix product would go over all the terms."""
    (term,), ranges = node.args, ranges_of(node.args[0], node.identity)
    for each in ranges:
        if each.axis in node.axes and each.rows & node.bound and node.reduces("sum", "max"):
            # The gradient of an element: each row adds to those in its range.
            places = {each.axis: position(each.axis)}
            return build.scatter(term, {*node.over, each.axis}, places, node.combiner)
    if not (ranges or sparsity.spans(term.axes)):
        return None
    is_product = node.reduces("sum") and node.dtype is float and term.calls("mul")
    return build.with_args(node, [apply("itself", term)]) if is_product else node


def weighed_masks(roots: Iterable[Node], sparsity: Sparsity) -> dict[Node, Node]:
    """For the masks of sparse rows, the same with the running total of their lengths."""
    found: dict[Node, Node] = {}
    for node in walk(roots):
        for each in ranges_of(node.args[0], node.identity) if isinstance(node, Reduce) else ():
            rows = sparsity.thin_rows(each)
            if len(rows) == 1 and rows <= node.axes and not (node.states or each.mask in found):
                work = _work_so_far(each, min(rows), len(found))
                found[each.mask] = apply("within_weighed", *each.mask.args, work)
    return found


def _work_so_far(ragged: Range, row: str, number: int) -> Node:
    length = apply("maximum", ragged.stop - ragged.start, 0) + _ELEMENTS_A_ROW
    total = state(("work", number), int, [row])
    before = build.gather(total, {row: position(row) - 1})
    return recur({total: before + build.reduce("sum", length, ragged.rows - {row})})[total]
