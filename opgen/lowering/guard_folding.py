"""Move the guard of a sum's term onto its smaller factors, where that can let no NaN through.

The gradient of a distance is skipped where the distance is zero. There each difference is finite,
so a factor of zero does as well, and the innermost loop is left with one product.
"""

from __future__ import annotations

from opgen.ir.nodes import Given, Node
from opgen.lowering.contractions import factorise
from opgen.runtime.calls.operator import KEPT_PRODUCT


def _is_kept(node: Node) -> bool:
    """Whether it chooses between a sum that `vjp` kept, and the same sum afresh."""
    return (
        node.calls("where")
        and isinstance(node.args[0], Given)
        and node.args[0].name.startswith(f"saved_{KEPT_PRODUCT}")
    )


def _finite_unless(condition: Node) -> Node | None:
    """The value whose sum of squares is zero wherever this condition fails."""
    if condition.calls("not") and condition.args[0].calls("eq"):
        condition = condition.args[0]
    elif not condition.calls("ne"):
        return None
    total, bound = condition.args
    while total.calls("sqrt") or _is_kept(total):
        total = total.args[-1]
    if not (bound.equals(0) and total.reduces("sum")):
        return None
    square = total.args[0]
    return square.args[0] if square.calls("mul") and square.args[0] is square.args[1] else None


def _negated(node: Node) -> Node:
    return node.args[1] - node.args[0] if node.calls("sub") else -node


def with_folded_guard(term: Node) -> Node:
    if term.dtype is not float or not term.calls("where"):
        return term
    product = factorise(term, lambda node: node.calls("add", "sub"))
    if product is None:
        return term
    wide = [part for part in product.parts if part.axes == term.axes]
    if (
        len(wide) != 1
        or not product.conditions
        or any(_finite_unless(each) is not wide[0] for each in product.conditions)
    ):
        return term
    product.factors.remove(wide[0])
    # With the sign on the difference, the gradients of both its sides share the other factor.
    other, product.negative = _negated(wide[0]) if product.negative else wide[0], False
    return product.value * other if product.value.axes != term.axes else term
