"""The steps that sort and search, which a back end runs by routines of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from opgen.ir.nodes import Node
from opgen.ir.ordering import Order, SearchSorted, Sorted, Sorting


@dataclass(frozen=True)
class SortStep:
    """The first `terms` in order `along` an axis, and where they were, as many as `to` has."""

    terms: str
    along: str
    to: str
    descending: Node
    values: str | None
    positions: str | None
    condition: Node


@dataclass(frozen=True)
class SearchStep:
    """`result` counts the `edges` that are less than `values`, or with `right` no greater."""

    result: str
    edges: str
    along: str
    values: str
    right: Node
    condition: Node


def ordering_step(
    results: Sequence[Node], places: Mapping[Node, tuple[str, object]], condition: Node
) -> SortStep | SearchStep:
    node, tensors = results[0], {type(each): places[each][0] for each in results}
    (along,), operands = node.over, [places[each][0] for each in node.args[:-1]]
    if isinstance(node, Sorting):
        values, positions = tensors.get(Sorted), tensors.get(Order)
        return SortStep(operands[0], along, node.to, node.args[-1], values, positions, condition)
    return SearchStep(
        tensors[SearchSorted], operands[0], along, operands[1], node.args[-1], condition
    )


def with_fellow_sorts(nodes: Iterable[Node], among: Iterable[Node]) -> list[Node]:
    """The nodes in their order, with all the sorts of some terms in the place of the first.

    No other step then comes between them, so the terms are needed only a tile at a time.
    """
    sorts: dict[Node, list[Node]] = {}
    for node in among:
        if isinstance(node, Sorting):
            sorts.setdefault(node.args[0], []).append(node)
    fellows = (sorts[node.args[0]] if isinstance(node, Sorting) else [node] for node in nodes)
    return list(dict.fromkeys(node for each in fellows for node in each))


def is_same_sort(a: Node, b: Node) -> bool:
    """Whether one step gives both, as values and as positions."""
    return isinstance(a, Sorting) and isinstance(b, Sorting) and a.order is b.order
