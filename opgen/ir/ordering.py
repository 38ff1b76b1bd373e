"""The nodes that sort along an axis, and the one that searches a sorted axis.

They share one order: NaN is the largest, and -0.0 equals 0.0. Ties keep their positions' order,
whichever way a sort goes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from opgen.ir import build
from opgen.ir.nodes import Node, position


@dataclass(eq=False, repr=False)
class Ordering(Node):
    """It binds one axis, and its last operand is a uniform condition."""

    over: tuple[str, ...] = field()  # or it would take Node's as a default

    def rebuilt(self, args: Sequence[Node]) -> Node:
        return self.renamed(args, str)

    def renamed(self, args: Sequence[Node], axis: Callable[[str], str]) -> Node:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Sorting(Ordering):
    """Its operands are the terms, and whether the largest come first.

    The result goes along `to`, which is the sorted axis itself or one that is no longer.
    """

    to: str

    @property
    def order(self) -> Node:
        return order(self.args[0], self.args[1], self.over[0], self.to)

    def renamed(self, args: Sequence[Node], axis: Callable[[str], str]) -> Node:
        make = order if isinstance(self, Order) else sorted_values
        return make(args[0], args[1], axis(self.over[0]), axis(self.to))


class Order(Sorting):
    """The position of each term that `Sorted` has."""


class Sorted(Sorting):
    """The terms in order.

    This is no `Gather`, since a lookup may be computed anew. That could round otherwise, and leave
    the values out of order.
    """

    @property
    def lookup(self) -> Node:
        return build.gather(self.args[0], {self.over[0]: self.order})


def order(terms: Node, descending: Node, along: str, to: str) -> Node:
    if along not in terms.axes:
        return position(to)
    return Order((terms, descending), int, terms.axes - {along} | {to}, (along,), to)


def sorted_values(terms: Node, descending: Node, along: str, to: str) -> Node:
    if along not in terms.axes:
        return terms
    return Sorted((terms, descending), terms.dtype, terms.axes - {along} | {to}, (along,), to)


class SearchSorted(Ordering):
    """How many of some ascending edges are less than a value, or with `right` no greater.

    Its operands are the edges, the value, and `right`.
    """

    def renamed(self, args: Sequence[Node], axis: Callable[[str], str]) -> Node:
        return search(args[0], args[1], args[2], axis(self.over[0]))


def search(edges: Node, value: Node, right: Node, along: str) -> Node:
    return SearchSorted((edges, value, right), int, edges.axes - {along} | value.axes, (along,))
