"""Let the softplus, the sigmoid and its slope, of a value or its negative, share an exponential."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from opgen.ir.functions import apply
from opgen.ir.nodes import Node, walk

_LOGISTIC = ("softplus", "sigmoid", "sigmoid_slope")


def _argument(call: Node) -> Node:
    (x,) = call.args
    return -x if x.calls("neg") else x


def arguments_of(function: str, formulas: Iterable[Node]) -> set[Node]:
    return {_argument(node) for node in walk(formulas) if node.calls(function) and not node.uniform}


def shared_arguments(formulas: Iterable[Node]) -> set[Node]:
    uses = Counter(_argument(n) for n in walk(formulas) if n.calls(*_LOGISTIC) and not n.uniform)
    return {x for x, count in uses.items() if count > 1}


def from_exponential(arguments: Collection[Node], old: Node, node: Node) -> Node:
    """A rule that writes these functions of these arguments in terms of exp(-|x|)."""
    if not (old.calls(*_LOGISTIC) and _argument(old) in arguments):
        return node
    (x,) = node.args
    decay = apply("exp_nonpositive", -apply("abs", _argument(node)))
    if node.calls("sigmoid_slope"):
        return apply("sigmoid_from", x, decay) * apply("sigmoid_from", -x, decay)
    return apply(f"{node.function}_from", x, decay)
