"""Rough prices, in vector instructions, by which to weigh recomputing against storing."""

from __future__ import annotations

from opgen.ir.affine import shift_along
from opgen.ir.build import Reduce
from opgen.ir.functions import FUNCTIONS, Map
from opgen.ir.nodes import Node, Size

HEAVY = 12  # about one exponential: worth a trip through memory to avoid
WORTH_SKIPPING = 20  # enough to pay for testing the lanes, which seldom all agree
WORTH_SKIPPING_USUAL = 48  # for the second side of a `where`, which is seldom the rare one
WORTH_HOISTING = 10  # a square root and a division


def is_wrap(node: Node) -> bool:
    """Whether it takes a position modulo the size of its axis, which seldom needs a division."""
    if not (node.calls("remainder") and isinstance(node.args[1], Size)):
        return False
    return shift_along(node.args[1].name, node.args[0]) is not None


def own_cost(node: Node) -> int:
    if node.uniform:
        return 0
    if is_wrap(node):
        return 2
    return FUNCTIONS[node.function].cost if isinstance(node, Map) else 1


def is_heavy(node: Node) -> bool:
    return isinstance(node, Reduce) or own_cost(node) >= HEAVY


def slow_cost(node: Node) -> int:
    """As `own_cost`, but nothing for plain arithmetic, which hides behind loads and stores."""
    cost = HEAVY if isinstance(node, Reduce) else own_cost(node)
    return cost if cost >= FUNCTIONS["div"].cost else 0
