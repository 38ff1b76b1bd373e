"""Tidy derived gradients, so that they reuse what the forward formulas compute."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from opgen.ir import build
from opgen.ir.build import Reduce
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Axes, Node, walk

Key = TypeVar("Key")
_DEEPEST_SPLIT = 3


def simplified(gradients: Mapping[Key, Node], formulas: Iterable[Node]) -> dict[Key, Node]:
    """The nodes of `formulas` stay as they are, so that stored outputs can still replace them."""
    forward = set(walk(formulas))

    def rule(old: Node, node: Node) -> Node:
        if old in forward:
            return old
        if node.reduces("sum"):
            return _sum(node)
        if node.calls("add", "sub") and node.dtype is float:
            return _addition(node)
        if node.calls("neg") and node.args[0].calls("mul"):
            return -_product(node.args[0], forward)
        return _product(node, forward) if node.calls("mul") else node

    new = build.rewrite(gradients.values(), rule)
    return {key: new[gradient] for key, gradient in gradients.items()}


def _sum(node: Node) -> Node:
    """Move a sign out of a sum, and a division by another sum over the same axes."""
    term, over = node.args[0], node.bound
    if term.calls("neg"):
        return -_sum(build.reduce("sum", term.args[0], over))
    # Any other divisor could be zero while the axes are empty, which would turn 0 into NaN.
    if term.calls("div") and isinstance(term.args[1], Reduce) and term.args[1].bound == over:
        return build.reduce("sum", term.args[0], over) / term.args[1]
    if term.calls("add", "sub") and (split := _split(term, over, _DEEPEST_SPLIT)):
        # An infinite factor of no terms gives zero.
        return where(build.count(over) > 0, split, 0.0)
    return node


def _split(term: Node, over: Axes, depth: int) -> Node | None:
    """A sum of terms that each wait for another sum only in their last factor, as sums that do not.

    Those can share an earlier pass over the row.
    """
    if term.calls("mul"):
        factor, rest = sorted(term.args, key=lambda each: each.axes >= over)
        waits = any(each.reduces("sum") for each in walk([factor]))
        is_last_factor = waits and factor.axes.isdisjoint(over) and rest.axes >= over
        return factor * build.reduce("sum", rest, over) if is_last_factor else None
    is_choice = term.calls("where") and term.args[0].uniform
    if not depth or not (is_choice or term.calls("add", "sub")):
        return None
    sides = [each if each.equals(0) else _split(each, over, depth - 1) for each in term.args[-2:]]
    first, second = sides
    return first and second and apply(term.function, *term.args[:-2], first, second)


def _addition(node: Node) -> Node:
    """Share a divisor, or a condition, between two terms."""
    a, b = node.args
    if a.calls("div") and b.calls("div") and a.args[1] is b.args[1]:
        return apply(node.function, a.args[0], b.args[0]) / a.args[1]
    if node.calls("add") and a.calls("where") and b.calls("where") and a.args[0] is b.args[0]:
        return where(a.args[0], a.args[1] + b.args[1], a.args[2] + b.args[2])
    return node


def _product(node: Node, forward: Collection[Node]) -> Node:
    """(a / s) * e is a * (e / s), where the forward pass has that quotient or its logarithm."""
    quotient, factor = node.args
    if quotient.calls("div"):
        numerator, divisor = quotient.args
        if (share := factor / divisor) in forward:
            return numerator * share
        if factor.calls("exp") and (log_share := factor.args[0] - apply("log", divisor)) in forward:
            return numerator * apply("exp", log_share)
    return node
