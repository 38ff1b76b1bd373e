"""When a node is needed, as a condition on attrs, shapes and the outputs asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce as fold

from opgen.ir.build import all_of
from opgen.ir.nodes import FALSE, Const, Node, walk

# Alternatives, any of which suffices; each is a set of conditions with their required truth.
Case = frozenset[tuple[Node, bool]]
Demand = tuple[Case, ...]

ALWAYS: Demand = (frozenset(),)
NEVER: Demand = ()
_MOST_CASES = 16


def either(*demands: Demand) -> Demand:
    cases: list[Case] = []
    pending = [case for demand in demands for case in demand][::-1]
    while pending:
        case = pending.pop()
        if any(other <= case for other in cases):
            continue
        twin = next((o for o in cases if len({c for c, _ in o ^ case}) == 1 < len(o ^ case)), None)
        cases = [other for other in cases if not case <= other and other is not twin]
        if twin is None:
            cases.append(case)
        else:
            pending.append(case & twin)
    # Past this many, computing a value needlessly is cheaper than deciding not to.
    return tuple(cases) if len(cases) <= _MOST_CASES else (frozenset.intersection(*cases),)


def provided(demand: Demand, condition: Node, holds: bool = True) -> Demand:
    """A demand that also needs a uniform condition to be true, or false."""
    if isinstance(condition, Const):
        return demand if condition.value == holds else NEVER
    if condition.calls("not"):
        return provided(demand, condition.args[0], not holds)
    if condition.calls("and", "or") and not any(a.calls("and", "or") for a in condition.args[1:]):
        first, second = condition.args
        if condition.calls("and") == holds and _depth_allows(first):
            return provided(provided(demand, first, holds), second, holds)
        if _depth_allows(first):
            return either(provided(demand, first, holds), provided(demand, second, holds))
    return either(
        tuple(
            case if len(case) >= _MOST_CASES else case | {(condition, holds)}
            for case in demand
            if (condition, not holds) not in case
        )
    )


def _depth_allows(condition: Node) -> bool:
    for _ in range(_MOST_CASES):
        if not condition.calls("and", "or", "not"):
            return True
        condition = condition.args[0]
    return False


def implies(demand: Demand, other: Demand) -> bool:
    return all(any(theirs <= ours for theirs in other) for ours in demand)


def demands_of(
    roots: Iterable[tuple[Node, Demand]],
    operands: Callable[[Node], Iterable[Node]] = lambda node: node.args,
) -> dict[Node, Demand]:
    """The demand for every node: a `where` on a uniform condition needs one side only."""
    demands: dict[Node, Demand] = {}

    def add(node: Node, demand: Demand) -> None:
        known = demands.get(node)
        demands[node] = demand if known is None or known == demand else either(known, demand)

    for root, demand in roots:
        add(root, demand)
    for node in reversed(list(walk(list(demands), operands))):
        demand = demands[node]
        selects = node.calls("where") and node.args[0].uniform
        for number, operand in enumerate(operands(node)):
            add(
                operand,
                provided(demand, node.args[0], number == 1) if selects and number else demand,
            )
    return demands


def as_condition(demand: Demand, order: Mapping[Node, int]) -> Node:
    """The demand as a formula. `order` ranks the conditions, so that builds are repeatable."""
    cases = sorted(
        (sorted(case, key=lambda literal: order[literal[0]]) for case in demand),
        key=lambda case: [(order[condition], holds) for condition, holds in case],
    )
    return fold(
        operator.or_, (all_of(c if holds else ~c for c, holds in case) for case in cases), FALSE
    )
