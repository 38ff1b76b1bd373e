"""Decide which values go through memory. Each of them, and each output, is a task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from opgen.ir.build import Gather, Reduce, Scatter, reduce
from opgen.ir.costs import is_heavy
from opgen.ir.demand import Demand
from opgen.ir.functions import where
from opgen.ir.nodes import Axes, Node, TensorRef, axes_of, walk
from opgen.ir.ordering import Ordering
from opgen.ir.ranges import Sparsity
from opgen.ir.recurrences import Recur
from opgen.lowering.sweeps import Swept
from opgen.rewrite.contractions import is_contraction, mark_of

# Each pass over a row recomputes what the passes before it did, so a chain of them is cut.
_MOST_PASSES = 6


def sources(node: Node) -> tuple[Node, ...]:
    """The operands that are really computed; the product in a contraction is not."""
    return node.args[0].args if is_contraction(node) else node.args


def unavoidable(roots: Collection[Node], sparsity: Sparsity) -> tuple[set[Node], set[Node]]:
    """The nodes that cannot, or should not, be computed in the loops of their readers.

    The second set holds those among them at which a long chain of passes is cut.
    """
    stored: set[Node] = set()
    cuts: set[Node] = set()
    passes: dict[Node, int] = {}
    readers = readers_of(roots)

    def is_shared(factor: Node) -> bool:
        return is_heavy(factor) and readers[factor] > 2  # the mark reads it twice

    for node in walk(roots, sources):
        before = max((passes[each] for each in sources(node) if each not in stored), default=0)
        passes[node] = before + (isinstance(node, Reduce))
        if is_contraction(node):
            stored.update([node, *sources(node)])
            # A costly factor is kept as it is too, for readers that are outside its mask.
            marks = filter(None, map(mark_of, sources(node)))
            stored.update(mark.factor for mark in marks if is_shared(mark.factor))
        elif isinstance(node, Ordering):
            stored.update([node, *node.args[:-1]])
        elif isinstance(node, Gather):
            stored.add(node.args[0])
        elif isinstance(node, Recur | Swept):
            stored.update(node.siblings)
        elif isinstance(node, Scatter) or (isinstance(node, Reduce) and not node.axes):
            stored.add(node)
        elif isinstance(node, Reduce) and passes[node] > _MOST_PASSES and not node.states:
            widest = _widest_values(node.args[0], stored, passes, sparsity)
            stored.update(widest)
            cuts.update(widest)
            passes[node] = 1
    stored = {node for node in stored if not isinstance(node, TensorRef) and not node.states}
    return stored, cuts & stored


def _widest_values(
    term: Node, stored: set[Node], passes: Mapping[Node, int], sparsity: Sparsity
) -> list[Node]:
    """The first values below a term that have waited for all the passes so far."""
    deep = [
        node
        for node in walk([term], lambda node: () if node in stored else node.args)
        if node not in stored and passes.get(node, 0) >= _MOST_PASSES
        if not sparsity.spans(node.axes)
    ]
    wide = [node for node in deep if node.axes == term.axes]
    return wide[:1] or [node for node in deep if isinstance(node, Reduce)]


@dataclass(frozen=True, eq=False)
class Task:
    """Fill a tensor with a formula.

    `repeats` says that several elements may fall on one, and are summed there. With `defines`,
    this is where other tasks read the node from. `stored` holds all such nodes.
    """

    tensor: str
    axes: tuple[str, ...]
    node: Node
    demand: Demand
    stored: Collection[Node]
    defines: bool
    repeats: bool = False

    def _operands(self, node: Node) -> tuple[Node, ...]:
        own = node is self.node and self.defines
        if own and isinstance(node, Swept):
            return (node.step,)
        return () if node.uniform or (node in self.stored and not own) else sources(node)

    @cached_property
    def nodes(self) -> list[Node]:
        """What the task computes or loads."""
        return [node for node in walk([self.node], self._operands) if not node.uniform]

    @cached_property
    def needs(self) -> list[Node]:
        """The stored nodes that it reads."""
        own = self.node if self.defines else None
        return [node for node in self.nodes if node in self.stored and node is not own]

    @cached_property
    def looks_up(self) -> set[Node]:
        """The nodes that it reads at other positions than its own."""
        if self.is_contraction or self.is_ordering:
            return set(sources(self.node))
        return {n.args[0] for n in self.nodes if isinstance(n, Gather) and self._operands(n)}

    @cached_property
    def reductions(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node, Reduce) and self._operands(node)]

    @property
    def is_contraction(self) -> bool:
        return self.defines and is_contraction(self.node)

    @property
    def is_ordering(self) -> bool:
        return self.defines and isinstance(self.node, Ordering)

    @property
    def is_recurrence(self) -> bool:
        return self.defines and isinstance(self.node, Recur)

    @property
    def is_scatter(self) -> bool:
        return self.defines and isinstance(self.node, Scatter)

    @cached_property
    def loops(self) -> Axes:
        """The axes that its store lies within."""
        if self.is_scatter:
            return axes_of(self.node.args) | self.node.bound
        return frozenset(self.axes)

    @cached_property
    def as_sum(self) -> Node | None:
        """The formula as one sum, whose terms could be added up in any kernel that has them."""
        node, conditions = self.node, []
        while self._operands(node) and node.calls("where") and node.args[2].equals(0):
            conditions.append(node.args[0])
            node = node.args[1]
        if node not in self.reductions or not node.reduces("sum") or self.is_contraction:
            return None
        if not all(each.uniform for each in conditions) or not self.loops.isdisjoint(node.over):
            return None
        term = node.args[0]
        for condition in conditions:
            term = where(condition, term, self.node.args[2])
        return reduce("sum", term, node.bound)


def readers_of(roots: Collection[Node]) -> Counter[Node]:
    """How many nodes, and outputs, use each node."""
    nodes = list(walk(roots, sources))
    readers = Counter([*roots, *(each for node in nodes for each in sources(node))])
    readers.update(n for n in nodes if isinstance(n, Recur) and n.steps[1:])  # by its siblings
    readers.update(each for n in nodes if isinstance(n, Swept) for each in 2 * n.siblings)
    return readers
