"""Put work under the conditions that call for it: flags of the call, and masks of the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from opgen.ir.costs import WORTH_SKIPPING, WORTH_SKIPPING_USUAL
from opgen.ir.demand import Demand, as_condition, implies
from opgen.ir.nodes import Node
from opgen.ir.recurrences import Recur
from opgen.lowering.loops import If, Statement, cost_of

# The sides of the `where`s that alone need a node, from the outermost in.
Branch: TypeAlias = tuple[tuple[Node, int], ...]
Demanded: TypeAlias = tuple[Statement, Demand]
_DEEPEST_BRANCH = 2


def guarded(
    statements: Iterable[Demanded], known: Demand, order: Mapping[Node, int]
) -> list[Statement]:
    """Statements under the flags that they need, where `known` already holds."""
    body: list[Statement] = []
    last: If | None = None
    for statement, demand in statements:
        if demand == known or implies(known, demand):
            body.append(statement)
            last = None
            continue
        condition = as_condition(demand, order)
        if last is None or last.condition is not condition:
            body.append(last := If([], condition))
        last.body.append(statement)
    return body


def _usual_cost(body: Sequence[Statement]) -> int:
    """Without the work that tests of the data skip in turn."""
    return sum(_usual_cost(each.body) if isinstance(each, If) else each.cost for each in body)


def is_worth_skipping(choice: Node, side: int, work: Sequence[Statement]) -> bool:
    """Whether to test if any element nearby takes one side of a `where`, before doing its work."""
    if work and side == 2 and choice.args[0].axes == choice.axes:
        return _usual_cost(work) >= WORTH_SKIPPING_USUAL
    return cost_of(work) >= WORTH_SKIPPING


def branches_of(
    nodes: Sequence[Node],
    roots: Iterable[Node],
    operands: Callable[[Node], Sequence[Node]],
    batches: Mapping[Node, int],
) -> dict[Node, Branch]:
    """The branch of each node. Only a map, and only within its batch, has operands in one."""
    branches: dict[Node, Branch] = dict.fromkeys(roots, ())
    for node in reversed(nodes):
        own, selects = branches[node], node.calls("where") and not node.args[0].uniform
        for number, operand in enumerate(operands(node)):
            beside = node in batches and batches.get(operand) == batches[node]
            branch: Branch = ()
            if (
                beside
                and "reduce" not in (node.kind, operand.kind)
                and not isinstance(operand, Recur)
            ):
                deeper = selects and number and len(own) < _DEEPEST_BRANCH
                branch = (*own, (node, number)) if deeper else own
            other = branches.get(operand, branch)
            while branch != other[: len(branch)]:
                branch = branch[:-1]
            branches[operand] = branch
    return branches
