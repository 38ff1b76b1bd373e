"""The limits of x times a gate of x, such as x * sigmoid(x), which would be inf * 0.

A gate settles exponentially, so it wins over x, and its slope wins over any polynomial in x.
"""

from __future__ import annotations

from collections.abc import Sequence

from opgen.ir import build
from opgen.ir.functions import apply
from opgen.ir.nodes import Const, Node, walk

_DEEPEST_GATE = 8


def gated(value: Node, gate: Node) -> Node | None:
    """The product, if `value` is a multiple of some x and `gate` is a gate of that x."""
    x = value
    while inner := _unscaled(x):
        x = inner
    marked = None if x.uniform else _marked(gate, x, _DEEPEST_GATE, in_tanh=False)
    return marked and apply("gated", value, marked)


def _unscaled(node: Node) -> Node | None:
    if node.calls("neg") or (node.calls("mul", "div") and node.args[1].uniform):
        return node.args[0]
    return node.args[1] if node.calls("mul") and node.args[0].uniform else None


def _is_polynomial(node: Node, x: Node) -> bool:
    def terms(each: Node) -> Sequence[Node]:
        is_power = (
            each.calls("power") and isinstance(each.args[1], Const) and each.args[1].number > 0
        )
        opens = is_power or each.calls("add", "sub", "mul") or _unscaled(each)
        return each.args if opens and each is not x else ()

    return {each for each in walk([node], terms) if not (each.uniform or terms(each))} == {x}


def _marked(node: Node, x: Node, depth: int, in_tanh: bool) -> Node | None:
    """The gate with `saturating` around its arguments. Within a tanh there may be a rectifier."""
    if in_tanh and _is_polynomial(node, x):
        return node
    if not depth:
        return None
    if node.calls("where"):
        then, otherwise = (_marked(side, x, depth - 1, in_tanh) for side in node.args[1:])
        return then and otherwise and apply("where", node.args[0], then, otherwise)
    if inner := _unscaled(node):
        new = _marked(inner, x, depth - 1, in_tanh)
        return new and build.with_args(node, [new if arg is inner else arg for arg in node.args])
    if node.calls("tanh") and not in_tanh:
        inner = _marked(node.args[0], x, depth - 1, in_tanh=True)
    elif node.calls(*(("softplus", "exp") if in_tanh else ("sigmoid", "erf", "erfc"))):
        inner = node.args[0] if _is_polynomial(node.args[0], x) else None
    return inner and apply(node.function, apply("saturating", inner))
