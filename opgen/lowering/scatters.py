"""Let scatters that are only added to each other fill one tensor, as a pixel's corners do."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from opgen.ir import build
from opgen.ir.build import Scatter
from opgen.ir.combiners import SUM
from opgen.ir.nodes import Node, axes_of, walk


@dataclass(eq=False, repr=False)
class Scatters(Scatter):
    """The sum of some scatters over the same loops. Its operands are those of each in turn."""


def parts_of(node: Scatter) -> list[tuple[Node, dict[str, Node]]]:
    """Each term, with its indices."""
    count = 1 + len(node.keys)
    operands = (node.args[start : start + count] for start in range(0, len(node.args), count))
    return [(term, dict(zip(node.keys, indices, strict=True))) for term, *indices in operands]


def _join(parts: Sequence[Scatter]) -> Node:
    first, args = parts[0], tuple(arg for each in parts for arg in each.args)
    return Scatters(args, first.dtype, first.axes, SUM, first.over, first.keys)


def joined(roots: Collection[Node], names: dict[Node, str]) -> dict[Node, Node]:
    """It must be the last rewrite, since no other knows such a node."""
    readers = Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])
    terms: dict[Node, list[Node]] = {}  # of each sum; only those that nothing else reads may join
    private: set[Node] = set()

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Scatter) and node.combiner is SUM and readers[old] == 1:
            private.add(node)
        if not node.calls("add") or node.uniform:
            return node
        pairs = zip(old.args, node.args, strict=True)
        own = [t for was, arg in pairs for t in terms.get(was, [arg])]
        alike: dict[object, list[Scatter]] = defaultdict(list)
        for each in (t for t in own if t in private and isinstance(t, Scatter)):
            alike[each.over, each.keys, axes_of(each.args)].append(each)
        for parts in (each for each in alike.values() if each[1:]):
            own = [*(t for t in own if t not in parts), _join(parts)]
            private.add(own[-1])
            node = reduce(Node.__add__, own)
        if readers[old] == 1 and not private.isdisjoint(own):
            terms[old] = own
        return node

    return build.rewrite(roots, rule, names)
