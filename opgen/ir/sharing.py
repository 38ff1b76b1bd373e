"""Let a softplus and a sigmoid of the same value share one exponential."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from opgen.ir.functions import apply
from opgen.ir.nodes import Node, walk


def arguments_of(function: str, formulas: Iterable[Node]) -> set[Node]:
    return {node.args[0] for node in walk(formulas) if node.calls(function) and not node.uniform}


def from_exponential(arguments: Collection[Node], old: Node, node: Node) -> Node:
    """A rule that writes both functions of these arguments in terms of exp(-|x|)."""
    if not (old.calls("softplus", "sigmoid") and old.args[0] in arguments):
        return node
    (x,) = node.args
    return apply(f"{node.data}_from", x, apply("exp_nonpositive", -apply("abs", x)))
