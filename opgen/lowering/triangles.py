"""Find the triangle that a causal mask makes irrelevant, so that tiles can leave it out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opgen.ir import affine
from opgen.ir.build import Gather, Reduce, Scatter
from opgen.ir.functions import Map, apply
from opgen.ir.nodes import TRUE, Const, Node, Position, base_axis, walk
from opgen.ir.ordering import Ordering
from opgen.ir.recurrences import Recur

_MOST_TRIALS = 32


@dataclass(frozen=True)
class HiddenTriangle:
    """If `holds`, no sum or extreme depends on the elements where column > row + reach."""

    row: str
    column: str
    reach: Node
    holds: Node


def _candidates(nodes: Sequence[Node]) -> Iterator[tuple[HiddenTriangle, dict[Node, Node]]]:
    """Each triangle, with the values that the nodes which describe it have there."""
    flags = [node.args[0] for node in nodes if node.calls("where") and node.args[0].uniform]
    flags += [~each for node in nodes if node.calls("or") for each in node.args if each.uniform]
    for test in (node for node in nodes if node.calls("lt", "le", "gt", "ge")):
        if test.args[0].dtype is not int:
            continue
        terms = affine.terms_of(test.args[0] - test.args[1])
        varying = [term for term in terms if not term.uniform]
        moving = {terms.pop(term): term for term in varying}
        if [type(term) for term in varying] != [Position] * 2 or moving.keys() != {1, -1}:
            continue
        for sign in (1, -1):
            # Beyond the reach, the difference of the two sides has this sign.
            reach = affine.from_terms({term: -sign * multiple for term, multiple in terms.items()})
            outcome = apply(test.function, sign, 0)
            for flag in dict.fromkeys([TRUE, *flags]):
                (row,), (column,) = moving[-sign].axes, moving[sign].axes
                triangle = HiddenTriangle(row, column, reach, flag)
                yield triangle, {test: outcome, flag: TRUE}


def _folded(node: Node, known: Mapping[Node, Node]) -> Node | None:
    """A constant for a node, taking the operands that are not known to be finite."""
    if not isinstance(node, Map):
        return node if isinstance(node, Const) else None
    values = [known.get(arg) for arg in node.args]
    if node.calls("exp_of_gap"):
        return values[0] and apply("exp", values[0])
    if node.calls("where"):
        condition, then, otherwise = values
        return (
            (then if condition is TRUE else otherwise) if condition or then is otherwise else None
        )
    if all(values):
        return apply(node.function, *filter(None, values))
    # The other operand makes no difference.
    value = next(filter(None, values), None)
    absorbing = {"mul": 0, "and": False, "or": True, "add": -math.inf}
    if value is values[0]:
        absorbing |= {"sub": -math.inf, "div": 0}
    return value if value and value.equals(absorbing.get(node.function)) else None


def _is_irrelevant(
    triangle: HiddenTriangle, known: dict[Node, Node], nodes: Sequence[Node]
) -> bool:
    for node in nodes:
        if node not in known and (value := _folded(node, known)):
            known[node] = value
    both = {triangle.row, triangle.column}
    reductions = [
        node
        for node in nodes
        if triangle.column in node.bound
        or (triangle.row in node.bound and both <= node.args[0].axes)
    ]
    terms = [(known.get(node.args[0]), node) for node in reductions]
    return bool(terms) and all(
        isinstance(node, Reduce)
        and both <= node.args[0].axes
        and term
        and term.equals(node.identity)
        for term, node in terms
    )


def find_triangle(roots: Sequence[Node]) -> HiddenTriangle | None:
    nodes = list(walk(roots))
    if any(
        isinstance(node, Gather | Scatter | Recur | Ordering)
        or any(a != base_axis(a) for a in node.axes)
        for node in nodes
    ):
        return None
    for triangle, known in itertools.islice(_candidates(nodes), _MOST_TRIALS):
        if _is_irrelevant(triangle, known, nodes):
            return triangle
    return None
